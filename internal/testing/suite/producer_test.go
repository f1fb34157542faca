package suite_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func queuesOf(results []mq.SendResult) []int {
	return each(results, func(s mq.SendResult) int { return s.QueueID })
}

// fullMessage returns a message that has every field set.
func fullMessage() mq.Message {
	return mq.Message{
		Topic: topic, Body: []byte("\x00\xff binary\n"), Tag: "paid", Group: "顧客 7",
		Keys:       []string{"order 17", "b", "a", "a"},
		Properties: map[string]string{"region": "Zürich", "empty": "", "a=b": "c,d"},
	}
}

func TestRoundRobinFillsQueuesWithoutGaps(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 3})
		for i, sent := range slices.Concat(r.send("a"), r.send("b", "c", "d", "e"), r.send("f"), r.send("g")) {
			require.Equal(t, mq.SendResult{ID: sent.ID, QueueID: i % 3, Offset: int64(i / 3)}, sent)
		}
		require.Equal(t, []mq.Queue{{ID: 0, NextOffset: 3}, {ID: 1, NextOffset: 2}, {ID: 2, NextOffset: 2}}, r.queues())
	})
}

// The expected queues come from a separate implementation of SipHash-1-3, and hold for every release.
func TestMessageGroupsKeepTheirQueues(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for queues, want := range map[int][]int{
			4:    {2, 2, 1, 3, 0},
			7:    {5, 6, 2, 1, 4},
			1024: {834, 190, 353, 311, 260},
		} {
			r.declareTopic(mq.TopicConfig{Queues: queues})
			require.Equal(t, want, queuesOf(r.send("A:", "B:", "order-17:", "customer-123456789:", "Zürich:")))
		}
	})
}

func TestSelectQueueRoutesMessagesWithoutAGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 7})
		var asked []string
		p := r.NewProducer(&mq.ProducerOptions{SelectQueue: func(m *mq.Message, queues int) int {
			asked = append(asked, fmt.Sprintf("%s of %d", m.Body, queues))
			return queues - 1
		}})
		sent, err := p.SendBatch(t.Context(), []mq.Message{msg("a"), msg("A:1"), {Topic: "new", Body: []byte("b")}, msg("c")})
		require.NoError(t, err)
		require.Equal(t, []string{"a of 7", "b of 4", "c of 7"}, asked)
		require.Equal(t, []int{6, r.send("A:2")[0].QueueID, 3, 6}, queuesOf(sent))
	})
}

func TestSelectQueueOutOfRangeStoresNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		for _, queue := range []int{-1, 4} {
			p := r.NewProducer(&mq.ProducerOptions{SelectQueue: func(*mq.Message, int) int { return queue }})
			_, err := p.SendBatch(t.Context(), []mq.Message{msg("A:1"), msg("b")})
			require.ErrorIs(t, err, mq.ErrInvalid)
			require.ErrorContains(t, err, "SelectQueue")
		}
		require.Empty(t, r.topicNames())
	})
}

func TestBatchAcrossTopicsIsAtomic(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		batch := []mq.Message{msg("a"), {Topic: "refunds", Body: []byte("b")}, {Topic: "bad name", Body: []byte("c")}}
		sent, err := r.NewProducer(nil).SendBatch(t.Context(), batch)
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, "message 2")
		require.Empty(t, sent)
		require.Equal(t, []string{topic}, r.topicNames())
		require.Empty(t, c.ready())

		require.NoError(t, c.Subscribe(t.Context(), mq.Subscription{Topic: "refunds"}))
		poll := c.longPoll(mq.ReceiveOptions{Max: 10})
		batch[2].Topic = topic
		require.Zero(t, r.sendMessages(batch...)[0].Offset)
		got := poll.tries()
		if r.shards() > 1 { // One shard's messages may be seen before another's.
			got = append(got, tries(c.ready())...)
		}
		require.ElementsMatch(t, []string{"a#1", "b#1", "c#1"}, got)
	})
}

func TestEmptyBatchSucceeds(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		sent, err := r.NewProducer(nil).SendBatch(t.Context(), nil)
		require.NoError(t, err)
		require.Empty(t, sent)
	})
}

func TestSendOnAnEndedContextStoresNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := r.NewProducer(nil).Send(ctx, msg("a"))
		require.ErrorIs(t, err, context.Canceled)
		require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.Empty(t, r.topicNames())
	})
}

func TestMessagesArriveAsSent(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		messages := []mq.Message{fullMessage(), {Topic: topic}, {Topic: topic, Tag: "no body"}, msg("only a body")}
		sentAt := time.Now()
		sent := r.sendMessages(messages...)
		check := func() {
			pass(time.Minute)
			ds := r.stored(topic)
			require.Len(t, ds, len(messages))
			for i, d := range ds {
				require.WithinDuration(t, sentAt, d.StoredAt, 0)
				require.Equal(t, mq.Record{
					Message: messages[i], ID: sent[i].ID, QueueID: sent[i].QueueID, Offset: sent[i].Offset, StoredAt: d.StoredAt,
				}, d.Record)
			}
		}
		check()
		interrupt()
		check()
	})
}

func TestMessagesShareNoMemoryWithCallers(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		scribble := func(m mq.Message) {
			clear(m.Body[:cap(m.Body)])
			clear(m.Keys)
			clear(m.Properties)
		}
		c, m := r.simple(), fullMessage()
		require.NoError(t, errorOf(r.NewProducer(nil).Send(t.Context(), m)))
		require.Equal(t, fullMessage(), m)
		scribble(m)
		r.send("neighbour")

		ds := c.ready()
		require.Equal(t, fullMessage(), ds[0].Message)
		scribble(ds[0].Message)
		require.Equal(t, "neighbour", string(ds[1].Body))
		require.Equal(t, fullMessage(), r.simpleIn("shipping", everything).next().Message)
		c.nack(ds[0], mq.RetryAfter(0, errBoom))
		require.Equal(t, fullMessage(), c.next().Message)
	})
}

func TestIDsAreNeverReused(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		seen := map[mq.MessageID]bool{}
		deleteTopic := func() { require.NoError(t, r.DeleteTopic(t.Context(), topic)) }
		for _, upheaval := range []func(){func() {}, deleteTopic, interrupt, func() { deleteTopic(); interrupt() }} {
			upheaval()
			for _, sent := range r.sendMessages(msg("a"), msg("a"), mq.Message{Topic: "refunds"}) {
				require.NotContains(t, seen, sent.ID)
				seen[sent.ID] = true
			}
		}
	})
}

func TestConcurrentSendersGetTheirOwnResults(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		const senders, sends = 16, 25
		p := r.NewProducer(nil)
		var results [senders][sends]mq.SendResult
		var errs [senders][sends]error
		var wg sync.WaitGroup
		for sender := range senders {
			wg.Go(func() {
				for i := range sends {
					results[sender][i], errs[sender][i] = p.Send(t.Context(), msg(fmt.Sprintf("%d:%d", sender, i)))
				}
			})
		}
		wg.Wait()

		ds := r.stored(topic)
		require.Len(t, ds, senders*sends)
		var next [senders]int
		offsets := map[int][]int64{}
		for _, d := range ds {
			var sender, i int
			require.NoError(t, errorOf(fmt.Sscanf(string(d.Body), "%d:%d", &sender, &i)))
			require.NoError(t, errs[sender][i])
			require.Equal(t, mq.SendResult{ID: d.ID, QueueID: d.QueueID, Offset: d.Offset}, results[sender][i])
			require.Equal(t, next[sender], i, "a sender's messages keep their order")
			next[sender]++
			offsets[d.QueueID] = append(offsets[d.QueueID], d.Offset)
		}
		for _, queue := range offsets {
			for want, offset := range slices.Sorted(slices.Values(queue)) {
				require.EqualValues(t, want, offset)
			}
		}
	})
}
