package report

import (
	"slices"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/stats"
	"github.com/pocketmq/mq/bench/internal/system"
)

// Target is the ratio of the subject's figure to its rival's that a workload aims for: at least
// this for a rate, at most this for a time.
type Target struct {
	Metric load.Metric `json:"metric"`
	Ratio  float64     `json:"ratio"`
}

func (t Target) metBy(ratio float64) bool {
	return ratio == t.Ratio || better(t.Metric, ratio, t.Ratio)
}

// Comparison is how the subject fared against one target.
type Comparison struct {
	Target  Target        `json:"target"`
	Rival   string        `json:"rival"`
	Ours    float64       `json:"ours"`
	Theirs  float64       `json:"theirs"`
	Ratio   stats.Summary `json:"ratio"`
	Met     bool          `json:"met"`     // by the ratio of the medians
	Close   bool          `json:"close"`   // some pair of runs would give the other verdict
	Partial bool          `json:"partial"` // a peer failed or was left out, so the rival may not be the best
}

// compare returns a comparison for each of row's targets that has figures on both sides.
func (r *Report) compare(row Row) []Comparison {
	partial := len(row.Omitted) > 0 || slices.ContainsFunc(row.Entries, func(e Entry) bool {
		return e.Role == system.Peer && e.Failure != ""
	})
	var comparisons []Comparison
	for _, target := range row.Targets {
		subject, ours := row.best(system.Subject, target.Metric)
		rival, theirs := r.rival(row, target.Metric)
		if subject == "" || rival == "" || theirs.Min <= 0 {
			continue
		}
		ratio := ours.Over(theirs)
		comparisons = append(comparisons, Comparison{
			Target: target, Rival: rival, Ours: ours.Median, Theirs: theirs.Median, Ratio: ratio,
			Met:     target.metBy(ratio.Median),
			Close:   target.metBy(ratio.Min) != target.metBy(ratio.Max),
			Partial: partial,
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
