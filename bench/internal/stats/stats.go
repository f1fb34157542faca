// Package stats summarises small samples.
package stats

import (
	"math"
	"slices"
)

// Summary is the middle and the extremes of a sample.
type Summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// Summarize returns the summary of values, which is zero if there are none.
func Summarize(values []float64) Summary {
	return Summary{Median: Quantile(values, 0.5), Min: Quantile(values, 0), Max: Quantile(values, 1)}
}

// Spread is the distance between the extremes, as a share of the median.
func (s Summary) Spread() float64 {
	if s.Median == 0 {
		return 0
	}
	return (s.Max - s.Min) / s.Median
}

// Over divides s by a positive base: median by median, and the extremes so as to give the widest
// range that the two samples allow.
func (s Summary) Over(base Summary) Summary {
	return Summary{Median: s.Median / base.Median, Min: s.Min / base.Max, Max: s.Max / base.Min}
}

// Quantile returns the q-quantile of values for q in [0, 1], interpolating between neighbours, or
// 0 if there are none. It leaves values as they are.
func Quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	rank := q * float64(len(sorted)-1)
	below, above := sorted[int(rank)], sorted[int(math.Ceil(rank))]
	return below + (above-below)*(rank-math.Floor(rank))
}
