package report

import (
	"slices"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/stats"
	"github.com/pocketmq/mq/bench/internal/system"
)

// Comparison sets the subject's figure for one metric beside its rival's.
type Comparison struct {
	Metric  load.Metric   `json:"metric"`
	Rival   string        `json:"rival"`
	Ours    float64       `json:"ours"`
	Theirs  float64       `json:"theirs"`
	Ratio   stats.Summary `json:"ratio"`
	Partial bool          `json:"partial"` // a peer failed or was left out, so the rival may not be the best
}

// compare returns a comparison for each of row's metrics that has figures on both sides.
func (r *Report) compare(row Row) []Comparison {
	partial := len(row.Omitted) > 0 || slices.ContainsFunc(row.Entries, func(e Entry) bool {
		return e.Role == system.Peer && e.Failure != ""
	})
	var comparisons []Comparison
	for _, metric := range row.Metrics {
		subject, ours := row.best(system.Subject, metric)
		rival, theirs := r.rival(row, metric)
		if subject == "" || rival == "" || theirs.Min <= 0 {
			continue
		}
		comparisons = append(comparisons, Comparison{
			Metric: metric, Rival: rival, Ours: ours.Median, Theirs: theirs.Median, Ratio: ours.Over(theirs), Partial: partial,
		})
	}
	return comparisons
}

// rival returns what row's subject is compared with. The name is empty if there is nothing.
func (r *Report) rival(row Row, metric load.Metric) (string, stats.Summary) {
	if row.Baseline == "" {
		return row.best(system.Peer, metric)
	}
	for _, base := range r.Rows {
		for _, e := range base.Entries {
			if figure, ok := e.Summaries[metric]; ok && base.Name == row.Baseline && e.System == row.BaselineSystem {
				return e.System + " in " + base.Name, figure
			}
		}
	}
	return "", stats.Summary{}
}

// best returns the system in a role with the best median. The name is empty if there is none.
func (row Row) best(role system.Role, metric load.Metric) (name string, figure stats.Summary) {
	for _, e := range row.Entries {
		s, ok := e.Summaries[metric]
		if ok && e.Role == role && (name == "" || better(metric, s.Median, figure.Median)) {
			name, figure = e.System, s
		}
	}
	return name, figure
}

func better(metric load.Metric, a, b float64) bool {
	if metric.HigherIsBetter() {
		return a > b
	}
	return a < b
}
