package topiclog_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

const (
	minute    = int64(time.Minute)
	retention = 60 * minute
	// A time of zero would be mistaken for none.
	t0 = 1000 * retention
	// messageBytes is the payload size of the messages that fill appends.
	messageBytes = 10
)

// fill appends and commits n messages.
func (r *rig) fill(n int) {
	head := record.Header{}.Encode()
	for range n {
		r.Append(0, head, make([]byte, messageBytes-len(head)), clock.Instant{Steady: t0})
	}
	r.commit(false)
}

// retain does all the work that is due, and returns when there is more.
func (r *rig) retain(now int64) (next int64) {
	for range 100 {
		next = r.Retain(retention, now, new(clock.History))
		if next > now {
			return next
		}
		r.loadMissed()
	}
	require.Fail(r.t, "Retain keeps asking to be called again")
	return next
}

func TestRetentionCountsFromWhenAMessageWasFinished(t *testing.T) {
	for name, between := range map[string]func(*rig){
		"in one run":      func(*rig) {},
		"across restarts": func(r *rig) { r.commit(false); r.reopen() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1<<20)
			defer r.close()
			expect := func(now int64, want ...uint64) {
				t.Helper()
				between(r)
				r.retain(now)
				require.Equal(t, want, r.held())
			}
			r.fill(5)
			r.cursor, r.unfinished = 4, []uint64{1, 2}
			require.Equal(t, t0+retention, r.retain(t0))

			r.unfinished = []uint64{2}
			r.FinishedLate(1, t0+30*minute)
			expect(t0+retention-1, 0, 1, 2, 3, 4)
			expect(t0+retention, 1, 2, 4)
			expect(t0+30*minute+retention, 2, 4)
			expect(t0+10*retention, 2, 4)

			r.unfinished = nil
			r.FinishedLate(2, t0+10*retention)
			expect(t0+11*retention-1, 2, 4)
			expect(t0+11*retention+2*minute, 4)
			require.EqualValues(t, topiclog.Never, r.retain(t0+12*retention))
		})
	}
}

func TestRetentionSparesWhatACursorHasGoneBackOver(t *testing.T) {
	r := newRig(t, 1<<20)
	defer r.close()
	r.fill(4)
	r.cursor = 4
	r.retain(t0)
	r.cursor = 2
	r.retain(t0 + retention)
	require.Equal(t, []uint64{2, 3}, r.held())
}

func TestStragglerStaysWhileAnotherReaderNeedsIt(t *testing.T) {
	r := newRig(t, 1<<20)
	defer r.close()
	r.fill(2)
	r.trimTo(2, []uint64{0})
	r.FinishedLate(0, t0)
	r.retain(t0 + retention)
	require.Equal(t, []uint64{0}, r.held())
}

func TestReclaimTakesTheOldestFinishedMessagesAndNoOthers(t *testing.T) {
	r := newRig(t, 1<<20)
	defer r.close()
	expect := func(messages int64, want ...uint64) {
		t.Helper()
		for calls := 0; r.Reclaim(messages*messageBytes, 0); calls++ {
			require.Less(t, calls, 100)
			r.loadMissed()
		}
		require.Equal(t, want, r.held())
	}
	r.fill(6)
	r.cursor, r.unfinished = 5, []uint64{1}
	expect(6, 0, 1, 2, 3, 4, 5)
	expect(4, 1, 3, 4, 5)
	expect(0, 1, 5)

	r.unfinished = nil
	r.FinishedLate(1, t0)
	expect(0, 5)
}
