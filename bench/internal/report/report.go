// Package report turns the samples of a benchmark into comparisons, and renders them as a table,
// as JSON and as a chart.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/stats"
	"github.com/pocketmq/mq/bench/internal/system"
)

// Report is everything that one benchmark found.
type Report struct {
	Setting Setting `json:"setting"`
	Rows    []Row   `json:"workloads"`
}

// Setting says where and how the figures were taken.
type Setting struct {
	Date     string   `json:"date"`
	Machine  string   `json:"machine"`
	Method   string   `json:"method"`
	Versions []string `json:"versions"`
	Warnings []string `json:"warnings,omitempty"`
}

// Row is one workload.
type Row struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// Metrics are those by which the systems are compared.
	Metrics []load.Metric `json:"metrics"`
	// Baseline, if set, names the row with whose BaselineSystem the subject is compared, in place of a peer.
	Baseline       string `json:"baseline,omitempty"`
	BaselineSystem string `json:"baselineSystem,omitempty"`
	// Omitted names the peers that belong in the row but were not selected.
	Omitted     []string     `json:"omitted,omitempty"`
	Entries     []Entry      `json:"systems"`
	Comparisons []Comparison `json:"comparisons"` // filled in by New
}

// Entry is one system's runs of one workload.
type Entry struct {
	System     string        `json:"system"`
	Role       system.Role   `json:"role"`
	Durability string        `json:"durability"`
	Notes      []string      `json:"notes,omitempty"`
	Samples    []load.Sample `json:"samples"`
	Failure    string        `json:"failure,omitempty"` // if set, the samples count for nothing
	// Summaries is filled in by New.
	Summaries map[load.Metric]stats.Summary `json:"summaries"`
}

// New completes rows, in place, with summaries and comparisons.
func New(setting Setting, rows []Row) *Report {
	r := &Report{Setting: setting, Rows: rows}
	for _, row := range rows {
		for i := range row.Entries {
			row.Entries[i].summarize()
		}
	}
	for i := range rows {
		rows[i].Comparisons = r.compare(rows[i])
	}
	return r
}

func (e *Entry) summarize() {
	if e.Failure != "" {
		return
	}
	values := make(map[load.Metric][]float64)
	var duplicates int64
	for _, s := range e.Samples {
		for metric, v := range s.Values {
			values[metric] = append(values[metric], v)
		}
		for _, note := range s.Notes {
			if !slices.Contains(e.Notes, note) {
				e.Notes = append(e.Notes, note)
			}
		}
		duplicates += s.Duplicates
	}
	if duplicates > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("%d redeliveries", duplicates))
	}
	e.Summaries = make(map[load.Metric]stats.Summary, len(values))
	for metric, vs := range values {
		e.Summaries[metric] = stats.Summarize(vs)
	}
}

// Failures returns the number of entries with a failed run.
func (r *Report) Failures() int {
	n := 0
	for _, row := range r.Rows {
		for _, e := range row.Entries {
			if e.Failure != "" {
				n++
			}
		}
	}
	return n
}

// JSON renders the report with every sample.
func (r *Report) JSON() ([]byte, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetIndent("", "  ")
	err := enc.Encode(r)
	return b.Bytes(), err
}
