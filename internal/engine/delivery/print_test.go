package delivery

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// inspect runs the commands that only print.
func (r *rig) inspect(c command) {
	s := r.state
	switch c.Cmd {
	case "status":
		names := c.words()
		if len(names) == 0 {
			names = r.names
		}
		for _, name := range names {
			r.printStatus(name)
		}
	case "backlog":
		r.repeat(func() bool { return s.Count(Never) })
		b := s.Backlog()
		r.printf("ready=%d in-flight=%d retrying=%d held=%d per-queue=%v", b.Ready, b.InFlight, b.Retrying, b.Held, b.PerQueue)
	case "counters":
		n := s.Counters()
		r.printf("delivered=%d acked=%d retried=%d dead=%d deduplicated=%d", n.Delivered, n.Acked, n.Retried, n.DeadLettered, n.Deduplicated)
	case "pending":
		r.printf("active=%d deferred=%d parked=%d", len(s.active), s.retrying+s.held, s.parkedCount())
	case "tenants":
		waiting, throttled := s.Tenants()
		r.printf("waiting=%d throttled=%d may-have-work=%t", waiting, throttled, s.MayHaveWork())
	case "stored":
		n, _ := r.audit() // It is printed after each command.
		r.printf("keys: active=%d deferred=%d lanes=%d parked=%d", n[keys.Active], n[keys.Deferred], n[keys.Lanes], n[keys.Parked])
	case "next-event":
		if at := s.NextEvent(); at == Never {
			r.printf("never")
		} else {
			r.printf("in %v", time.Duration(at-r.now))
		}
	case "trace":
		r.log.Events(r.message(c.words()[0]).Seq, func(_ uint64, value []byte) {
			e, ok := record.DecodeEvent(value)
			require.True(c.t, ok)
			r.printf("%v %v group=%s%s%s%s", time.Duration(e.At.UnixNano()-epoch), e.Kind, e.ConsumerGroup,
				field(" consumer=%s", e.Consumer), field(" attempt=%d", e.Attempt), field(" reason=%q", e.Reason))
		})
	default:
		c.Fatalf(c.t, "unknown command %q", c.Cmd)
	}
}

// field formats a value, unless it is zero.
func field[T comparable](format string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func (r *rig) printLeases(leases []Lease) {
	if len(leases) == 0 {
		r.printf("nothing")
	}
	for _, l := range leases {
		r.printf("%s attempt=%d%s", r.names[l.Seq], l.Attempt, field(" suspect=%t", l.Suspect))
	}
}

var stageNames = map[Stage]string{
	Unwanted: "unwanted", Ready: "ready", Blocked: "blocked", InFlight: "in flight", Retrying: "retrying", Held: "held",
	Done: "done", GivenUp: "given up", Skipped: "skipped",
}

func (r *rig) printStatus(name string) {
	m := r.message(name)
	status := r.state.Status(m)
	if how, _, ok := r.state.Disposition(m.Seq); ok && status.Stage == Done {
		status = how
	}
	var left time.Duration
	if status.Due != 0 {
		left = time.Duration(status.Due - r.now)
	}
	r.printf("%s %s%s%s", name, stageNames[status.Stage], field(" failures=%d", status.Attempts), field(" for=%v", left))
}

func (r *rig) printReport() {
	report := r.state.TakeReport()
	for _, f := range report.Failures {
		r.printf("report: %s attempt=%d%s%s", r.names[f.Seq], f.Attempt, field(" expired=%t", f.Expired), field(" keeps-failing=%t", f.KeepsFailing))
	}
	if report.Marked {
		r.printf("report: marked")
	}
}
