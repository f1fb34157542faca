package admin

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/operator/show"
)

// chartSide is the width and height of a chart's coordinates, which the browser stretches.
const chartSide = 1000

type chart struct {
	Title, Unit string
	Lines       []line
	// Levels label the vertical axis from the top, and Times the horizontal one from the left.
	Levels, Times []string
}

type line struct {
	Name, Class, Latest string
	// Points and Area are SVG coordinates. Values lists what each point stands for, for the pointer.
	Points, Area, Values string
}

type measure struct {
	name, class string
	of          func(sample) float32
	format      func(float64) string
}

func (v *request) charts(of scope) []chart {
	samples := v.history.of(of)
	return []chart{
		plot("Throughput", "messages per second", samples,
			measure{"Stored", "stored", func(s sample) float32 { return s.stored }, rate},
			measure{"Acked", "acked", func(s sample) float32 { return s.acked }, rate},
			measure{"Failed", "failed", func(s sample) float32 { return s.failed }, rate}),
		plot("Backlog", "unfinished messages", samples,
			measure{"Backlog", "backlog", func(s sample) float32 { return s.backlog }, func(n float64) string { return show.Number(int64(n)) }}),
	}
}

func plot(title, unit string, samples []sample, measures ...measure) chart {
	c := chart{Title: title, Unit: unit}
	if len(samples) < 2 {
		return c
	}
	var highest float32
	for _, s := range samples {
		for _, m := range measures {
			highest = max(highest, m.of(s))
		}
	}
	top, last := roundUp(float64(highest)), samples[len(samples)-1]
	width := time.Duration(last.unixMilli-samples[0].unixMilli) * time.Millisecond
	c.Levels = []string{compact(top), compact(top / 2), "0"}
	c.Times = []string{span(width) + " ago", span(width/2) + " ago", "now"}
	x := func(s sample) int64 { return chartSide - chartSide*(last.unixMilli-s.unixMilli)/width.Milliseconds() }
	for _, m := range measures {
		var points, values []string
		for _, s := range samples {
			points = append(points, fmt.Sprintf("%d,%.0f", x(s), chartSide*(1-float64(m.of(s))/top)))
			values = append(values, m.format(float64(m.of(s))))
		}
		l := line{Name: m.name, Class: m.class, Latest: values[len(values)-1], Points: strings.Join(points, " "), Values: strings.Join(values, " ")}
		l.Area = fmt.Sprintf("%d,%d %s %[2]d,%[2]d", x(samples[0]), chartSide, l.Points)
		c.Lines = append(c.Lines, l)
	}
	return c
}

// roundUp returns a top for an axis, whose half is a round number too.
func roundUp(n float64) float64 {
	if n <= 2 {
		return 2
	}
	power := math.Pow10(int(math.Log10(n)))
	for _, factor := range []float64{1, 2, 3, 4, 6, 8} {
		if n <= factor*power {
			return factor * power
		}
	}
	return 10 * power
}

func compact(n float64) string {
	suffix := ""
	for _, next := range []string{"k", "M", "G"} {
		if n >= 1000 {
			n, suffix = n/1000, next
		}
	}
	return strconv.FormatFloat(n, 'f', -1, 32) + suffix
}
