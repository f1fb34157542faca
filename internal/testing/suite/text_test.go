package suite_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestNamesMayHaveDotsColonsAndSlashes(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		names := []string{"events.OrderPlaced", "shop:orders", "a", "a/b", "/", ".", "..", "../a"}
		for _, name := range names {
			r.sendTo(name, name)
			c := r.simpleIn(name, mq.Subscription{Topic: name})
			c.nack(c.next(), mq.DeadLetter(errors.New("no")))
		}
		interrupt()
		for _, name := range names {
			require.Equal(t, name, must(r.FindByID(t.Context(), mq.DeadLetterTopic(name), r.stored(name)[0].ID)).Dead.Topic)
			require.Equal(t, 1, must(r.Redrive(t.Context(), name, nil)))
			require.Equal(t, []string{name}, bodies(r.simpleIn(name, mq.Subscription{Topic: name}).drain()))
		}
	})
}

func TestAPropertyValueIsAnyText(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		properties := map[string]string{"stack": "one\r\n\ttwo\n", "odd": "\x00\x01\x02\x1b[2J\u0085"}
		r.sendMessages(mq.Message{Topic: topic, Properties: properties})
		interrupt()
		c := r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.SQL("stack CONTAINS 'two'")})
		require.Equal(t, properties, c.next().Properties)

		_, err := r.NewProducer(nil).Send(t.Context(), mq.Message{Topic: topic, Properties: map[string]string{"raw": "\xff"}})
		require.ErrorIs(t, err, mq.ErrInvalid)
	})
}

func TestTagListsInOtherSpellings(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendTagged("paid", "shipped", "lost", "paid,lost", "paid lost", "[lost]")
		both := []string{"paid", "shipped"}
		for expr, want := range map[string][]string{
			"paid,shipped": both, " paid , shipped, ": both, "paid OR shipped": both, "paid or shipped": both,
			"paid;shipped": both, `["paid", "shipped"]`: both, "'paid' || 'shipped'": both,
			"paid,lost": {"paid", "lost", "paid,lost"},
			"paid lost": {"paid lost"},
			"[lost]":    {"[lost]"},
		} {
			require.Equal(t, want, bodies(r.simpleIn(group, tagged(expr)).drain()), expr)
			require.Equal(t, mq.Tags(expr), mq.Tags(r.groupSnapshot().Subscriptions[0].Filter.String()), expr)
			require.NoError(t, r.DeleteConsumerGroup(t.Context(), group))
		}
	})
}
