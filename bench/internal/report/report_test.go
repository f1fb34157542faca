package report

import (
	"encoding/json"
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/system"
)

func entry(name string, role system.Role, metric load.Metric, values ...float64) Entry {
	e := Entry{System: name, Role: role, Durability: "fsynced"}
	for _, v := range values {
		e.Samples = append(e.Samples, load.Sample{Values: map[load.Metric]float64{metric: v}})
	}
	return e
}

func rateRow() Row {
	return Row{Name: "plain", Title: "Send & <ack>", Metrics: []load.Metric{load.Rate}, Entries: []Entry{
		entry("ours", system.Subject, load.Rate, 3600, 4000, 4400),
		entry("slow", system.Peer, load.Rate, 100, 100, 9000),
		entry("fast", system.Peer, load.Rate, 1000, 1000, 1000),
		entry("disk", system.Limit, load.Rate, 8000, 8000, 8000),
	}}
}

func onlyComparison(t *testing.T, rows ...Row) Comparison {
	t.Helper()
	comparisons := New(Setting{}, rows).Rows[0].Comparisons
	require.Len(t, comparisons, 1)
	return comparisons[0]
}

func TestRateIsComparedWithTheBestPeersMedian(t *testing.T) {
	c := onlyComparison(t, rateRow())
	assert.Equal(t, "fast", c.Rival)
	assert.Equal(t, "4× (3.6 to 4.4)", c.describeRatio())
	assert.Empty(t, c.remark())
}

func TestLowerTimeIsBetter(t *testing.T) {
	c := onlyComparison(t, Row{Metrics: []load.Metric{load.P99}, Entries: []Entry{
		entry("ours", system.Subject, load.P99, 40),
		entry("slow", system.Peer, load.P99, 900),
		entry("fast", system.Peer, load.P99, 100),
	}})
	assert.Equal(t, "fast", c.Rival)
	assert.Equal(t, "0.4×", c.describeRatio())
}

func TestMissingPeerQualifiesTheRatio(t *testing.T) {
	failed := rateRow()
	failed.Entries[2].Failure = "message 7 of 9 never arrived"
	r := New(Setting{}, []Row{failed})
	assert.Equal(t, 1, r.Failures())
	assert.Equal(t, "slow", r.Rows[0].Comparisons[0].Rival)
	assert.Contains(t, string(r.Table()), "peers missing")
	assert.Contains(t, string(r.Table()), "fast **failed**: message 7 of 9 never arrived")

	omitted := rateRow()
	omitted.Omitted = []string{"another"}
	assert.True(t, onlyComparison(t, omitted).Partial)
}

func TestNoRatioWithoutBothSides(t *testing.T) {
	alone, failed := rateRow(), rateRow()
	alone.Entries = alone.Entries[:1]
	failed.Entries[0].Failure = "crashed"
	assert.NotContains(t, string(New(Setting{}, []Row{alone, failed}).Table()), "Ratio")
}

func TestBaselineTakesThePlaceOfPeers(t *testing.T) {
	feature := Row{Baseline: "plain", BaselineSystem: "ours", Metrics: []load.Metric{load.Rate}, Entries: []Entry{
		entry("ours", system.Subject, load.Rate, 2000),
	}}
	c := onlyComparison(t, feature, rateRow())
	assert.Equal(t, "ours in plain", c.Rival)
	assert.InDelta(t, 0.5, c.Ratio.Median, 1e-9)
}

func TestRenderings(t *testing.T) {
	r := New(Setting{}, []Row{rateRow()})
	assert.Contains(t, string(r.Table()), `
| System           | msg/s | Spread | A confirmed send is |
| ---------------- | ----: | -----: | ------------------- |
| ours             | 4,000 |    20% | fsynced             |
`)

	var chart struct {
		Text []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(r.Chart(), &chart))
	assert.Subset(t, chart.Text, []string{"Send & <ack>", "disk (send only)", "4,000"})

	data, err := r.JSON()
	require.NoError(t, err)
	var decoded Report
	require.NoError(t, json.Unmarshal(data, &decoded))
	assert.Equal(t, *r, decoded)
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.2: "0.2", 12.34: "12.3", 99.99: "100", 999.9: "1,000", 1234567: "1,234,567"} {
		assert.Equal(t, want, Number(v))
	}
}
