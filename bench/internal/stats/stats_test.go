package stats

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSummarize(t *testing.T) {
	assert.Equal(t, Summary{}, Summarize(nil))
	assert.Equal(t, Summary{Median: 7, Min: 7, Max: 7}, Summarize([]float64{7}))
	assert.Equal(t, Summary{Median: 2, Min: 1, Max: 90}, Summarize([]float64{90, 1, 2}))
	assert.Equal(t, Summary{Median: 2.5, Min: 1, Max: 4}, Summarize([]float64{4, 1, 3, 2}))
}

func TestQuantileInterpolatesAndKeepsItsInput(t *testing.T) {
	values := []float64{100, 0}
	assert.InDelta(t, 99, Quantile(values, 0.99), 1e-9)
	assert.Equal(t, []float64{100, 0}, values)
}

func TestSpread(t *testing.T) {
	assert.InDelta(t, 0.3, Summary{Median: 100, Min: 90, Max: 120}.Spread(), 1e-9)
	assert.Zero(t, Summary{}.Spread())
}

func TestOverGivesTheWidestRange(t *testing.T) {
	got := Summary{Median: 40, Min: 20, Max: 50}.Over(Summary{Median: 10, Min: 5, Max: 20})
	assert.Equal(t, Summary{Median: 4, Min: 1, Max: 10}, got)
}
