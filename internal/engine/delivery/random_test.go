package delivery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/testing/sample"
)

var seedsFlag = sample.Flag("seeds", 8, 400, "how many random runs to make")

// TestRandomBacklogsGoOutByClass has longer backlogs than the simulation, and an index of tiny blocks, so that lines and
// postings reach the store.
func TestRandomBacklogsGoOutByClass(t *testing.T) {
	for seed := range uint64(seedsFlag()) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := &walk{rig: newRig(t), rng: rand.New(rand.NewPCG(seed, 0))}
			w.run()
		})
	}
}

// walk is a random run, and what must be true of it.
type walk struct {
	*rig
	rng             *rand.Rand
	groups, tenants int
	mixed           bool // A group's messages may be in several classes.

	sent       []*sentMessage // by sequence number
	held       []Lease
	sinceLower int
	inOrder    bool // A queue has been reset.
}

type sentMessage struct {
	record.Header
	queue              int
	done, out, removed bool
	due                int64
}

func (w *walk) pick(choices ...int) int { return choices[w.rng.IntN(len(choices))] }

func (w *walk) run() {
	w.groups, w.tenants, w.mixed = w.pick(1, 3, 40, 1000), w.pick(1, 3, 30), w.rng.IntN(2) == 0
	w.policy.MaxAttempts, w.concurrency = 1000, w.pick(0, 0, 2)
	if w.rng.IntN(3) == 0 {
		f, err := filter.Tags("wanted")
		require.NoError(w.t, err)
		w.policy.Filters = filter.Set{f}
	}
	w.cacheBytes = int64(w.pick(1, 4<<10, 1<<30))
	w.restart()
	for range 300 {
		w.step()
		w.commit()
	}
	w.check()
	for w.now += int64(time.Hour); len(w.held) > 0 || w.take(64) > 0; {
		w.settle(len(w.held), Ack)
		w.commit()
	}
	w.check()
	require.Zero(w.t, w.unfinished())
	require.Equal(w.t, w.log.End().Seq, w.state.Cursor())
	w.state.MustSave()
	w.commit()
	require.Empty(w.t, w.state.byTerm)
	require.Empty(w.t, w.state.byKey)
	require.Empty(w.t, w.limits.tenants)
}

func (w *walk) step() {
	switch n := w.rng.IntN(100); {
	case n < 12 && len(w.sent) < 4000:
		w.send(w.pick(1, 5, 30, 30, 700))
	case n < 50:
		w.take(w.pick(1, 1, 8, 50, 1500))
	case n < 72:
		w.settle(w.pick(1, 5, 50), Ack)
	case n < 82:
		w.settle(w.pick(1, 5, 1500), Verdict(w.pick(int(Retry), int(Postpone), int(Release))))
	case n < 86:
		w.now += int64(w.pick(1, 20)) * int64(time.Second)
	case n < 91 && len(w.sent) > 0:
		w.removeOne()
	case n < 93:
		w.catchUp()
	case n < 95:
		w.restart()
	case n < 96 && len(w.sent) > 0 && w.rng.IntN(4) == 0:
		w.resetQueue()
	case n < 98:
		w.index.Trim()
	default:
		w.check()
	}
}

func (w *walk) send(n int) {
	oneClass := w.rng.IntN(3) == 0
	for class := w.rng.IntN(1000); n > 0; n-- {
		m := &sentMessage{queue: w.rng.IntN(3), Header: record.Header{Tag: []string{"wanted", "other"}[w.rng.IntN(2)]}}
		if !oneClass {
			class = w.rng.IntN(1000)
		}
		if group := w.rng.IntN(w.groups); w.rng.IntN(3) > 0 {
			m.Group, m.queue = fmt.Sprint(group), group%3
			if !w.mixed {
				class = group
			}
		}
		m.Priority = []int64{0, 0, 0, 3, 9}[class%5]
		if tenant := class % w.tenants; tenant > 0 {
			m.Tenant = fmt.Sprint(tenant)
		}
		m.done = !w.policy.Filters.Match(m.Encode())
		w.append(fmt.Sprint(len(w.sent)), m.queue, m.Encode(), "")
		w.sent = append(w.sent, m)
	}
}

// ready returns the messages that could go out, oldest first.
func (w *walk) ready() (seqs []uint64) {
	blocked, out := map[string]bool{}, map[string]int{}
	for _, l := range w.held {
		out[w.sent[l.Seq].Tenant]++
	}
	for seq, m := range w.sent {
		if m.done {
			continue
		}
		if !m.out && m.due <= w.now && !blocked[m.Group] && (w.concurrency == 0 || out[m.Tenant] < w.concurrency) {
			seqs = append(seqs, uint64(seq))
		}
		blocked[m.Group] = m.Group != ""
	}
	return seqs
}

func (w *walk) take(n int) int {
	var leases []Lease
	ready := w.ready()
	w.repeat(func() bool {
		w.state.Expire()
		leases = w.state.Take(Request{Holder: 1, Max: n, PerLane: 1, MaxBytes: 1 << 30}, leases)
		return len(leases) < n && (w.journal.Missed() || w.state.MayHaveWork())
	})
	for _, l := range leases {
		require.True(w.t, slices.Contains(ready, l.Seq), "%d is not ready", l.Seq)
		require.False(w.t, w.sent[l.Seq].out)
		w.sent[l.Seq].out = true
		w.held = append(w.held, l)
	}
	if len(leases) > 0 {
		w.checkPriority(leases[0].Seq, ready)
		w.sinceLower += len(leases) - 1
	}
	if len(leases) < n {
		require.Empty(w.t, w.ready(), "they were left")
	}
	return len(leases)
}

// checkPriority allows for retries, which are loaded a few at a time.
func (w *walk) checkPriority(seq uint64, ready []uint64) {
	w.sinceLower++
	higher := func(other uint64) bool {
		return w.sent[other].due == 0 && w.sent[other].Priority > w.sent[seq].Priority
	}
	if i := slices.IndexFunc(ready, higher); i >= 0 && !w.inOrder && w.state.nextDue > w.now {
		require.GreaterOrEqual(w.t, w.sinceLower, lowerShare, "%d went before %d", seq, ready[i])
		w.sinceLower = 0
	}
}

func (w *walk) settle(n int, v Verdict) {
	w.rng.Shuffle(len(w.held), func(i, j int) { w.held[i], w.held[j] = w.held[j], w.held[i] })
	n = min(n, len(w.held))
	for _, l := range w.held[:n] {
		_, ok := w.state.Settle(RefOf(l.Message), l.Token, Outcome{Verdict: v})
		require.True(w.t, ok)
		m := w.sent[l.Seq]
		m.out, m.done = false, v == Ack
		if v == Retry {
			m.due = w.now + int64(w.policy.Backoff[min(l.Attempt, 2)-1])
		}
	}
	w.held = w.held[n:]
}

func (w *walk) removeOne() {
	seq := w.state.Cursor() + uint64(w.rng.IntN(w.pick(3, 100, len(w.sent))))
	if m, ok := w.log.Get(seq); ok {
		w.remove(m)
		*w.sent[seq] = sentMessage{done: true, removed: true}
		w.held = slices.DeleteFunc(w.held, func(l Lease) bool { return l.Seq == seq })
	}
}

func (w *walk) restart() {
	w.state.MustSave()
	w.commit()
	w.reopen(func() { w.state.Resume(0) })
	for _, l := range w.held {
		w.sent[l.Seq].out = false
	}
	w.held = nil
}

func (w *walk) resetQueue() {
	to, ok := w.log.Get(uint64(w.rng.IntN(len(w.sent))))
	if !ok {
		return
	}
	w.state.ResetQueue(to.Queue, to.Offset, to.Seq)
	w.repeat(func() bool {
		w.state.Expire()
		return w.state.Clearing()
	})
	for seq, m := range w.sent {
		if m.queue == to.Queue && !m.removed {
			m.done, m.out, m.due = uint64(seq) < to.Seq || !w.policy.Filters.Match(m.Encode()), false, 0
		}
	}
	w.held = slices.DeleteFunc(w.held, func(l Lease) bool { return l.Queue == to.Queue })
	w.inOrder = true
}

func (w *walk) unfinished() (n int64) {
	for _, m := range w.sent {
		if !m.done {
			n++
		}
	}
	return n
}

// check compares the backlog and each message's status with the model, and audits the store.
func (w *walk) check() {
	w.repeat(func() bool { return w.state.Count(Never) })
	b := w.state.Backlog()
	require.Equal(w.t, w.unfinished(), b.Ready+b.InFlight+b.Retrying)
	require.Len(w.t, w.held, int(b.InFlight))
	var ms []topiclog.Message
	for m := range w.log.Between(0, Never) {
		ms = append(ms, m)
	}
	needed := make([]bool, len(ms))
	w.state.MarkNeeded(ms, needed)
	oldest := w.state.Oldest()
	for i, m := range ms {
		if done := w.sent[m.Seq].done; needed[i] == done || !done && m.Seq < oldest {
			w.t.Fatalf("message %d: needed is %t, and the oldest is %d", m.Seq, needed[i], oldest)
		}
	}
	w.commit()
	_, err := w.audit()
	require.NoError(w.t, err)
	require.True(w.t, w.state.countsEarly(w.log))
}
