package failover

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// timings has the durations of the failovers by kind of fault.
type timings map[string][]time.Duration

func (ts timings) add(kind string, d time.Duration) {
	ts[kind] = append(ts[kind], d)
	ts["(all)"] = append(ts["(all)"], d)
}

func (ts timings) String() string {
	table := fmt.Sprintf("%-24s %5s %7s %7s %7s", "fault", "count", "median", "p90", "worst")
	for _, kind := range slices.Sorted(maps.Keys(ts)) {
		ds := slices.Sorted(slices.Values(ts[kind]))
		rank := func(percent int) float64 { return ds[(len(ds)*percent+99)/100-1].Seconds() }
		table += fmt.Sprintf("\n%-24s %5d %6.2fs %6.2fs %6.2fs", kind, len(ds), rank(50), rank(90), rank(100))
	}
	return table
}
