package suite_test

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

// deduped returns a message with a DedupKey; see msg.
func deduped(body, key string) mq.Message {
	m := msg(body)
	m.DedupKey = key
	return m
}

func (r *rig) isDuplicate(key string) bool {
	r.t.Helper()
	return r.sendMessages(deduped("probe", key))[0].Duplicate
}

func TestDuplicateReportsTheOriginalForTheWindow(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("filler", "filler", "filler", "filler", "filler")
		r.simple().drain()
		sent := r.sendMessages(deduped("first", "K"), deduped("same batch", "K"), mq.Message{Topic: "refunds", DedupKey: "K"})
		want := sent[0]
		require.False(t, want.Duplicate)
		want.Duplicate = true
		require.Equal(t, want, sent[1])
		require.False(t, sent[2].Duplicate)
		interrupt()
		require.Equal(t, want, r.sendMessages(deduped("reopened", "K"))[0])
		require.Equal(t, []string{"first"}, bodies(r.simple().drain()))
		pass(24*time.Hour - 1)
		require.True(t, r.isDuplicate("K"))
		pass(1)
		require.False(t, r.isDuplicate("K"))
		pass(23 * time.Hour)
		interrupt()
		require.True(t, r.isDuplicate("K"))
	})
}

func TestOnlyRecallAndDeletionFreeAKey(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		m := deduped("recalled", "recalled")
		m.Delay = time.Hour
		id := r.sendMessages(m, deduped("dead", "dead"))[0].ID
		require.True(t, r.isDuplicate("recalled"))
		require.NoError(t, r.recall(id))
		c := r.simple()
		c.nack(c.next(), mq.DeadLetter(errBoom))
		interrupt()
		require.True(t, r.isDuplicate("dead"))
		require.False(t, r.isDuplicate("recalled"))
		require.NoError(t, r.recall(id))
		require.True(t, r.isDuplicate("recalled"), "a repeated recall leaves the new mark")
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		require.False(t, r.isDuplicate("dead"))
	})
}

func TestRecallFreesAKeyWhileDeduplicationIsOff(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		id := r.sendMessages(dueInAMinute(deduped("recalled", "key")))[0].ID
		r.declareTopic(mq.TopicConfig{DedupWindow: -1})
		require.NoError(t, r.recall(id))
		r.declareTopic(mq.TopicConfig{DedupWindow: time.Hour})
		require.False(t, r.isDuplicate("key"))
	})
}

func TestRefusedSendLeavesNoMark(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		long := strings.Repeat("k", 255)
		require.Error(t, errorOf(r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{deduped("a", long), deduped("b", long+"k")})))
		require.False(t, r.isDuplicate(long))
		require.True(t, r.isDuplicate(long))
	})
}

func TestFailedWriteIsNobodysOriginal(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, gate, errs := newSimRig(t, mq.Options{}), make(chan struct{}), make(chan error, 2)
		r.declareTopic(mq.TopicConfig{})
		r.disk().Intercept(func(op simdisk.Op) error {
			if !op.Changes() {
				return nil
			}
			<-gate
			return syscall.ENOSPC
		})
		for range 2 {
			go func() { errs <- errorOf(r.NewProducer(nil).Send(t.Context(), deduped("lost", "K"))) }()
			synctest.Wait()
		}
		close(gate)
		require.Error(t, <-errs)
		require.Error(t, <-errs)
		require.NoError(t, r.Close())
		r.disk().Intercept(nil)
		r.open()
		require.False(t, r.isDuplicate("K"))
		require.Equal(t, []string{"probe"}, bodies(r.stored(topic)))
	})
}

func TestPowerCutKeepsAMarkAndItsMessageTogether(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, outcomes := newSimRig(t, mq.Options{}), map[bool]bool{}
		for _, disk := range r.aftermaths(func() { r.sendMessages(deduped("a", "K")) }) {
			after := newRig(t, simSite{disk}, mq.Options{})
			outcomes[after.isDuplicate("K")] = true
			require.Len(t, after.stored(topic), 1)
		}
		require.Len(t, outcomes, 2)
	})
}

func TestHalfMessagesKeyCountsFromItsCommit(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		late, first := r.undecided(deduped("late", "K"), msg("companion")), r.undecided(deduped("first", "L"))
		require.NoError(t, r.undecided(deduped("undone", "L")).Rollback(t.Context()))
		require.False(t, r.isDuplicate("K"))
		require.NoError(t, late.Commit(t.Context()))
		require.NoError(t, first.Commit(t.Context()))
		require.True(t, r.isDuplicate("L"))
		require.ElementsMatch(t, []string{"probe", "companion", "first"}, bodies(r.stored(topic)))
	})
}

func TestGroupDelayTransactionAndKeyCombine(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		m := deduped("A:combined", "K")
		m.Delay = time.Minute
		tx, duplicate, overdue := r.undecided(m), r.undecided(m), r.undecided(delayed("A:overdue", time.Second))
		r.send("A:before")
		pass(20 * time.Second)
		interrupt()
		for _, id := range []mq.TxID{tx.ID(), duplicate.ID(), overdue.ID()} {
			require.NoError(t, r.ResolveTx(t.Context(), id, mq.TxCommit))
		}
		interrupt()
		require.Equal(t, tx.MessageIDs()[0], r.sendMessages(m)[0].ID)
		pass(40*time.Second - 1)
		r.send("A:just before")
		pass(1)
		r.send("A:after")
		require.Equal(t, []string{"A:before", "A:overdue", "A:just before", "A:combined", "A:after"}, bodies(r.simple().drain()))
	})
}

// duplicate returns a message that a group's DedupWindow takes for any other with the same body.
func duplicate(body string) mq.Message {
	return mq.Message{Topic: topic, Body: []byte(body), Tag: "paid", Keys: []string{"order 17"}}
}

func TestGroupSkipsDuplicatesOfWhatItHasAcked(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		otherTag, otherKeys := duplicate("a"), duplicate("a")
		otherTag.Tag = "shipped"
		otherKeys.Keys = []string{"order ", "17"}
		r.sendMessages(duplicate("a"), duplicate("b"), otherTag, otherKeys, msg("keyless"), msg("keyless"))
		require.Len(t, r.simple().drain(), 6)
		interrupt()
		pass(time.Hour - 1)
		r.sendMessages(duplicate("a"))
		require.Empty(t, r.simple().ready())
		require.Zero(t, r.backlog())
		require.Len(t, r.stored(topic), 7, "other groups get them all")
		pass(1)
		r.sendMessages(duplicate("a"))
		require.Len(t, r.simple().drain(), 1)
	})
}

func TestDuplicatesAreNeverInFlightTogether(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		r.sendMessages(duplicate("a"), duplicate("a"), duplicate("a"))
		first := r.simple().ready()
		require.Len(t, first, 1)
		interrupt()
		c := r.simple()
		poll := c.longPoll(mq.ReceiveOptions{Max: 9})
		c.nack(first[0], mq.DeadLetter(errBoom))
		require.Equal(t, []string{"a#1"}, poll.tries(), "a failure leaves no mark")
		c.ack(poll.ds...)
		require.Empty(t, c.ready())
		require.Zero(t, r.backlog())
	})
}

func TestRetryAndReplayPassTheGroupsWindow(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		r.sendMessages(duplicate("a"))
		p := r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			if d.Attempt == 1 && time.Since(d.StoredAt) == 0 {
				return errBoom
			}
			return nil
		})
		pass(time.Minute)
		r.sendMessages(duplicate("a"))
		require.Equal(t, []string{"a#1", "a#2"}, p.calls())
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.Earliest()))
		require.Equal(t, []string{"a#1", "a#2", "a#1"}, p.calls())
		require.Zero(t, r.backlog())
	})
}
