package suite_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func (r *rig) resendIsDuplicate(m mq.Message) bool { return r.sendMessages(m)[0].Duplicate }

func TestDedupKeyHoldsWhileItsMessageWaits(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{DedupWindow: time.Minute})
		m := mq.Message{Topic: topic, DedupKey: "k", Delay: 3 * time.Minute}
		r.sendMessages(m)
		pass(2 * time.Minute)
		interrupt()
		require.True(t, r.resendIsDuplicate(m), "delayed")
		pass(3 * time.Minute)
		require.True(t, r.resendIsDuplicate(m), "waiting for a group")
		c := r.simple()
		c.nack(c.next(), mq.RetryAfter(2*time.Minute, errBoom))
		pass(2 * time.Minute)
		require.True(t, r.resendIsDuplicate(m), "waiting for a retry")
		require.Len(t, c.drain(), 1)
		require.False(t, r.resendIsDuplicate(m))

		pass(3 * time.Minute)
		require.Len(t, c.drain(), 1)
		m.Delay = 0
		require.True(t, r.resendIsDuplicate(m), "the window starts when the message enters its queue")
	})
}

func TestDedupKeyIsFreedWhenItsMessageIsDeleted(t *testing.T) {
	suiteEach(t, map[string]func(*rig){
		"purged": func(r *rig) { r.purged(topic) },
		"purged as a dead letter": func(r *rig) {
			c := r.simple()
			c.giveUp(c.next())
			r.purged(mq.DeadLetterTopic(group))
		},
		"too old": func(r *rig) {
			r.declareTopic(mq.TopicConfig{MaxAge: time.Second})
			pass(2 * time.Second)
		},
		"dropped for room": func(r *rig) {
			r.declareTopic(mq.TopicConfig{MaxBytes: 1000, WhenFull: mq.DropOldestWhenFull})
			r.sendMessages(mq.Message{Topic: topic, Body: make([]byte, 600)})
		},
	}, func(t *testing.T, r *rig, remove func(*rig)) {
		m := mq.Message{Topic: topic, DedupKey: "k", Body: make([]byte, 600)}
		r.sendMessages(m)
		remove(r)
		require.False(t, r.resendIsDuplicate(m))
		require.True(t, r.resendIsDuplicate(m))
	})
}

func TestJobMayScheduleItsNextRunUnderItsOwnKey(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{DedupWindow: time.Minute})
		job := mq.Message{Topic: topic, DedupKey: "k", Delay: 2 * time.Minute}
		r.sendMessages(job)
		p := r.push(mq.PushOptions{}, func(ctx context.Context, d *mq.Delivery) error {
			d.SendOnAck(job)
			return errorOf(r.NewProducer(nil).Send(ctx, job))
		})
		pass(7 * time.Minute)
		require.Len(t, p.calls(), 3)
	})
}

func TestDedupKeyOfADeadLetterHoldsForARedriveAndForOtherGroups(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{DedupWindow: time.Minute})
		m, c := mq.Message{Topic: topic, DedupKey: "k"}, r.simple()
		r.sendMessages(m)
		c.giveUp(c.next())
		pass(2 * time.Minute)
		r.redriven()
		require.True(t, r.resendIsDuplicate(m))

		r.simpleIn("shipping", everything)
		c.giveUp(c.next())
		r.purged(mq.DeadLetterTopic(group))
		require.True(t, r.resendIsDuplicate(m))
	})
}
