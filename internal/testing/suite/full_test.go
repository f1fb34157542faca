package suite_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// roomForThree is a MaxBytes that holds three bulky messages, and not four.
const roomForThree = 3500

// bulky returns a message of 1,000 bytes, whose tag is its name.
func bulky(name string) mq.Message {
	return mq.Message{Topic: topic, Tag: name, Body: make([]byte, 1000)}
}

func (r *rig) sendBulky(names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.sendMessages(bulky(name))
	}
}

func bulkyNames(ds []*mq.Delivery) []string {
	return each(ds, func(d *mq.Delivery) string { return d.Tag })
}

// blockedSend starts a send, which must wait.
func (r *rig) blockedSend(m mq.Message) *longPoll {
	r.t.Helper()
	p := &longPoll{t: r.t, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = r.offer(m)
	}()
	require.True(r.t, p.waiting(), "Send should wait")
	return p
}

func TestFullTopicRejectsUntilEveryGroupHasConsumed(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree})
		r.sendBulky("a", "b", "c")
		require.ErrorIs(t, r.offer(bulky("x")), mq.ErrFull, "without subscribers nothing is consumed")
		r.simpleIn("shipping", everything)
		require.Len(t, r.simple().drain(), 3)
		interrupt()
		require.ErrorIs(t, r.offer(bulky("x")), mq.ErrFull)

		c := r.simpleIn("shipping", everything)
		ds := c.ready()
		c.ack(ds[1])
		require.ErrorIs(t, errorOf(r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{bulky("x"), bulky("y")})), mq.ErrFull)
		r.sendBulky("d")
		require.Equal(t, []string{"a", "c", "d"}, bulkyNames(r.stored(topic)))
		require.Zero(t, r.topicCounts().Dropped)
	})
}

func TestConsumedMessagesGoFirstUnderEveryPolicy(t *testing.T) {
	suiteEach(t, map[string]mq.FullPolicy{
		"reject": mq.RejectWhenFull, "block": mq.BlockWhenFull, "drop": mq.DropOldestWhenFull,
	}, func(t *testing.T, r *rig, policy mq.FullPolicy) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree, WhenFull: policy})
		r.sendBulky("a", "b", "c")
		c := r.simple()
		c.ack(c.ready()[1:]...)
		r.sendBulky("d")
		require.ErrorIs(t, r.offer(mq.Message{Topic: topic, Body: make([]byte, roomForThree)}), mq.ErrTooLarge)
		require.Equal(t, []string{"a", "c", "d"}, bulkyNames(r.stored(topic)))
		require.Zero(t, r.topicCounts().Dropped)
	})
}

func TestBlockedSendGoesOnAsSoonAsThereIsRoom(t *testing.T) {
	suiteEach(t, map[string]func(*rig, simple){
		"ack":          func(_ *rig, c simple) { c.ack(c.next()) },
		"dead letter":  func(_ *rig, c simple) { c.giveUp(c.next()) },
		"purge":        func(r *rig, _ simple) { r.purged(topic) },
		"reset":        func(r *rig, _ simple) { r.resetTo(mq.Latest()) },
		"higher limit": func(r *rig, _ simple) { r.declareTopic(mq.TopicConfig{MaxBytes: 2 * roomForThree}) },
		"other policy": func(r *rig, _ simple) { r.declareTopic(mq.TopicConfig{WhenFull: mq.DropOldestWhenFull}) },
	}, func(t *testing.T, r *rig, makeRoom func(*rig, simple)) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree, WhenFull: mq.BlockWhenFull})
		c := r.simple()
		r.sendBulky("a", "b", "c")
		send := r.blockedSend(bulky("d"))
		pass(time.Hour)
		require.True(t, send.waiting())
		makeRoom(r, c)
		require.NoError(t, errorOf(send.result()))
		require.Contains(t, bulkyNames(c.drain()), "d")
	})
}

func TestBlockedSendEndsWithItsContextOrTheBroker(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree, WhenFull: mq.BlockWhenFull})
		r.sendBulky("a", "b", "c")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := r.NewProducer(nil).Send(ctx, bulky("x"))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)

		send := r.blockedSend(bulky("y"))
		require.NoError(t, r.Close())
		require.ErrorIs(t, errorOf(send.result()), mq.ErrClosed)
		r.open()
		require.Equal(t, []string{"a", "b", "c"}, bulkyNames(r.stored(topic)))
	})
}

func TestDropOldestDeletesUnconsumedMessagesAndCountsThem(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree, WhenFull: mq.DropOldestWhenFull})
		r.sendBulky("leased", "retrying", "unread")
		c := r.simple()
		leased := c.next()
		c.nack(c.next(), errBoom)
		r.sendBulky("d", "e", "f", "g")
		require.ErrorIs(t, c.Ack(t.Context(), leased), mq.ErrStaleReceipt)
		interrupt()
		require.EqualValues(t, 4, r.topicCounts().Dropped)
		require.Equal(t, mq.Backlog{Ready: 3}, r.backlog())
		pass(time.Hour)
		require.Equal(t, []string{"e", "f", "g"}, bulkyNames(r.simple().drain()))
	})
}

func TestNothingIsDroppedForABatchThatIsRefused(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree, WhenFull: mq.DropOldestWhenFull})
		require.NoError(t, errorOf(r.DeclareTopic(t.Context(), "refunds", &mq.TopicConfig{MaxBytes: 1500})))
		refund := bulky("refund")
		refund.Topic = "refunds"
		r.sendMessages(bulky("a"), bulky("b"), bulky("c"), refund)
		require.ErrorIs(t, errorOf(r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{bulky("x"), refund})), mq.ErrFull)
		require.Equal(t, []string{"a", "b", "c"}, bulkyNames(r.stored(topic)))
	})
}

func TestDelayedAndHalfMessagesTakeRoomAndAreNeverRefusedAgain(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree})
		r.sendMessages(bulky("plain"), dueInAMinute(bulky("delayed")))
		tx, err := r.offerHalf(bulky("half"))
		require.NoError(t, err)
		interrupt()
		require.ErrorIs(t, r.offer(bulky("x")), mq.ErrFull)
		require.ErrorIs(t, r.offer(dueInAMinute(bulky("x"))), mq.ErrFull)
		require.ErrorIs(t, errorOf(r.offerHalf(bulky("x"))), mq.ErrFull)

		r.declareTopic(mq.TopicConfig{MaxBytes: 1})
		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		pass(time.Minute)
		require.Equal(t, []string{"plain", "half", "delayed"}, bulkyNames(r.simple().drain()))
	})
}

func TestRecallAndRollbackMakeRoom(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: roomForThree, WhenFull: mq.BlockWhenFull})
		id := r.sendMessages(dueInAMinute(bulky("delayed")), bulky("a"))[0].ID
		tx, err := r.offerHalf(bulky("half"))
		require.NoError(t, err)
		send := r.blockedSend(bulky("b"))
		require.NoError(t, r.NewProducer(nil).Recall(t.Context(), topic, id))
		require.NoError(t, errorOf(send.result()))
		send = r.blockedSend(bulky("c"))
		require.NoError(t, tx.Rollback(t.Context()))
		require.NoError(t, errorOf(send.result()))
	})
}

func TestNoLimitOrPermRefusesADeadLetter(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		cfg := mq.TopicConfig{MaxBytes: 1, Perm: mq.ReadOnly, Type: mq.Transaction}
		require.NoError(t, errorOf(r.DeclareTopic(t.Context(), mq.DeadLetterTopic(group), &cfg)))
		r.sendBulky("a", "b")
		c := r.simple()
		c.giveUp(c.ready()...)
		require.Equal(t, []string{"a", "b"}, bulkyNames(r.deadLetters()))
	})
}

func TestMaxAgeDeletesOnTimeAndCountsWhatWasUnconsumed(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{MaxAge: time.Hour})
		r.send("consumed", "A:leased", "A:blocked")
		c := r.simple()
		c.ack(c.next())
		require.Len(t, c.receive(mq.ReceiveOptions{Invisible: century}), 1)
		r.sendMessages(dueInAMinute(msg("A:delayed")))
		pass(time.Minute)
		interrupt()
		pass(59*time.Minute - time.Millisecond)
		require.EqualValues(t, 4, r.topicCounts().Messages)

		p := r.simple().longPoll(mq.ReceiveOptions{Invisible: century})
		pass(time.Second)
		require.Equal(t, []string{"A:delayed#1"}, p.tries(), "its age counts from when it entered its queue")
		require.EqualValues(t, 2, r.topicCounts().Dropped)
		pass(time.Minute)
		interrupt()
		require.Zero(t, r.backlog())
		require.Zero(t, r.topicCounts().Bytes)
		require.EqualValues(t, 3, r.topicCounts().Dropped)
	})
}
