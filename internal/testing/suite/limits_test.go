package suite_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestMessageLimits(t *testing.T) {
	type limit struct {
		edge int
		fill func(m *mq.Message, n int)
	}
	text := func(n int) string { return strings.Repeat("x", n) }
	suiteEach(t, map[string]limit{
		"body":          {4 << 20, func(m *mq.Message, n int) { m.Body = []byte(text(n)) }},
		"message group": {255, func(m *mq.Message, n int) { m.Group = mq.MessageGroup("é" + text(n-2)) }},
		"tag":           {30 << 10, func(m *mq.Message, n int) { m.Tag = text(n) }},
		"keys":          {30 << 10, func(m *mq.Message, n int) { m.Keys = strings.Split(text(n), "") }},
		"tag, keys and properties": {30 << 10, func(m *mq.Message, n int) {
			m.Tag = "t"
			m.Keys = []string{"k"}
			m.Properties = map[string]string{"p": text(n - 3)}
		}},
		"number of properties": {128, func(m *mq.Message, n int) {
			m.Properties = map[string]string{}
			for _, name := range series("p%d", n) {
				m.Properties[name] = "v"
			}
		}},
	}, func(t *testing.T, r *rig, l limit) {
		m := mq.Message{Topic: topic}
		l.fill(&m, l.edge+1)
		_, err := r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{msg("innocent"), m})
		require.ErrorIs(t, err, mq.ErrTooLarge)
		require.ErrorContains(t, err, fmt.Sprint("the limit is ", l.edge))
		require.Empty(t, r.topicNames())

		l.fill(&m, l.edge)
		r.sendMessages(m)
		c := r.simple()
		d := c.next()
		require.Equal(t, m, d.Message)

		c.nack(d, mq.DeadLetter(errBoom))
		m.Topic = mq.DeadLetterTopic(group)
		require.Equal(t, m, r.simpleIn("audit", mq.Subscription{Topic: m.Topic}).next().Message, "no limit refuses a dead letter")
	})
}

func TestMaxBodyBytes(t *testing.T) {
	suiteWith(t, mq.Options{MaxBodyBytes: 3}, func(t *testing.T, r *rig) {
		_, err := r.NewProducer(nil).Send(t.Context(), msg("four"))
		require.ErrorIs(t, err, mq.ErrTooLarge)
		require.ErrorContains(t, err, "MaxBodyBytes")
		r.send("two")

		r.opts.MaxBodyBytes = 1
		r.restart()
		require.Equal(t, []string{"two"}, bodies(r.stored(topic)), "a lower limit spares what is stored")
	})
}

func TestBatchLengthLimit(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		p, batch := r.NewProducer(nil), slices.Repeat([]mq.Message{{Topic: topic}}, 65_537)
		require.ErrorIs(t, errorOf(p.SendBatch(t.Context(), batch)), mq.ErrTooLarge)
		require.NoError(t, errorOf(p.SendBatch(t.Context(), batch[1:])))
		require.Equal(t, []mq.Queue{{NextOffset: 65_536}}, r.queues())
	})
}

// Each message takes a few bytes besides its body, so the bodies stay a little below the limit.
func TestBatchSizeLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, newMemorySite(t), mq.Options{})
		r.declareTopic(mq.TopicConfig{Queues: 1})
		batch := slices.Repeat([]mq.Message{{Topic: topic, Body: make([]byte, 4<<20)}}, 32)
		_, err := r.NewProducer(nil).SendBatch(t.Context(), append(batch, msg("x")))
		require.ErrorIs(t, err, mq.ErrTooLarge)

		batch[0].Body = batch[0].Body[1<<10:]
		r.sendMessages(batch...)
		require.Equal(t, []mq.Queue{{NextOffset: 32}}, r.queues())
	})
}

func TestMalformedTextIsRefused(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		bad := []mq.Message{
			{Tag: "a|b"},
			{Tag: "padded "},
			{Keys: []string{"fine", ""}},
			{Properties: map[string]string{"": "v"}},
			{Properties: map[string]string{"TAGS": "reserved"}},
			{Properties: map[string]string{"name": "\xff"}},
		}
		for _, text := range []string{" ", "a\nb", "\x00", "\x1b[2J", "\u0085", "\xff"} {
			bad = append(bad, mq.Message{Tag: text}, mq.Message{Group: mq.MessageGroup(text)},
				mq.Message{Keys: []string{text}}, mq.Message{Properties: map[string]string{text: "v"}})
		}
		for _, m := range bad {
			m.Topic = topic
			_, err := r.NewProducer(nil).Send(t.Context(), m)
			require.ErrorIs(t, err, mq.ErrInvalid, "%#v", m)
			require.NotRegexp(t, `[[:cntrl:]]`, err.Error())
		}
		require.Empty(t, r.topicNames())
	})
}
