package suite_test

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// everyState is what fillWithEveryState leaves under way.
type everyState struct {
	leased *mq.Delivery
	tx     mq.TxID
}

// fillWithEveryState writes to every table. It leaves "leased" in flight and "A:0" waiting for a retry, both
// for an hour, with "A:1" and "A:2" behind it; "later" due in two hours; "half" prepared; and the key "once" marked.
func (r *rig) fillWithEveryState() (s everyState) {
	r.t.Helper()
	ctx := r.t.Context()
	r.declareTopic(mq.TopicConfig{Queues: 2, Retention: time.Minute, Trace: true})
	c := r.simple()
	r.send("leased", "straggler", "trimmed")
	first := c.receive(mq.ReceiveOptions{Max: 3, Invisible: 70 * time.Minute})
	s.leased = first[0]
	for range 20 { // A lease gets a key once it has outlasted some commits.
		require.NoError(r.t, c.ChangeInvisible(ctx, s.leased, 70*time.Minute))
	}
	c.ack(first[2])
	pass(10 * time.Minute) // sets the unfinished ones aside
	c.ack(first[1])

	r.send("A:0", "A:1")
	r.send("A:2")
	c.nack(c.next(), mq.RetryAfter(time.Hour, errBoom))
	r.sendMessages(mq.Message{Topic: topic, Body: []byte("marked"), DedupKey: "once", Keys: []string{"k"}})
	c.ack(c.next())
	r.send("dead")
	c.nack(c.next(), mq.DeadLetter(errBoom))
	r.sendMessages(mq.Message{Topic: topic, Body: []byte("later"), Delay: 2 * time.Hour})

	p := r.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) {
		return mq.TxUnknown, nil
	}})
	defer p.Close()
	tx, err := p.Prepare(ctx, msg("half"))
	require.NoError(r.t, err)
	s.tx = tx.ID()
	return s
}

func TestVerifyCountsWhatIsStored(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.fillWithEveryState()
		found, err := r.Verify(t.Context())
		require.NoError(t, err)
		require.Greater(t, found.Bytes, found.Entries)
		found.Entries, found.Bytes = 0, 0
		switch r.site.(type) {
		case remoteSite, clusterSite:
			found.Marks-- // the sender's
		}
		require.Equal(t, mq.Verification{
			Topics: 2, ConsumerGroups: 1, Subscriptions: 1, PendingTxs: 1,
			Messages: 8, Delayed: 1, Half: 1, Unfinished: 4, Marks: 1,
		}, found)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, errorOf(r.Verify(ctx)), context.Canceled)
		require.NoError(t, r.Close())
		require.ErrorIs(t, errorOf(r.Verify(t.Context())), mq.ErrClosed)
	})
}

// damage changes a store, given the keys and values under some prefix.
type damage func(b *storage.Batch, under []storage.Op)

func garbled(b *storage.Batch, under []storage.Op)  { b.Set(under[0].Key, []byte{0xff}) }
func lastLost(b *storage.Batch, under []storage.Op) { b.Delete(under[len(under)-1].Key) }

func lost(i int) damage {
	return func(b *storage.Batch, under []storage.Op) { b.Delete(under[i].Key) }
}

func edited(old, replacement string) damage {
	return func(b *storage.Batch, under []storage.Op) {
		b.Set(under[0].Key, bytes.Replace(under[0].Value, []byte(old), []byte(replacement), 1))
	}
}

// raised adds to one byte of the last value.
func raised(at int, by byte) damage {
	return func(b *storage.Batch, under []storage.Op) {
		last := under[len(under)-1]
		value := slices.Clone(last.Value)
		value[at] += by
		b.Set(last.Key, value)
	}
}

// moved changes one byte of the first key, counted from its end.
func moved(fromEnd int) damage {
	return func(b *storage.Batch, under []storage.Op) {
		key := slices.Clone(under[0].Key)
		key[len(key)-fromEnd]++
		b.Delete(under[0].Key)
		b.Set(key, under[0].Value)
	}
}

func added(key keys.Key) damage {
	return func(b *storage.Batch, _ []storage.Op) { b.Set(key, make([]byte, 8)) }
}

func TestVerifyNamesTheDamage(t *testing.T) {
	const topicID, subscriptionID, deadLettersID, unusedID = 1, 3, 4, 99 // in the order of their making
	inTopic := func(table keys.Table) keys.Key { return keys.In(topicID, table) }
	inSubscription := func(table keys.Table) keys.Key { return keys.In(subscriptionID, table) }
	cases := []struct {
		under  keys.Key
		damage damage
		want   string
	}{
		{keys.Format, garbled, "format version is malformed"},
		{keys.Format, lost(0), "format version is missing"},
		{keys.Broker, garbled, "the broker's record: invalid character"},
		{keys.Broker, lost(0), "broker's record is missing"},
		{keys.Broker, edited(`"LastID":4`, `"LastID":3`), "ID 4 has not been handed out"},
		{keys.Topics, garbled, "definition of a topic"},
		{keys.Topics, edited(`"Queues":2`, `"Queues":0`), "Queues is 0"},
		{keys.Topics, moved(2), "lies under another"},
		{keys.Topics, lost(0), "transaction refers to a topic that does not exist"},
		{keys.Topics, lastLost, "data lies under ID 4"},
		{keys.Groups, garbled, "definition of a consumer group"},
		{keys.Groups, lost(0), "consumer group that does not exist"},
		{keys.Subscriptions, garbled, "definition of a subscription"},
		{keys.Subscriptions, edited(`"Topic":1`, `"Topic":9`), "refers to a topic"},
		{keys.Subscriptions, lost(0), "data lies under ID 3"},
		{keys.Marks, garbled, "mark is malformed"},
		{keys.Marks, added(keys.Marks.ID(unusedID).Text("k")), "marks lie under ID 99"},
		{keys.Format, added(keys.Key("Z")), "belongs to no table"},
		{keys.Format, added(inTopic('z')), `topic "orders": an entry belongs to no table`},
		{keys.Format, added(inTopic(keys.Holes).Uint(500)), "refers to message 500"},
		{keys.Format, added(inTopic(keys.Holes).ID(1)), "removed message is malformed"},

		{inTopic(keys.Bounds), garbled, "log's start is malformed"},
		{inTopic(keys.Bounds), raised(1, 2), "log's start disagrees"},
		{inTopic(keys.Chunks), garbled, "chunk of messages is malformed"},
		{inTopic(keys.Chunks), lost(2), "are missing"},
		{inTopic(keys.Chunks), raised(1, 1), "have a gap"},
		{inTopic(keys.Chunks), lastLost, "but the log ends at 7"},
		{keys.Format, added(inTopic(keys.Aside).Uint(1)), "set-aside message is malformed"},
		{inTopic(keys.Chunks), lost(0), "messages kept before the log's start: found"},
		{inTopic(keys.Late), garbled, "straggler is malformed"},
		{inTopic(keys.ByKey), garbled, "index entry is malformed"},
		{keys.In(deadLettersID, keys.ByID), moved(2), "refers to message 256"},
		{inTopic(keys.Trace), garbled, "trace event is malformed"},
		{inTopic(keys.Timers), garbled, "delayed message is malformed"},
		{inTopic(keys.Timers), lost(0), "delayed messages: found 0"},
		{inTopic(keys.TimerIDs), garbled, "index of delayed messages is malformed"},
		{inTopic(keys.TimerIDs), lost(0), "disagree with their index"},
		{inTopic(keys.TimerIDs), moved(1), "disagree with their index"},
		{inTopic(keys.TimerTotal), garbled, "total of delayed messages is malformed"},
		{inTopic(keys.TimerTotal), raised(1, 2), "bytes of delayed messages"},
		{inTopic(keys.Halves), garbled, "half message is malformed"},
		{inTopic(keys.Halves), lost(0), "half messages: found 0"},
		{keys.Transactions, added(keys.Bundles.Uint(1)), "bundle of transactions is malformed"},
		{keys.Transactions, garbled, "transaction is malformed"},
		{keys.Transactions, lost(0), "half messages: found 1"},
		{keys.Transactions, moved(1), "under other transactions"},

		{inSubscription(keys.Progress), garbled, `group "billing" to topic "orders": the progress record is malformed`},
		{inSubscription(keys.Progress), lost(0), "progress record is missing"},
		{inSubscription(keys.Progress), raised(0, 1), "cursor is at message 9"},
		{inSubscription(keys.Progress), raised(2, 2), "held messages: found 0"},
		{inSubscription(keys.Active), garbled, "state of a message is malformed"},
		{inSubscription(keys.Active), lost(0), "unfinished messages of queue"},
		{inSubscription(keys.Active), moved(3), "is unfinished, but the log ends"},
		{inSubscription(keys.Deferred), garbled, "state of a message is malformed"},
		{inSubscription(keys.Deferred), lost(0), "wait for a retry: found 0"},
		{inSubscription(keys.Due), garbled, "due time of a retry is malformed"},
		{inSubscription(keys.Due), moved(9), "disagree with their due times"},
		{inSubscription(keys.Parked), garbled, "parked messages is malformed"},
		{inSubscription(keys.Parked), lost(0), "parked messages: found"},
		{inSubscription(keys.Lanes), garbled, "message group is malformed"},
		{inSubscription(keys.Lanes), moved(1), "under other message groups"},
		{inSubscription(keys.Lanes), raised(0, 0xff), "blocked message groups"},
	}
	bubble(t, func(t *testing.T) {
		store := memstore.New()
		r := newRig(t, memorySite{store}, mq.Options{})
		r.fillWithEveryState()
		pass(time.Second) // The transaction gets its own keys.
		require.NoError(t, errorOf(r.Verify(t.Context())))
		for i, c := range cases {
			var under []storage.Op
			require.NoError(t, store.Scan(storage.Range{Start: c.under, End: c.under.End()}, func(key, value []byte) bool {
				under = append(under, storage.Op{Key: slices.Clone(key), Value: slices.Clone(value)})
				return true
			}))
			require.NotEmpty(t, under, "case %d", i)
			var harm, repair storage.Batch
			c.damage(&harm, under)
			for _, op := range harm.Ops() {
				repair.Delete(op.Key)
			}
			for _, op := range under {
				repair.Set(op.Key, op.Value)
			}
			require.NoError(t, store.Apply(&harm, storage.Synced))
			_, err := r.Verify(t.Context())
			require.NoError(t, store.Apply(&repair, storage.Synced))
			require.ErrorIs(t, err, mq.ErrCorrupt, "case %d", i)
			require.ErrorContains(t, err, c.want, "case %d", i)
			require.NotErrorIs(t, err, mq.ErrInvalid, "case %d", i)
		}
	})
}

// A dialled broker verifies on its own side, so it may meet a server of a later release.
func TestVerifyDoesNotCallANewerFormatCorrupt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := memstore.New()
		r := newRig(t, memorySite{store}, mq.Options{})
		var upgrade storage.Batch
		upgrade.Set(keys.Format, keys.Version(1000))
		require.NoError(t, store.Apply(&upgrade, storage.Synced))
		_, err := r.Verify(t.Context())
		require.NoError(t, r.Close())
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, "upgrade PocketMQ")
		require.NotErrorIs(t, err, mq.ErrCorrupt)
	})
}
