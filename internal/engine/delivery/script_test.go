package delivery

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// TestScripts runs each file in testdata on a new State. A script is a series of commands, each followed by "----" and
// what it must print. After each command the rig does the work that is due, commits, and audits the store. The policy
// starts with order by group, three attempts, and backoffs of 1s and 10s.
//
//	policy [order=group|queue|none] [attempts=N] [hold] [dedup=D] [tags=(T, ...)] [trace] [resize]
//	limits [rate=N] [tenant-rate=N] [concurrency=N]
//	send                       one message a line: NAME [group=G] [priority=N] [tenant=T] [queue=N] [tag=T] [key=K] [body=B] [count=N]
//	redrive NAME as=NAME       appends a copy for this group alone
//	take [max=N] [per-lane=N] [holder=N] [for=D] [filter=N]
//	ack|retry|postpone|dead|release|unused|extend NAME... [after=D] [lease=N]
//	drain N                    takes and acks N messages, one at a time
//	start NAME                 begins the handler of a suspect
//	leave|die holder=N         ends a holder
//	unhold|forget|remove NAME
//	catch-up                   lets the cursor take up what lags
//	reset to=NAME [queue=N]
//	commit QUEUE=OFFSET...
//	advance D, disk full|free
//	save, restart, crash, failover [down=D]
//	status [NAME...], backlog, counters, pending, tenants, stored, next-event, trace NAME
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		r := newRig(t)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			r.out.Reset()
			r.run(command{t, d})
			r.repeat(func() bool {
				r.state.Expire()
				return r.state.hasDueWork()
			})
			r.printReport()
			r.commit()
			if _, err := r.audit(); err != nil {
				r.printf("audit: %v", err)
			}
			return r.out.String()
		})
	})
}

// command is a line of a script.
type command struct {
	t *testing.T
	*datadriven.TestData
}

// words returns the arguments that have no value.
func (c command) words() (words []string) {
	for _, arg := range c.CmdArgs {
		if len(arg.Vals) == 0 {
			words = append(words, arg.Key)
		}
	}
	return words
}

func arg[T any](c command, key string, otherwise T) T {
	c.MaybeScanArgs(c.t, key, &otherwise)
	return otherwise
}

var verdicts = map[string]Verdict{
	"ack": Ack, "retry": Retry, "postpone": Postpone, "dead": Dead, "release": Release, "unused": Unused, "extend": Extend,
}

func (r *rig) run(c command) {
	s := r.state
	switch c.Cmd {
	case "policy":
		r.setPolicy(c)
	case "limits":
		r.rate, r.tenantRate, r.concurrency = arg(c, "rate", 0.0), arg(c, "tenant-rate", 0.0), arg(c, "concurrency", 0)
		r.limits.Configure(r.rate, r.tenantRate, r.concurrency)
		s.SetPolicy(r.policy)
	case "remove":
		r.remove(r.message(c.words()[0]))
	case "catch-up":
		r.catchUp()
	case "send":
		r.send(c)
	case "redrive":
		m := r.message(c.words()[0])
		r.append(arg(c, "as", ""), m.Queue, m.Payload.WithID(r.log.ID(m)).WithNumber(record.OnlyFor, int64(groupID)), "")
	case "take":
		r.printLeases(r.take(c))
	case "ack", "retry", "postpone", "dead", "release", "unused", "extend":
		r.settle(c)
	case "drain":
		r.drain(c)
	case "start":
		l := r.lease(c, c.words()[0])
		if retryAt, ok := s.Start(RefOf(l.Message), l.Token); !ok {
			r.printf("must wait, at most %v", time.Duration(retryAt-r.now))
		}
	case "leave":
		s.ReleaseAll(arg[uint64](c, "holder", 1))
	case "die":
		holder := arg[uint64](c, "holder", 1)
		s.HolderDied(holder, s.Started(holder))
	case "unhold":
		s.Unhold(r.message(c.words()[0]))
	case "forget":
		unfinished := s.Forget(r.message(c.words()[0]))
		r.printf("was unfinished: %t", unfinished)
	case "reset":
		r.reset(c)
	case "commit":
		r.commitOffsets(c)
	case "advance":
		d, err := time.ParseDuration(c.words()[0])
		require.NoError(c.t, err)
		r.now += int64(d)
	case "disk":
		r.diskFull = c.HasArg("full")
	case "save":
		for range arg(c, "count", 1) - 1 {
			s.MustSave()
			r.commit()
		}
		s.MustSave()
	case "restart":
		s.MustSave()
		r.commit()
		r.reopen(func() { r.state.Resume(0) })
	case "crash":
		r.reopen(func() { r.state.Resume(r.state.MarkSuspects()) })
	case "failover":
		carried := s.Carryover()
		r.now += int64(arg[time.Duration](c, "down", 0))
		r.reopen(func() { r.state.Inherit(carried) })
	default:
		r.inspect(c)
	}
}

func (r *rig) remove(m topiclog.Message) {
	r.state.Forget(m)
	r.log.Remove([]topiclog.Message{m})
	r.state.Removed([]topiclog.Message{m})
	r.state.MustSave()
}

func (r *rig) catchUp() {
	r.repeat(func() bool {
		more, _ := r.state.CatchUp(Never)
		return more
	})
}

func (r *rig) message(name string) topiclog.Message {
	m, ok := r.log.Get(uint64(slices.Index(r.names, name)))
	require.True(r.t, ok, "there is no message %q", name)
	return m
}

// lease returns a message's last lease, unless the command names an earlier one.
func (r *rig) lease(c command, name string) Lease {
	leases := r.leases[name]
	require.NotEmpty(c.t, leases, "%s: %s has never been leased", c.Pos, name)
	return leases[arg(c, "lease", len(leases))-1]
}

func (r *rig) setPolicy(c command) {
	p := &r.policy
	orders := map[string]mqtype.Order{"group": mqtype.OrderByGroup, "queue": mqtype.OrderByQueue, "none": mqtype.OrderNone}
	p.Order = cmp.Or(orders[arg(c, "order", "")], p.Order)
	p.MaxAttempts = arg(c, "attempts", p.MaxAttempts)
	p.DedupWindow = arg(c, "dedup", p.DedupWindow)
	p.Hold = p.Hold || c.HasArg("hold")
	p.Trace = p.Trace || c.HasArg("trace")
	if c.HasArg("resize") {
		p.Resizes = append(p.Resizes, r.log.End().Seq)
	}
	if tags, ok := c.Arg("tags"); ok {
		p.Filters = nil
		for _, tag := range tags.Vals {
			f, err := filter.Tags(tag)
			require.NoError(c.t, err)
			p.Filters = append(p.Filters, f)
		}
	}
	r.state.SetPolicy(*p)
}

// send numbers the names of the messages of a line with a count, from 1 on.
func (r *rig) send(c command) {
	for text := range strings.Lines(c.Input) {
		name, args, err := datadriven.ParseLine(strings.TrimSpace(text))
		require.NoError(c.t, err)
		line := command{c.t, &datadriven.TestData{Pos: c.Pos, CmdArgs: args}}
		head := record.Header{
			Group: arg(line, "group", ""), Tag: arg(line, "tag", ""), Keys: arg[[]string](line, "key", nil),
			Priority: arg[int64](line, "priority", 0), Tenant: arg(line, "tenant", ""),
		}.Encode()
		for i := range arg(line, "count", 1) {
			numbered := name
			if line.HasArg("count") {
				numbered += strconv.Itoa(i + 1)
			}
			r.append(numbered, arg(line, "queue", 0), head, arg(line, "body", numbered))
		}
	}
}

func (r *rig) append(name string, queue int, head record.Payload, body string) {
	r.log.Append(queue, head, []byte(body), r.Now())
	r.names = append(r.names, name)
}

func (r *rig) take(c command) (leases []Lease) {
	req := Request{
		Holder: arg[uint64](c, "holder", 1), Filter: arg(c, "filter", 0),
		Max: arg(c, "max", 10), PerLane: arg(c, "per-lane", 1), MaxBytes: 1 << 20, KeepsLane: !c.HasArg("for"),
	}
	r.calls++
	req.Call = r.calls
	req.HolderName = fmt.Sprint("consumer-", req.Holder)
	if c.HasArg("for") {
		req.Until = r.now + int64(arg[time.Duration](c, "for", 0))
	}
	r.repeat(func() bool {
		leases = r.state.Take(req, leases)
		return len(leases) < req.Max && (r.journal.Missed() || r.state.MayHaveWork() || r.state.MayClaim(req.Filter)) && (len(leases) == 0 || !leases[0].Suspect)
	})
	for _, l := range leases {
		r.leases[r.names[l.Seq]] = append(r.leases[r.names[l.Seq]], l)
	}
	return leases
}

func (r *rig) settle(c command) {
	o := Outcome{Verdict: verdicts[c.Cmd], Delay: arg[time.Duration](c, "after", 0), Reason: "failed"}
	if o.Verdict == Retry && c.HasArg("after") {
		o.Verdict = RetryAfter
	}
	for _, name := range c.words() {
		l := r.lease(c, name)
		if _, held := r.state.Settle(RefOf(l.Message), l.Token, o); !held {
			r.printf("%s: the lease is not in force", name)
		}
	}
}

// drain prints the names in the order of their delivery, and shortens a run of consecutive messages to its ends.
func (r *rig) drain(c command) {
	n, err := strconv.Atoi(c.words()[0])
	require.NoError(c.t, err)
	c.CmdArgs = []datadriven.CmdArg{{Key: "max", Vals: []string{"1"}}}
	var runs []string
	var first, last uint64
	for i := range n {
		leases := r.take(c)
		require.Len(c.t, leases, 1, "%s: after %v", c.Pos, runs)
		l := leases[0]
		r.state.Settle(RefOf(l.Message), l.Token, Outcome{Verdict: Ack})
		if i > 0 && l.Seq == last+1 {
			runs[len(runs)-1] = r.names[first] + ".." + r.names[l.Seq]
		} else {
			first = l.Seq
			runs = append(runs, r.names[first])
		}
		last = l.Seq
	}
	r.printf("%s", strings.Join(runs, " "))
}

func (r *rig) reset(c command) {
	m := r.message(arg(c, "to", ""))
	r.resets++
	if c.HasArg("queue") {
		r.state.ResetQueue(arg(c, "queue", 0), m.Offset, m.Seq)
	} else {
		r.state.Reset(m.Seq, r.log.OffsetsAt(m.Seq))
	}
}

func (r *rig) commitOffsets(c command) {
	floors := map[int]int64{}
	for _, a := range c.CmdArgs {
		queue, err := strconv.Atoi(a.Key)
		require.NoError(c.t, err)
		floors[queue] = arg[int64](c, a.Key, 0)
	}
	from := uint64(Never)
	r.repeat(func() bool {
		from = r.state.Commit(floors, from)
		return len(floors) > 0
	})
}
