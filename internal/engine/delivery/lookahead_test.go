package delivery

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// sendMany appends n messages, and commits.
func (r *rig) sendMany(n int, h record.Header) {
	for range n {
		r.append(fmt.Sprint(len(r.names)), 0, h.Encode(), "")
	}
	r.commit()
}

// takeOne also returns the most allocations that one step has made, as a measure of its work.
func (r *rig) takeOne() (l Lease, mostWork uint64) {
	var leases []Lease
	var before, after runtime.MemStats
	r.repeat(func() bool {
		runtime.ReadMemStats(&before)
		leases = r.state.Take(Request{Holder: 1, Max: 1, PerLane: 1, MaxBytes: 1 << 20}, nil)
		runtime.ReadMemStats(&after)
		mostWork = max(mostWork, after.Mallocs-before.Mallocs)
		return len(leases) == 0 && (r.journal.Missed() || r.state.MayHaveWork())
	})
	require.Len(r.t, leases, 1)
	return leases[0], mostWork
}

func TestALongMessageGroupIsSearchedInSteps(t *testing.T) {
	const long, stepWork = 2000, 10_000
	low := record.Header{Group: "g", Tag: "wanted"}
	urgent := record.Header{Group: "g", Tag: "wanted", Priority: 9}
	for name, between := range map[string]record.Header{"behind a gap": urgent, "unwanted": {Group: "g"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			f, err := filter.Tags("wanted")
			require.NoError(t, err)
			r.policy.Filters = filter.Set{f}
			r.state.SetPolicy(r.policy)
			r.sendMany(1, record.Header{Tag: "wanted"})
			r.sendMany(1, low)
			r.sendMany(long, between)
			r.sendMany(1, urgent)
			var seqs []uint64
			for range 3 {
				l, work := r.takeOne()
				require.Less(t, work, uint64(stepWork))
				seqs = append(seqs, l.Seq)
				r.state.Settle(RefOf(l.Message), l.Token, Outcome{Verdict: Ack})
			}
			require.Equal(t, []uint64{0, 1}, seqs[:2])
			require.EqualValues(t, 9, r.message(fmt.Sprint(seqs[2])).Payload.Number(record.Priority))
		})
	}
}

func TestSalvageNoticesThatATenantsRecordIsLost(t *testing.T) {
	r := newRig(t)
	r.sendMany(3, record.Header{Tenant: "a"})
	r.sendMany(1, record.Header{Priority: 9})
	l, _ := r.takeOne()
	r.state.Settle(RefOf(l.Message), l.Token, Outcome{Verdict: Ack})
	r.state.MustSave()
	r.commit()

	editor := &audit.Editor{Store: r.store}
	editor.DeleteAll(keys.In(subscriptionID, keys.Classes))
	require.NoError(t, editor.Flush())
	_, back := Repair(editor, subscriptionID, r.log)
	require.NoError(t, editor.Flush())
	require.True(t, back)
	r.reopen(func() { r.state.Resume(0) })
	var seqs []uint64
	for range 4 {
		l, _ := r.takeOne()
		seqs = append(seqs, l.Seq)
	}
	require.Equal(t, []uint64{3, 0, 1, 2}, seqs)
}

func TestClassesAndGapsCrossAGenerationOfTheIndex(t *testing.T) {
	const generation, margin = 1 << 22, 20
	r := newRig(t)
	plain := record.Header{}.Encode()
	for range generation - margin {
		r.log.Append(0, plain, nil, r.Now())
	}
	r.commit()
	r.state.Reset(generation-margin, []int64{generation - margin})
	r.sendMany(1, record.Header{})
	r.sendMany(1, record.Header{Group: "g"})
	for range margin {
		r.sendMany(1, record.Header{})
		r.sendMany(1, record.Header{Priority: 9})
	}
	r.sendMany(1, record.Header{Group: "g", Priority: 9})
	r.sendMany(margin, record.Header{Tenant: "last"})

	var got []int
	for range 3*margin + 3 {
		l, _ := r.takeOne()
		got = append(got, int(l.Seq-(generation-margin)))
		r.state.Settle(RefOf(l.Message), l.Token, Outcome{Verdict: Ack})
		r.index.Trim()
		r.state.MustSave()
		r.commit()
		r.reopen(func() { r.state.Resume(0) })
		var a postings.Audit
		for key, value := range (&audit.Editor{Store: r.store}).All(keys.In(topicID, keys.Postings)) {
			_, table, rest, _ := keys.Split(key)
			require.NoError(t, a.Visit(audit.Entry{Table: table, Key: rest, Value: value}))
		}
		require.NoError(t, a.Finish(r.log.End().Seq))
	}
	for i := range lowerShare - 1 {
		require.Equal(t, 3+2*i, got[i])
	}
	require.Equal(t, slices.Index(got, 1)+1, slices.Index(got, 2*margin+2))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(got))), len(got))
}
