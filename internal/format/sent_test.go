package format

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
)

// The scenes of what producers and operators have stored.

var (
	everyField = mq.Message{
		Topic: "fields", Body: []byte("every field"), Tag: "paid", Keys: []string{"order-1", "customer-7"},
		Properties: map[string]string{"region": "eu", "größe": "42"}, Group: "customer-7", DedupKey: "once\xff",
	}
	largeBody = strings.Repeat("large enough for a blob file ", 100)
)

const loggedBody = "only in the write-ahead log"

var fields = scene{
	first: func(r *rig) {
		r.topic("fields", mq.TopicConfig{Queues: 1})
		r.subscribe("reading", from("fields"))
		r.send(mq.Message{Topic: "fields"}, largeBody)
		r.send(everyField, "every field")
	},
	second: func(r *rig) { r.send(mq.Message{Topic: "fields", Keys: []string{"order-1"}}, loggedBody) },
	reopened: func(r *rig) {
		got := must(r.FindByID(r.ctx, "fields", r.IDs["every field"]))(r)
		got.StoredAt = got.StoredAt.UTC()
		require.Equal(r, &mq.Record{Message: everyField, ID: r.IDs["every field"], Offset: 1, StoredAt: at(0)}, got)
		require.Equal(r, []string{"every field", loggedBody}, bodies(r, r.FindByKey(r.ctx, "fields", "order-1")))
		r.requireStatus("fields", loggedBody, mq.MessageStatus{ConsumerGroup: "reading", State: mq.StateReady})
	},
	drains: map[string][]string{"reading fields": {largeBody, "every field", loggedBody}},
}

// A message group stays in its queue.
var routing = scene{
	first: func(r *rig) {
		r.topic("routed", mq.TopicConfig{Queues: 2})
		r.send(mq.Message{Topic: "routed"}, "before the resize")
		r.topic("routed", mq.TopicConfig{Queues: 13})
		for i := range 6 {
			group := fmt.Sprint("group-", i)
			r.send(mq.Message{Topic: "routed", Group: mq.MessageGroup(group)}, group)
		}
	},
	reopened: func(r *rig) {
		for i := range 6 {
			group := fmt.Sprint("group-", i)
			want := r.Queues[group]
			require.Equal(r, want, must(r.FindByID(r.ctx, "routed", r.IDs[group]))(r).QueueID)
			require.Equal(r, want, r.send(mq.Message{Topic: "routed", Group: mq.MessageGroup(group)}, group).QueueID)
		}
	},
}

var rocketClient = record.Client{ID: "01C0A8000100002A9F00000000000000AB", BornAt: 946684799000, Host: "producer-1", Flag: -7}

// sendForeign sends as the gateway does for a RocketMQ client, and as the network API does for a remote one.
func sendForeign(r *rig) backend.Sent {
	sent := make([]backend.Sent, 1)
	require.NoError(r, r.backend().Send(r.ctx, []backend.Outgoing{{
		Topic: "foreign", Head: record.Head("", "", nil, nil, "").WithClient(rocketClient), Body: []byte("foreign"), Queue: 2,
		Origin: &backend.Origin{Sender: backend.Sender{Client: [16]byte{1, 2, 3}, Slot: 4}, Seq: 5},
	}}, sent))
	return sent[0]
}

var foreign = scene{
	second: func(r *rig) {
		r.subscribe("reading", from("foreign"))
		r.IDs["foreign"] = mq.MessageID(sendForeign(r).ID.String())
	},
	reopened: func(r *rig) {
		require.Equal(r, "foreign", string(must(r.FindByID(r.ctx, "foreign", mq.MessageID(rocketClient.ID)))(r).Body))
		again := sendForeign(r)
		require.Equal(r, string(r.IDs["foreign"]), again.ID.String())
		require.Equal(r, backend.Sent{ID: again.ID, Queue: 2}, again)
		require.Equal(r, rocketClient, must(r.backend().FindByID(r.ctx, "foreign", again.ID))(r).Payload.Client())
	},
	drains: map[string][]string{"reading foreign": {"foreign"}},
}

// Between them, these have every value of each enumeration.
var (
	topicConfigs = map[string]mq.TopicConfig{
		"mixed":       {Type: mq.Mixed, Queues: 1, Retention: time.Hour, MaxAge: 90 * time.Hour, MaxBytes: 150, WhenFull: mq.DropOldestWhenFull, Perm: mq.ReadWrite, DedupWindow: time.Minute},
		"normal":      {Type: mq.Normal, Queues: 1024, Retention: -1, WhenFull: mq.BlockWhenFull, Perm: mq.ReadOnly, DedupWindow: -1},
		"fifo":        {Type: mq.FIFO, Queues: 3, Retention: time.Second, WhenFull: mq.RejectWhenFull, Perm: mq.WriteOnly, DedupWindow: time.Hour, Trace: true},
		"delay":       {Type: mq.Delay, Queues: 4, Retention: time.Hour, WhenFull: mq.RejectWhenFull, Perm: mq.ReadWrite, DedupWindow: time.Hour},
		"transaction": {Type: mq.Transaction, Queues: 5, Retention: time.Hour, WhenFull: mq.RejectWhenFull, Perm: mq.ReadWrite, DedupWindow: time.Hour},
	}
	groupConfigs = map[string]mq.ConsumerGroupConfig{
		"by-group": {MaxAttempts: 2, Backoff: []time.Duration{time.Second, time.Hour}, Order: mq.OrderByGroup, OnExhausted: mq.HoldGroup, DedupWindow: time.Hour},
		"by-queue": {MaxAttempts: 3, Backoff: []time.Duration{long}, Order: mq.OrderByQueue, OnExhausted: mq.ContinueGroup},
		"no-order": {MaxAttempts: 4, Backoff: []time.Duration{time.Minute}, Order: mq.OrderNone, OnExhausted: mq.ContinueGroup},
	}
)

var configuration = scene{
	first: func(r *rig) {
		for _, name := range []string{"mixed", "normal", "fifo", "delay", "transaction"} {
			r.topic(name, topicConfigs[name])
		}
		for _, name := range []string{"by-group", "by-queue", "no-order"} {
			r.group(name, groupConfigs[name])
		}
		r.subscribe("no-order", from("mixed"))
		r.send(mq.Message{Topic: "mixed"}, strings.Repeat("a", 100), strings.Repeat("b", 100))
		r.send(mq.Message{Topic: "deleted"}, "deleted with its topic")
	},
	second: func(r *rig) { require.NoError(r, r.DeleteTopic(r.ctx, "deleted")) },
	reopened: func(r *rig) {
		for name, want := range topicConfigs {
			require.Equal(r, want, must(r.Topic(r.ctx, name))(r).Config)
		}
		for name, want := range groupConfigs {
			require.Equal(r, want, must(r.ConsumerGroup(r.ctx, name))(r).Config)
		}
		require.Contains(r, must(r.Stats(r.ctx))(r).Topics, mq.TopicStats{Name: "mixed", Messages: 1, Bytes: 102, Stored: 2, StoredBytes: 204, Dropped: 1})
		_, err := r.Topic(r.ctx, "deleted")
		require.ErrorIs(r, err, mq.ErrNotFound)
	},
	drains: map[string][]string{"no-order mixed": {strings.Repeat("b", 100)}},
}

var subscriptions = map[string]mq.Subscription{
	"by-tag":      {Topic: "filtered", Filter: mq.Tags("red || blue"), Start: mq.Earliest()},
	"by-sql":      {Topic: "filtered", Filter: mq.SQL("size > 1 AND TAGS <> 'blue'"), Start: mq.AtTime(at(-time.Hour))},
	"from-offset": {Topic: "filtered", Start: mq.AtOffset(1, 1)},
	"from-latest": {Topic: "filtered", Start: mq.Latest()},
}

var filters = scene{
	first: func(r *rig) {
		r.topic("filtered", mq.TopicConfig{Queues: 2})
		for i, tag := range []string{"red", "green", "blue", "grey"} {
			r.send(mq.Message{Topic: "filtered", Tag: tag, Properties: map[string]string{"size": fmt.Sprint(i + 1)}}, tag)
		}
		for _, group := range []string{"by-tag", "by-sql", "from-offset", "from-latest"} {
			r.subscribe(group, subscriptions[group])
		}
		r.send(mq.Message{Topic: "filtered"}, "plain")
	},
	reopened: func(r *rig) {
		for group, want := range subscriptions {
			got := must(r.ConsumerGroup(r.ctx, group))(r).Subscriptions
			require.Len(r, got, 1)
			require.Equal(r, fmt.Sprint(want), fmt.Sprint(got[0]))
			require.Equal(r, want.Filter.IsSQL(), got[0].Filter.IsSQL())
		}
	},
	drains: map[string][]string{
		"by-tag filtered": {"red", "blue"}, "by-sql filtered": {"green", "grey"},
		"from-offset filtered": {"red", "blue", "grey", "plain"}, "from-latest filtered": {"plain"},
	},
}

var delayed = scene{
	first: func(r *rig) {
		r.subscribe("reading", from("delayed"))
		r.send(mq.Message{Topic: "delayed", Delay: long}, "due later", "recalled", "recalled later")
		r.send(mq.Message{Topic: "delayed", DeliverAt: at(reopened - time.Minute)}, "due while stopped")
		r.send(mq.Message{Topic: "delayed", Delay: time.Minute}, "released")
	},
	second: func(r *rig) { require.NoError(r, r.NewProducer(nil).Recall(r.ctx, "delayed", r.IDs["recalled"])) },
	reopened: func(r *rig) {
		require.Equal(r, []string{"due later", "recalled later"}, bodies(r, r.Browse(r.ctx, "delayed", &mq.BrowseOptions{Delayed: true})))
		require.Equal(r, at(long), must(r.FindByID(r.ctx, "delayed", r.IDs["due later"]))(r).DeliverAt.UTC())
		require.Equal(r, at(time.Minute), must(r.FindByID(r.ctx, "delayed", r.IDs["released"]))(r).StoredAt.UTC())
		for _, body := range []string{"recalled", "recalled later"} {
			require.NoError(r, r.NewProducer(nil).Recall(r.ctx, "delayed", r.IDs[body]))
		}
	},
	drains: map[string][]string{"reading delayed": {"released", "due while stopped", "due later"}},
}

func answer(state mq.TxState) mq.TxChecker {
	return func(context.Context, mq.PendingTx) (mq.TxState, error) { return state, nil }
}

// shop returns a producer for transactions, whose checker gives one answer.
func (r *rig) shop(state mq.TxState) *mq.Producer {
	return r.NewProducer(&mq.ProducerOptions{TxGroup: "shop", FirstCheck: long, Checker: answer(state)})
}

func (r *rig) prepare(p *mq.Producer, ms ...mq.Message) *mq.Tx {
	tx := must(p.Prepare(r.ctx, ms...))(r)
	r.Txs[string(ms[0].Body)] = tx.ID()
	for i, id := range tx.MessageIDs() {
		r.IDs[string(ms[i].Body)] = id
	}
	return tx
}

func halfMessage(body string) mq.Message { return mq.Message{Topic: "halves", Body: []byte(body)} }

var half = scene{
	first: func(r *rig) {
		r.subscribe("reading", from("halves"))
		r.subscribe("reading", from("other-halves"))
		p := r.shop(mq.TxUnknown)
		r.prepare(p, halfMessage("pending"), mq.Message{Topic: "other-halves", Body: []byte("pending and delayed"), Delay: long})
		require.NoError(r, r.prepare(p, halfMessage("committed")).Commit(r.ctx))
		require.NoError(r, r.prepare(p, halfMessage("rolled back")).Rollback(r.ctx))
		r.prepare(r.NewProducer(&mq.ProducerOptions{TxGroup: "undecided", MaxChecks: 2, Checker: answer(mq.TxUnknown)}), halfMessage("parked"))
	},
	reopened: func(r *rig) {
		txs := collect(r, r.PendingTxs(r.ctx))
		var ids []mq.MessageID
		for i := range txs {
			for _, m := range txs[i].Messages {
				ids = append(ids, m.ID)
			}
			txs[i].Messages, txs[i].PreparedAt = nil, txs[i].PreparedAt.UTC()
		}
		require.Equal(r, []mq.PendingTx{
			{ID: r.Txs["pending"], TxGroup: "shop", PreparedAt: at(0)},
			{ID: r.Txs["parked"], TxGroup: "undecided", PreparedAt: at(0), Checks: 2, Parked: true},
		}, txs)
		require.Equal(r, []mq.MessageID{r.IDs["pending"], r.IDs["pending and delayed"], r.IDs["parked"]}, ids)
		require.NoError(r, r.ResolveTx(r.ctx, r.Txs["committed"], mq.TxCommit))
		require.ErrorIs(r, r.ResolveTx(r.ctx, r.Txs["rolled back"], mq.TxCommit), mq.ErrConflict)
		require.NoError(r, r.ResolveTx(r.ctx, r.Txs["parked"], mq.TxCommit))
		r.shop(mq.TxCommit)
	},
	drains: map[string][]string{"reading halves": {"committed", "parked", "pending"}, "reading other-halves": {"pending and delayed"}},
	drained: func(r *rig) {
		require.Equal(r, at(long), must(r.FindByID(r.ctx, "halves", r.IDs["pending"]))(r).StoredAt.UTC(), "its first check")
	},
}

var sentOnce = mq.Message{Topic: "once", DedupKey: "order-1"}

var sendMarks = scene{
	first: func(r *rig) {
		r.topic("once", mq.TopicConfig{Queues: 2, DedupWindow: long})
		r.subscribe("reading", from("once"))
		r.send(mq.Message{Topic: "once"}, "first", "second", "third")
		r.send(sentOnce, "original")
	},
	reopened: func(r *rig) {
		require.Equal(r, mq.SendResult{ID: r.IDs["original"], QueueID: 1, Offset: 1, Duplicate: true}, r.send(sentOnce, "repeat"))
	},
	drains: map[string][]string{"reading once": {"first", "second", "third", "original"}},
	drained: func(r *rig) {
		require.False(r, r.send(sentOnce, "after the window").Duplicate)
		r.handle("reading", "once", "after the window", ack)
	},
}
