package suite_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func unique(body string) mq.Message {
	m := msg(body)
	m.DedupKey, m.DedupMode = "k", mq.DedupUntilDone
	return m
}

func debounced(body string) mq.Message {
	m := delayed(body, time.Minute)
	m.DedupKey, m.DedupMode = "k", mq.DedupReplace
	return m
}

func duplicatesAmong(results []mq.SendResult) []bool {
	return each(results, func(r mq.SendResult) bool { return r.Duplicate })
}

func TestDedupModeNeedsAKey(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		require.ErrorContains(t, r.offer(mq.Message{Topic: topic, DedupMode: mq.DedupUntilDone}), "until-done needs a DedupKey")
		require.ErrorContains(t, r.offer(mq.Message{Topic: topic, DedupKey: "k", DedupMode: 7}), "DedupMode 7 is unknown")
		require.Empty(t, r.topicNames())
	})
}

func TestKeyIsFreeOnceEveryGroupIsDone(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{DedupWindow: -1})
		require.Equal(t, []bool{false, true}, duplicatesAmong(r.sendMessages(unique("1"), unique("2"))))
		require.True(t, r.resendIsDuplicate(unique("no subscriber")))
		r.simpleIn("audit", everything)
		c := r.simple()
		d := c.next()
		require.Equal(t, mq.DedupUntilDone, d.DedupMode)
		require.True(t, r.resendIsDuplicate(unique("in flight")))
		c.nack(d, errBoom)
		interrupt()
		require.True(t, r.resendIsDuplicate(unique("retrying")))
		pass(time.Minute)
		r.simple().drain()
		require.True(t, r.resendIsDuplicate(unique("one group is left")))
		audit := r.simpleIn("audit", everything)
		audit.giveUp(audit.next())
		interrupt()
		require.False(t, r.resendIsDuplicate(unique("3")))
		require.True(t, r.resendIsDuplicate(unique("4")))
	})
}

func TestKeyOfAnUnfinishedMessageNeverExpires(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, newMemorySite(t), mq.Options{})
		c := r.simple()
		r.sendMessages(unique("1"))
		pass(2 * day)
		require.True(t, r.resendIsDuplicate(unique("2")))
		c.drain()
		pass(day)
		require.Zero(t, must(r.Verify(t.Context())).Marks)
	})
}

func TestRedrivenMessageHoldsItsKeyAgain(t *testing.T) {
	suiteEach(t, map[string]mq.ExhaustPolicy{"continue": mq.ContinueGroup, "hold": mq.HoldGroup}, func(t *testing.T, r *rig, policy mq.ExhaustPolicy) {
		r.declareGroup(mq.ConsumerGroupConfig{OnExhausted: policy})
		c := r.simple()
		first := r.sendMessages(unique("A:1"))[0]
		c.giveUp(c.next())
		require.False(t, r.resendIsDuplicate(unique("B:2")), "a dead letter has no key, even one that is held")
		c.drain()
		require.Equal(t, 1, r.redriven())
		require.Equal(t, first.ID, r.sendMessages(unique("B:3"))[0].ID)
		c.drain()
		require.False(t, r.resendIsDuplicate(unique("B:4")))
	})
}

func TestRedriveInOneGroupKeepsTheKeyForAnother(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c, audit := r.simple(), r.simpleIn("audit", everything)
		r.sendMessages(unique("1"))
		c.giveUp(c.next())
		r.redriven()
		c.drain()
		require.True(t, r.resendIsDuplicate(unique("2")))
		audit.drain()
		require.False(t, r.resendIsDuplicate(unique("3")))
	})
}

func TestJobSendsItsSuccessorUnderItsOwnKey(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: 1 << 20})
		r.simpleIn("lagging", everything)
		r.sendMessages(unique("x"))
		p := r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			next := dueInAMinute(unique(string(d.Body) + "x"))
			d.SendOnAck(next, next)
			return nil
		})
		pass(150 * time.Second)
		require.Equal(t, []string{"x#1", "xx#1", "xxx#1"}, p.calls())
		require.True(t, r.resendIsDuplicate(unique("another")))
	})
}

func TestCrashNeverLeavesTwoUnfinishedMessagesWithOneKey(t *testing.T) {
	for _, next := range []mq.Message{unique("2"), deduped("2", "k")} {
		t.Run(next.DedupMode.String(), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newSimRig(t, mq.Options{})
				r.sendMessages(unique("1"))
				disks := r.aftermaths(func() {
					r.push(mq.PushOptions{}, func(ctx context.Context, d *mq.Delivery) error {
						if string(d.Body) == "2" {
							<-ctx.Done()
						}
						return ctx.Err()
					})
					require.False(t, r.resendIsDuplicate(next), "the ack is in memory, and no time has passed")
				})
				require.NotEmpty(t, disks)
				for _, disk := range disks {
					b := newRig(t, simSite{disk}, mq.Options{})
					b.simple()
					backlog := b.backlog()
					require.LessOrEqual(t, backlog.Ready+backlog.InFlight+backlog.Retrying, int64(1))
				}
			})
		})
	}
}

func TestReplaceLeavesOnlyTheLastDelayedMessage(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{DedupWindow: -1})
		first := r.sendMessages(debounced("1"))[0]
		pass(40 * time.Second)
		interrupt()
		require.Equal(t, []bool{false, false}, duplicatesAmong(r.sendMessages(debounced("2"), debounced("3"))))
		interrupt()
		require.EqualValues(t, 1, r.topicCounts().Delayed)
		require.ErrorIs(t, r.recall(first.ID), mq.ErrConflict)
		require.ErrorContains(t, r.reschedule(first.ID, time.Hour), "replaced")
		require.ErrorIs(t, errorOf(r.FindByID(t.Context(), topic, first.ID)), mq.ErrNotFound)
		pass(time.Minute)

		require.False(t, r.resendIsDuplicate(debounced("4")), "the earlier one has entered its queue")
		c := r.simple()
		require.Equal(t, []string{"3"}, bodies(c.drain()))
		c.getsAfter(time.Minute, "4")
	})
}

func TestReplaceNeedsRoomOnlyForWhatItAdds(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: 1000})
		r.sendMessages(debounced(strings.Repeat("a", 600)))
		r.sendMessages(debounced(strings.Repeat("b", 600)), debounced(strings.Repeat("c", 600)))
		r.send(strings.Repeat("d", 200))
		require.ErrorIs(t, r.offer(debounced(strings.Repeat("e", 900))), mq.ErrFull)
		require.Equal(t, []string{strings.Repeat("c", 600)}, r.browse(mq.BrowseOptions{Delayed: true}))
	})
}

func TestModesOfHalfMessagesApplyAtTheCommit(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendMessages(debounced("plain"))
		replacing, repeating := must(r.offerHalf(debounced("replaces"))), must(r.offerHalf(unique("duplicate")))
		require.Equal(t, []string{"plain"}, r.browse(mq.BrowseOptions{Delayed: true}))
		require.NoError(t, replacing.Commit(t.Context()))
		require.NoError(t, repeating.Commit(t.Context()))
		r.simple().getsAfter(time.Minute, "replaces")
	})
}

func TestWindowHoldsOnlyBetweenMessagesOfTheDefaultMode(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		r.sendMessages(deduped("windowed", "k"))
		require.True(t, r.resendIsDuplicate(unique("too early")))
		c.drain()
		require.False(t, r.resendIsDuplicate(unique("unique")))
		require.True(t, r.resendIsDuplicate(deduped("too early", "k")))
		c.drain()
		require.False(t, r.resendIsDuplicate(dueInAMinute(deduped("replaced", "k"))))
		r.sendMessages(debounced("last"))
		c.getsAfter(time.Minute, "last")
	})
}
