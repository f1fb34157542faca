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

func rateRow(target float64) Row {
	return Row{Name: "plain", Title: "Send & <ack>", Targets: []Target{{load.Rate, target}}, Entries: []Entry{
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
	for target, verdict := range map[float64]string{3: "met", 4: "met, within noise", 4.2: "missed, within noise", 5: "missed"} {
		c := onlyComparison(t, rateRow(target))
		assert.Equal(t, "fast", c.Rival)
		assert.Equal(t, "4× (3.6 to 4.4)", c.describeRatio())
		assert.Equal(t, verdict, c.verdict(), "target %v", target)
	}
}

func TestLowerTimeIsBetter(t *testing.T) {
	for target, met := range map[float64]bool{0.5: true, 0.2: false} {
		c := onlyComparison(t, Row{Targets: []Target{{load.P99, target}}, Entries: []Entry{
			entry("ours", system.Subject, load.P99, 40),
			entry("slow", system.Peer, load.P99, 900),
			entry("fast", system.Peer, load.P99, 100),
		}})
		assert.Equal(t, "fast", c.Rival)
		assert.Equal(t, met, c.Met)
	}
}

func TestMissingPeerQualifiesTheVerdict(t *testing.T) {
	failed := rateRow(0.1)
	failed.Entries[2].Failure = "message 7 of 9 never arrived"
	r := New(Setting{}, []Row{failed})
	assert.Equal(t, 1, r.Failures())
	assert.Equal(t, "slow", r.Rows[0].Comparisons[0].Rival)
	assert.Contains(t, string(r.Table()), "met, peers missing")
	assert.Contains(t, string(r.Table()), "fast **failed**: message 7 of 9 never arrived")

	omitted := rateRow(3)
	omitted.Omitted = []string{"another"}
	assert.True(t, onlyComparison(t, omitted).Partial)
}

func TestNoVerdictWithoutBothSides(t *testing.T) {
	alone, failed := rateRow(3), rateRow(3)
	alone.Entries = alone.Entries[:1]
	failed.Entries[0].Failure = "crashed"
	assert.NotContains(t, string(New(Setting{}, []Row{alone, failed}).Table()), "Verdict")
}

func TestBaselineTakesThePlaceOfPeers(t *testing.T) {
	feature := Row{Baseline: "plain", BaselineSystem: "ours", Targets: []Target{{load.Rate, 0.4}}, Entries: []Entry{
		entry("ours", system.Subject, load.Rate, 2000),
	}}
	c := onlyComparison(t, feature, rateRow(3))
	assert.Equal(t, "ours in plain", c.Rival)
	assert.InDelta(t, 0.5, c.Ratio.Median, 1e-9)
}

func TestRenderings(t *testing.T) {
	r := New(Setting{}, []Row{rateRow(3)})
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
