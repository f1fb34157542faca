package load

import (
	"runtime"
	"time"
)

// Metric names a measured quantity. The value is its unit, as a report prints it.
type Metric string

// The metrics. Costs are those of the whole process: broker, clients and load.
const (
	Rate      Metric = "msg/s"
	P50       Metric = "p50 µs"
	P99       Metric = "p99 µs"
	CycleTime Metric = "µs/cycle"
	Reopen    Metric = "reopen ms"
	CPU       Metric = "CPU µs/msg"
	Allocs    Metric = "allocs/msg" // Go's heap only
	Locked    Metric = "% of CPU under the lock"
)

// Metrics lists every metric, in the order a report shows them.
func Metrics() []Metric { return []Metric{P50, P99, CycleTime, Rate, Reopen, CPU, Allocs, Locked} }

// HigherIsBetter reports whether m is a rate rather than a cost.
func (m Metric) HigherIsBetter() bool { return m == Rate }

// Sample is the outcome of one run.
type Sample struct {
	Values     map[Metric]float64 `json:"values"`
	Messages   int64              `json:"messages"`
	Duplicates int64              `json:"duplicates,omitempty"` // redeliveries, which count for nothing
	Notes      []string           `json:"notes,omitempty"`      // where the run fell short of its workload
}

// meter measures throughput, and its cost, from the moment it is started.
type meter struct {
	start  time.Time
	cpu    time.Duration
	allocs uint64
}

func startMeter() meter {
	return meter{allocs: allocCount(), cpu: CPUTime(), start: time.Now()}
}

// stop returns the sample for n messages, where n is positive.
func (m meter) stop(n int64) Sample {
	elapsed, cpu := time.Since(m.start), CPUTime()-m.cpu
	values := map[Metric]float64{
		Rate:   float64(n) / elapsed.Seconds(),
		Allocs: float64(allocCount()-m.allocs) / float64(n),
	}
	if cpu > 0 {
		values[CPU] = micros(cpu) / float64(n)
	}
	return Sample{Values: values, Messages: n}
}

func allocCount() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.Mallocs
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
