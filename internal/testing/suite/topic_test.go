package suite_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestTopicDefaults(t *testing.T) {
	suiteEach(t, map[string]func(*rig){
		"declared":   func(r *rig) { r.declareTopic(mq.TopicConfig{}) },
		"subscribed": func(r *rig) { r.simple() },
	}, func(t *testing.T, r *rig, create func(*rig)) {
		create(r)
		got, err := r.Topic(t.Context(), topic)
		require.NoError(t, err)
		got.Queues = r.queues()
		require.Equal(t, mq.Topic{
			Name:   topic,
			Config: withDefaults(mq.TopicConfig{Queues: 4, Retention: 72 * time.Hour}),
			Queues: []mq.Queue{{ID: 0}, {ID: 1}, {ID: 2}, {ID: 3}},
		}, got)
	})
}

func TestDeclareTopicAppliesNonZeroFields(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for _, step := range []struct {
			declared *mq.TopicConfig
			want     mq.TopicConfig
		}{
			{&mq.TopicConfig{Queues: 2}, mq.TopicConfig{Queues: 2, Retention: 72 * time.Hour}},
			{&mq.TopicConfig{Retention: time.Hour}, mq.TopicConfig{Queues: 2, Retention: time.Hour}},
			{nil, mq.TopicConfig{Queues: 2, Retention: time.Hour}},
			{&mq.TopicConfig{Queues: 1024}, mq.TopicConfig{Queues: 1024, Retention: time.Hour}},
		} {
			got, err := r.DeclareTopic(t.Context(), topic, step.declared)
			require.NoError(t, err)
			require.Equal(t, withDefaults(step.want), got.Config)
			require.Len(t, r.queues(), step.want.Queues)
		}
	})
}

func TestUpdateTopicTurnsZeroIntoTheDefault(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2, Retention: time.Hour})
		got, err := r.UpdateTopic(t.Context(), topic, func(c *mq.TopicConfig) {
			c.Queues++
			c.Retention = 0
		})
		require.NoError(t, err)
		require.Equal(t, withDefaults(mq.TopicConfig{Queues: 3, Retention: 72 * time.Hour}), got.Config)
	})
}

func TestUpdateTopicEditsAgainAfterAnotherChange(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		var seen []int
		got, err := r.UpdateTopic(t.Context(), topic, func(c *mq.TopicConfig) {
			seen = append(seen, c.Queues)
			if len(seen) == 1 {
				r.declareTopic(mq.TopicConfig{Queues: 5})
			}
			c.Queues *= 2
		})
		require.NoError(t, err)
		require.Equal(t, []int{2, 5}, seen)
		require.Equal(t, 10, got.Config.Queues)
	})
}

func TestBadTopicConfigChangesNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		for _, queues := range []int{-1, 1025} {
			for _, err := range []error{
				errorOf(r.DeclareTopic(t.Context(), "new", &mq.TopicConfig{Queues: queues})),
				errorOf(r.DeclareTopic(t.Context(), topic, &mq.TopicConfig{Queues: queues})),
				errorOf(r.UpdateTopic(t.Context(), topic, func(c *mq.TopicConfig) { c.Queues = queues })),
			} {
				require.ErrorIs(t, err, mq.ErrInvalid)
				require.ErrorContains(t, err, fmt.Sprint("Queues is ", queues))
			}
		}
		require.ErrorIs(t, errorOf(r.UpdateTopic(t.Context(), topic, nil)), mq.ErrInvalid)
		require.Equal(t, []string{topic}, r.topicNames())
		require.Len(t, r.queues(), 2)
	})
}

func TestTopicNames(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx, longest := t.Context(), strings.Repeat("n", 127)
		for _, name := range []string{"", longest + "n", "a b", "a,b", `a\b`, "a\x00", "a\n", "é", "\xff", "rmq_sys_a", "%RETRY%a", "%DLQ%"} {
			for _, err := range []error{
				errorOf(r.DeclareTopic(ctx, name, nil)),
				errorOf(r.Topic(ctx, name)),
				r.DeleteTopic(ctx, name),
				errorOf(r.NewProducer(nil).Send(ctx, mq.Message{Topic: name})),
				errorOf(r.NewSimpleConsumer(ctx, group, mq.Subscription{Topic: name}, nil)),
			} {
				require.ErrorIs(t, err, mq.ErrInvalid, "%q", name)
				require.NotRegexp(t, `[[:cntrl:]]`, err.Error())
			}
		}
		require.Empty(t, r.groupNames())

		for _, name := range []string{longest, "a", "A", "0_-%|"} {
			r.sendTo(name, "x")
		}
		require.Equal(t, []string{"0_-%|", "A", "a", longest}, r.topicNames())
	})
}

func TestMissingTopicIsNotFound(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for _, err := range []error{
			errorOf(r.Topic(t.Context(), topic)),
			errorOf(r.UpdateTopic(t.Context(), topic, func(*mq.TopicConfig) {})),
			r.DeleteTopic(t.Context(), topic),
		} {
			require.ErrorIs(t, err, mq.ErrNotFound)
			require.ErrorContains(t, err, topic)
		}
		require.Empty(t, r.topicNames())
	})
}

func TestRequireTopics(t *testing.T) {
	suiteWith(t, mq.Options{RequireTopics: true}, func(t *testing.T, r *rig) {
		selecting := r.NewProducer(&mq.ProducerOptions{SelectQueue: func(*mq.Message, int) int { return 0 }})
		for _, err := range []error{
			errorOf(r.NewProducer(nil).Send(t.Context(), msg("a"))),
			errorOf(selecting.Send(t.Context(), msg("a"))),
			errorOf(r.NewSimpleConsumer(t.Context(), group, everything, nil)),
			errorOf(r.NewPushConsumer(t.Context(), group, everything, nil)),
		} {
			require.ErrorIs(t, err, mq.ErrNotFound)
			require.ErrorContains(t, err, "RequireTopics")
		}
		require.Empty(t, r.topicNames())
		require.Empty(t, r.groupNames())

		r.declareTopic(mq.TopicConfig{})
		_, err := r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{msg("refused"), {Topic: "undeclared"}})
		require.ErrorIs(t, err, mq.ErrNotFound)
		r.send("b")
		c := r.simple()
		c.nack(c.next(), mq.DeadLetter(errBoom))
		require.Equal(t, []string{"b"}, bodies(r.deadLetters()), "a dead-letter topic needs no declaration")
	})
}

func TestDeletedTopicStartsClean(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("A:held", "retrying", "A:behind", "unread")
		r.sendTo("other", "kept")
		c := r.simple()
		held := c.next()
		c.nack(c.next(), errBoom)

		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		require.ErrorIs(t, errorOf(c.Receive(t.Context(), nil)), mq.ErrNotFound)
		interrupt()
		require.Equal(t, []string{"other"}, r.topicNames())
		require.Empty(t, r.groupSnapshot().Subscriptions)

		require.Zero(t, r.send("A:new")[0].Offset)
		require.Len(t, r.queues(), 4)
		c = r.simple()
		fresh := c.next()
		require.Equal(t, "A:new#1", try(fresh))
		require.ErrorIs(t, c.Ack(t.Context(), held), mq.ErrStaleReceipt)
		c.ack(fresh)
		pass(time.Hour)
		require.Empty(t, c.ready())
		require.Equal(t, []string{"kept"}, bodies(r.stored("other")))
	})
}

func TestResizeLosesNothingAndKeepsGroupsInOrder(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		var sent []string
		for step, queues := range []int{4, 9, 1, 16, 2} {
			r.declareTopic(mq.TopicConfig{Queues: queues})
			batch := append(series(fmt.Sprintf("g%%d:%d", step), 10), series(fmt.Sprintf("plain%%d-%d", step), 10)...)
			for _, result := range r.send(batch...) {
				require.Less(t, result.QueueID, queues)
			}
			sent = append(sent, batch...)
		}
		interrupt()

		c := r.simple()
		first := c.ready()
		require.Len(t, first, 50+10, "all plain messages and one of each group")
		c.ack(first...)
		got := bodies(append(first, c.drain()...))
		require.ElementsMatch(t, sent, got)
		for _, prefix := range series("g%d:", 10) {
			require.Equal(t, withPrefix(sent, prefix), withPrefix(got, prefix))
		}
	})
}

func TestRetiredQueueIsListedUntilDrained(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		r.send("a", "b")
		c := r.simple()
		r.declareTopic(mq.TopicConfig{Queues: 1})
		held := c.ready()
		require.Equal(t, []mq.Queue{{ID: 0, NextOffset: 1}, {ID: 1, NextOffset: 1}}, r.queues())
		c.ack(held...)
		require.Equal(t, []mq.Queue{{ID: 0, NextOffset: 1}}, r.queues())

		r.declareTopic(mq.TopicConfig{Queues: 2})
		r.send("c", "d")
		require.Equal(t, []mq.Queue{{ID: 0, NextOffset: 2}, {ID: 1, NextOffset: 2}}, r.queues())
	})
}

// withDefaults fills in the fields that these tests never set.
func withDefaults(c mq.TopicConfig) mq.TopicConfig {
	c.Type = mq.Mixed
	c.Shards = 1
	c.WhenFull = mq.RejectWhenFull
	c.Perm = mq.ReadWrite
	c.DedupWindow = 24 * time.Hour
	return c
}
