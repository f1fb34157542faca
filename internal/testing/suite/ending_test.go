package suite_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func (r *rig) states(sent ...mq.SendResult) []mq.MessageState {
	r.t.Helper()
	return each(sent, func(s mq.SendResult) mq.MessageState { return must(r.Status(r.t.Context(), topic, s.ID))[0].State })
}

func TestResetSkipsOnlyWhatWasNotAcked(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		c := r.simple()
		sent := r.send("A:retrying", "A:blocked", "acked", "leased")
		c.nack(c.next(), errBoom)
		c.ack(c.next())
		c.next()
		sent = append(sent, r.send("unread")...)
		r.resetTo(mq.Latest())
		sent = append(sent, r.send("later")...)
		c.drain()
		interrupt()
		skipped, committed := mq.StateSkipped, mq.StateCommitted
		require.Equal(t, []mq.MessageState{skipped, skipped, committed, skipped, skipped, committed}, r.states(sent...))

		r.resetTo(mq.Earliest())
		r.simple().drain()
		require.Equal(t, []mq.MessageState{committed, committed, committed, committed, committed, committed}, r.states(sent...))
	})
}

func TestStatusRemembersTheFilterOfTheTime(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		sent := r.sendMessages(inGroup("", "b", "passed over"), inGroup("", "a", "acked"))
		c := r.simpleIn(group, tagged("a"))
		c.drain()
		require.NoError(t, c.Subscribe(t.Context(), tagged("b")))
		interrupt()
		require.Equal(t, []mq.MessageState{mq.StateFiltered, mq.StateCommitted}, r.states(sent...))
	})
}

func TestDeadLetterThatIsGoneIsDiscarded(t *testing.T) {
	suiteEach(t, map[string]mq.ConsumerGroupConfig{"continue": {}, "hold": {OnExhausted: mq.HoldGroup}}, func(t *testing.T, r *rig, cfg mq.ConsumerGroupConfig) {
		r.declareGroup(cfg)
		sent, c := r.send("A:purged", "B:redriven"), r.simple()
		c.giveUp(c.ready()...)
		r.purged(mq.DeadLetterTopic(group), sent[0].ID)
		r.redriven()
		c.drain()
		require.Equal(t, []mq.MessageState{mq.StateDiscarded, mq.StateCommitted}, r.states(sent...))
		require.Equal(t, 1, must(r.Status(t.Context(), topic, sent[0].ID))[0].Attempts)
	})
}

func TestDuplicateThatNoHandlerSawIsSkipped(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		duplicate := mq.Message{Topic: topic, Keys: []string{"k"}}
		sent := r.sendMessages(duplicate, duplicate)
		r.simple().drain()
		require.Equal(t, []mq.MessageState{mq.StateCommitted, mq.StateSkipped}, r.states(sent...))
	})
}

func TestReplayAfterRedrivesDeliversOnce(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		sent, c := r.send("a"), r.simple()
		pass(time.Second)
		afterSend := r.Now()
		for range 2 {
			c.giveUp(c.next())
			r.redriven()
		}
		r.resetTo(mq.AtTime(afterSend))
		require.Equal(t, []string{"a#1"}, tries(c.drain()), "a copy stands for a message that is not replayed")
		r.resetTo(mq.Earliest())
		interrupt()
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
		c = r.simple()
		c.giveUp(c.next())
		require.Empty(t, c.ready())
		r.redriven()
		require.Equal(t, []string{"a#1"}, tries(c.drain()))
		require.Equal(t, []mq.MessageState{mq.StateCommitted}, r.states(sent...))
	})
}

func TestManySeeksLeaveCommittedMessagesCommitted(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		sent, c := r.send(series("%d", 70)...), r.puller(everything)
		for range sent {
			require.NoError(t, c.Seek(t.Context(), mq.AtOffset(0, c.poll(1)[0].Offset)))
			c.commit(c.poll(1)...)
		}
		require.Equal(t, slices.Repeat([]mq.MessageState{mq.StateCommitted}, 70), r.states(sent...))
	})
}

func TestDeadLetterThatAReplayAcksIsCommitted(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		sent, c := r.send("a"), r.simple()
		c.giveUp(c.next())
		r.resetTo(mq.Earliest())
		c.drain()
		require.Equal(t, []mq.MessageState{mq.StateCommitted}, r.states(sent...))
	})
}

func TestStartInTheFutureIsRefused(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		tomorrow := mq.Subscription{Topic: topic, Start: mq.AtTime(r.Now().Add(day))}
		require.ErrorIs(t, errorOf(r.NewSimpleConsumer(t.Context(), group, tomorrow, nil)), mq.ErrInvalid)
	})
}
