package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pocketmq/mq/bench/internal/load"
)

// Table renders the report as Markdown that also lines up in a terminal: the setting, a table for
// each workload, and the ratios.
func (r *Report) Table() []byte {
	var b bytes.Buffer
	s := r.Setting
	fmt.Fprintf(&b, "# PocketMQ benchmark, %s\n\n- %s\n- %s\n- %s\n", s.Date, s.Machine, strings.Join(s.Versions, ", "), s.Method)
	b.WriteString("- Figures are medians. Spread is the range of the runs, as a share of the median.\n")
	for _, warning := range s.Warnings {
		fmt.Fprintf(&b, "- **Warning:** %s\n", warning)
	}
	for _, row := range r.Rows {
		row.writeTable(&b)
	}
	r.writeComparisons(&b)
	return b.Bytes()
}

func (row Row) writeTable(b *bytes.Buffer) {
	fmt.Fprintf(b, "\n## %s (`%s`)\n\n", row.Title, row.Name)
	columns := []column[Entry]{{title: "System", cell: Entry.label}}
	for _, metric := range load.Metrics() {
		columns = append(columns, column[Entry]{title: string(metric), right: true, cell: func(e Entry) string {
			if s, ok := e.Summaries[metric]; ok {
				return Number(s.Median)
			}
			return ""
		}})
		if !slices.Contains(row.Metrics, metric) {
			continue
		}
		columns = append(columns, column[Entry]{title: "Spread", right: true, cell: func(e Entry) string {
			if s, ok := e.Summaries[metric]; ok && len(e.Samples) > 1 {
				return fmt.Sprintf("%.0f%%", 100*s.Spread())
			}
			return ""
		}})
	}
	columns = append(columns, column[Entry]{title: "A confirmed send is", cell: func(e Entry) string { return e.Durability }})
	writeGrid(b, columns, row.Entries)

	var remarks []string
	for _, e := range row.Entries {
		if e.Failure != "" {
			remarks = append(remarks, fmt.Sprintf("- %s **failed**: %s\n", e.System, strings.Join(strings.Fields(e.Failure), " ")))
		} else if len(e.Notes) > 0 {
			remarks = append(remarks, fmt.Sprintf("- %s: %s\n", e.System, strings.Join(e.Notes, "; ")))
		}
	}
	if len(remarks) > 0 {
		b.WriteString("\n" + strings.Join(remarks, ""))
	}
}

func (r *Report) writeComparisons(b *bytes.Buffer) {
	type line struct {
		workload string
		Comparison
	}
	var lines []line
	for _, row := range r.Rows {
		for _, c := range row.Comparisons {
			lines = append(lines, line{row.Name, c})
		}
	}
	if len(lines) == 0 {
		return
	}
	b.WriteString("\n## Against the best peer\n\n")
	writeGrid(b, []column[line]{
		{title: "Workload", cell: func(l line) string { return l.workload }},
		{title: "Unit", cell: func(l line) string { return string(l.Metric) }},
		{title: "PocketMQ", right: true, cell: func(l line) string { return Number(l.Ours) }},
		{title: "Rival", cell: func(l line) string { return l.Rival }},
		{title: "Its figure", right: true, cell: func(l line) string { return Number(l.Theirs) }},
		{title: "Ratio (range)", cell: line.describeRatio},
		{title: "Remark", cell: line.remark},
	}, lines)
}

// column is one column of a table whose lines are of type T.
type column[T any] struct {
	title string
	right bool
	cell  func(T) string
}

// writeGrid writes a padded Markdown table, leaving out the columns that are empty.
func writeGrid[T any](b *bytes.Buffer, columns []column[T], lines []T) {
	out := make([]string, 2+len(lines))
	for _, c := range columns {
		cells, width := make([]string, len(lines)), 0
		for i, l := range lines {
			cells[i] = c.cell(l)
			width = max(width, utf8.RuneCountInString(cells[i]))
		}
		if width == 0 {
			continue
		}
		width = max(width, utf8.RuneCountInString(c.title))
		format, rule := "| %-*s ", strings.Repeat("-", width)
		if c.right {
			format, rule = "| %*s ", rule[1:]+":"
		}
		for i, cell := range append([]string{c.title, rule}, cells...) {
			out[i] += fmt.Sprintf(format, width, cell)
		}
	}
	b.WriteString(strings.Join(out, "|\n") + "|\n")
}
