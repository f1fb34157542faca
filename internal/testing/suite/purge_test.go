package suite_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestPurgeDeletesForAllGroupsButLeavesDelayedAndHalfMessages(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("consumed", "unread")
		c := r.simple()
		c.ack(c.next())
		r.simpleIn("shipping", everything)
		r.sendMessages(dueInAMinute(msg("delayed")))
		tx, err := r.offerHalf(msg("half"))
		require.NoError(t, err)
		require.Equal(t, 2, r.purged(topic))
		interrupt()
		require.Zero(t, r.backlog())
		require.Zero(t, r.topicCounts().Dropped)
		require.Equal(t, []mq.Queue{{FirstOffset: 2, NextOffset: 2}}, r.queues())

		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		pass(time.Minute)
		require.Equal(t, []string{"half", "delayed"}, bodies(r.simpleIn("shipping", everything).drain()))
	})
}

func TestPurgeTakesAMessageInAnyState(t *testing.T) {
	t.Parallel()
	all := []string{"acked", "A:leased", "A:blocked", "B:retrying", "B:blocked", "unread", "last"}
	for child, want := range map[string]mq.Backlog{
		"acked":      {Ready: 4, InFlight: 1, Retrying: 1},
		"A:leased":   {Ready: 4, Retrying: 1},
		"A:blocked":  {Ready: 3, InFlight: 1, Retrying: 1},
		"B:retrying": {Ready: 4, InFlight: 1},
		"B:blocked":  {Ready: 3, InFlight: 1, Retrying: 1},
		"unread":     {Ready: 3, InFlight: 1, Retrying: 1},
		"last":       {Ready: 3, InFlight: 1, Retrying: 1},
	} {
		t.Run(child, func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) {
				sent, c := r.send(all[:5]...), r.simple()
				ds := c.ready()
				c.ack(ds[0])
				c.nack(ds[2], errBoom)
				sent = append(sent, r.send(all[5:]...)...)
				require.Equal(t, mq.Backlog{Ready: 4, InFlight: 1, Retrying: 1}, r.backlog())

				id := sent[slices.Index(all, child)].ID
				require.Equal(t, 1, r.purged(topic, id))
				require.Equal(t, want, r.backlog())
				r.crash()
				require.Equal(t, want, r.backlog())
				require.Zero(t, r.purged(topic, id))

				without := func(texts []string) []string {
					return slices.DeleteFunc(slices.Clone(texts), func(s string) bool { return s == child })
				}
				pass(time.Minute)
				require.ElementsMatch(t, without(all[1:]), bodies(r.simple().drain()))
				require.ElementsMatch(t, without(all), bodies(r.stored(topic)))
				require.Zero(t, r.backlog())
			})
		})
	}
}

func TestPurgingALeasedMessageEndsTheLeaseAndFreesItsGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "A:2")
		c := r.simple()
		d := c.next()
		p := c.longPoll(mq.ReceiveOptions{})
		require.Equal(t, 1, r.purged(topic, d.ID))
		require.Equal(t, []string{"A:2#1"}, p.tries())
		require.ErrorIs(t, c.Nack(t.Context(), d, mq.DeadLetter(errBoom)), mq.ErrStaleReceipt)
		require.Empty(t, r.deadLetters())
	})
}

func TestPurgeByFilterThinsOutALongBlockedGroup(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		ms := each(series("A:%d", 3000), msg)
		var kept []string
		for i := range ms {
			if i%3 == 0 {
				kept = append(kept, string(ms[i].Body))
			} else {
				ms[i].Tag = "spam"
			}
		}
		r.sendMessages(ms...)
		require.Len(t, r.simple().ready(), 1)
		n, err := r.Purge(t.Context(), topic, &mq.PurgeOptions{Filter: mq.Tags("spam")})
		require.NoError(t, err)
		require.Equal(t, 2000, n)
		require.Equal(t, mq.Backlog{Ready: 999, InFlight: 1}, r.backlog())
		interrupt()
		require.Equal(t, mq.Backlog{Ready: 999, InFlight: 1}, r.backlog())
		require.EqualValues(t, 1000, r.topicCounts().Messages)
		pass(time.Minute)
		requireSameSequence(t, kept, bodies(r.simple().drain()))
		pass(100 * time.Hour)
		require.Zero(t, r.topicCounts().Bytes)
	})
}

func TestPullPassesOverPurgedMessages(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		sent, c := r.send("a", "b", "c", "d", "e"), r.puller(everything)
		polled := c.poll(1)
		require.Equal(t, 3, r.purged(topic, sent[0].ID, sent[2].ID, sent[4].ID))
		require.Equal(t, mq.Backlog{Ready: 2}, r.backlog())
		c.commit(polled...)
		require.Equal(t, []string{"b", "d"}, c.rest())
		c.commitPolled()
		require.Zero(t, r.backlog())
	})
}

func TestPurgeWithABadSelectionDeletesNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		id := r.send("a")[0].ID
		for opts, want := range map[*mq.PurgeOptions]error{
			{IDs: []mq.MessageID{}}:                          nil,
			{IDs: []mq.MessageID{id, "x"}}:                   mq.ErrInvalid,
			{IDs: slices.Repeat([]mq.MessageID{id}, 65_537)}: mq.ErrTooLarge,
			{Filter: mq.SQL("a =")}:                          mq.ErrInvalid,
		} {
			require.ErrorIs(t, errorOf(r.Purge(t.Context(), topic, opts)), want)
		}
		require.ErrorIs(t, errorOf(r.Purge(t.Context(), "missing", nil)), mq.ErrNotFound)
		require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
	})
}

func TestPurgeThatIsCutShortDoesNotClaimThatNothingHappened(t *testing.T) {
	for name, cause := range map[string]error{"cancelled": context.Canceled, "closed": mq.ErrClosed} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				store := &hookedStore{Store: memstore.New()}
				r := newRig(t, store, mq.Options{})
				// Long keys make each step of the purge wait for the disk.
				purged := mq.Message{Topic: topic, Tag: "purged", Keys: []string{strings.Repeat("k", 4<<10)}}
				r.sendMessages(slices.Repeat([]mq.Message{msg("kept"), purged}, 2000)...)
				pass(time.Hour)
				store.before = func() error { time.Sleep(time.Second); return nil }
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(time.Millisecond, map[string]func(){"cancelled": cancel, "closed": func() { check(r.Close()) }}[name])

				n, err := r.Purge(ctx, topic, &mq.PurgeOptions{Filter: mq.Tags("purged")})
				pass(time.Minute)
				require.Positive(t, n)
				require.ErrorIs(t, err, cause)
				require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
			})
		})
	}
}
