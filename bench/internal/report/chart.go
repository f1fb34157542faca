package report

import (
	"bytes"
	"fmt"
	"html"

	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/bench/internal/system"
)

// The chart's layout, in pixels.
const (
	chartColumns = 2
	margin       = 20
	panelWidth   = 460
	labelWidth   = 135
	barWidth     = 240
	lineHeight   = 19
)

const chartStyle = `<style>
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 13px; font-weight: 600 }
.note { fill: #59636e }
.label { text-anchor: end }
.subject { fill: #0969da }
.peer { fill: #8c959f }
.limit { fill: #d8dee4 }
line { stroke: #1f2328 }
</style>
`

// Chart renders the report as SVG, with a panel for each metric. Each panel has its own linear
// scale from zero; a bar is a median, and its whisker the range of the runs.
func (r *Report) Chart() []byte {
	var body bytes.Buffer
	y := margin
	for _, line := range append([]string{r.Setting.Machine + ", " + r.Setting.Date, r.Setting.Method}, r.Setting.Warnings...) {
		writeText(&body, "note", margin, y, line)
		y += lineHeight
	}
	writeText(&body, "note", margin, y, "Bars are medians and whiskers the range of the runs. Durability differs between systems: see the table.")

	top, bottom, panels := 0, y+lineHeight, 0
	for _, row := range r.Rows {
		for _, metric := range row.Metrics {
			if panels%chartColumns == 0 {
				top = bottom + lineHeight
			}
			bottom = max(bottom, row.writePanel(&body, metric, margin+panels%chartColumns*panelWidth, top))
			panels++
		}
	}

	width, height := 2*margin+chartColumns*panelWidth, bottom+margin
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>PocketMQ beside other embedded queues</title>
%[3]s<rect width="%[1]d" height="%[2]d" fill="#fff"/>
%[4]s</svg>
`, width, height, chartStyle, body.Bytes())
}

// writePanel draws one metric of the row with its top left corner at x, y, and returns its bottom.
func (row Row) writePanel(b *bytes.Buffer, metric load.Metric, x, y int) int {
	caption := string(metric) + ", lower is better"
	if metric.HigherIsBetter() {
		caption = string(metric) + ", higher is better"
	}
	for _, c := range row.Comparisons {
		if c.Metric == metric {
			caption += fmt.Sprintf(": PocketMQ is at %s× %s", Number(c.Ratio.Median), c.Rival)
		}
	}
	writeText(b, "title", x, y, row.Title)
	writeText(b, "note", x, y+lineHeight, caption)
	y += 2 * lineHeight

	var longest float64
	for _, e := range row.Entries {
		longest = max(longest, e.Summaries[metric].Max)
	}
	left := x + labelWidth
	for _, e := range row.Entries {
		writeText(b, "label", left-6, y, e.label())
		if s, ok := e.Summaries[metric]; ok && longest > 0 {
			scale := barWidth / longest
			writeBar(b, e.Role, float64(left), y, s.Median*scale, s.Min*scale, s.Max*scale)
			writeText(b, "value", left+int(s.Max*scale)+6, y, Number(s.Median))
		} else {
			writeText(b, "note", left, y, "no result")
		}
		y += lineHeight
	}
	return y
}

func writeBar(b *bytes.Buffer, role system.Role, x float64, y int, length, low, high float64) {
	fmt.Fprintf(b, `<rect class="%s" x="%.0f" y="%d" width="%.1f" height="14"/>`+"\n", role, x, y+1, max(length, 1))
	fmt.Fprintf(b, `<line x1="%.1f" x2="%.1f" y1="%[3]d" y2="%[3]d"/>`+"\n", x+low, x+high, y+8)
}

// writeText writes one line of text whose top is at y.
func writeText(b *bytes.Buffer, class string, x, y int, text string) {
	fmt.Fprintf(b, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y+12, html.EscapeString(text))
}
