package suite_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/format/record"
)

// What the gateway needs has no public call, so these tests make the backend's, and watch through the public API.

func (r *rig) backend() backend.Backend {
	return bridge.Get[mq.Broker, mq.Options]().PartsOf(r.Broker).Backend
}

const clientID = "01AA5500C0FFEE00420B1C2D3E00000007"

func fromClient(id, body string) backend.Outgoing {
	head := record.Header{}.Encode().WithClient(record.Client{ID: id, BornAt: 7, Host: "shop", Flag: -3})
	return backend.Outgoing{Topic: "legacy", Head: head, Body: []byte(body)}
}

func (r *rig) sendAsClient(ms ...backend.Outgoing) {
	r.t.Helper()
	require.NoError(r.t, r.backend().Send(r.t.Context(), ms, make([]backend.Sent, len(ms))))
}

type reader struct {
	*rig
	id backend.ConsumerID
}

func (r *rig) reader(name string, filter backend.Filter) reader {
	r.t.Helper()
	spec := backend.ConsumerSpec{Group: "old", Name: name, Kind: backend.QueueConsumer, Foreign: true}
	id, err := r.backend().OpenConsumer(r.t.Context(), spec, backend.Subscription{Topic: "%RETRY%old"})
	require.NoError(r.t, err)
	require.NoError(r.t, r.backend().Subscribe(r.t.Context(), id, backend.Subscription{Topic: "legacy", Filter: filter}))
	return reader{r, id}
}

// at returns a place in the queue that has the messages of "legacy".
func (c reader) at(topic string, offset int64) backend.QueueOffset {
	if topic == "legacy" {
		return backend.QueueOffset{Offset: offset}
	}
	return backend.QueueOffset{Queue: c.shardOf("legacy"), Offset: offset}
}

func (c reader) read(topic string, offset int64, wait time.Duration) (bodies []string, s backend.ReadResult) {
	c.t.Helper()
	s, err := c.backend().Read(c.t.Context(), c.id, backend.ReadRequest{Topic: topic, QueueOffset: c.at(topic, offset), Max: 10, MaxBytes: 1 << 20, Wait: wait})
	require.NoError(c.t, err)
	for _, r := range s.Records {
		bodies = append(bodies, string(r.Payload.Body()))
	}
	return bodies, s
}

func (c reader) commit(offset int64, rewind bool) (ready int64) {
	c.t.Helper()
	require.NoError(c.t, c.backend().SetOffset(c.t.Context(), c.id, "legacy", backend.QueueOffset{Offset: offset}, rewind))
	b, err := c.Backlog(c.t.Context(), "old", "legacy")
	require.NoError(c.t, err)
	return b.Ready
}

func TestClientsIDIsKept(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		ctx, twice := t.Context(), fromClient(strings.Repeat("AB", 16), "twice")
		twice.Delay = time.Hour
		r.sendAsClient(fromClient(clientID, "a"), twice, twice, fromClient("order-7", "b"))
		interrupt()

		found, err := r.FindByID(ctx, "legacy", mq.MessageID(strings.ToLower(clientID)))
		require.NoError(t, err)
		require.EqualValues(t, clientID, found.ID)
		stored, err := r.backend().FindByID(ctx, "legacy", record.IDFor("order-7"))
		require.NoError(t, err)
		require.Equal(t, record.Client{ID: "order-7", BornAt: 7, Host: "shop", Flag: -3}, stored.Payload.Client())
		require.NoError(t, r.NewProducer(nil).Recall(ctx, "legacy", mq.MessageID(strings.Repeat("AB", 16))))
		pass(2 * time.Hour)

		c, err := r.NewSimpleConsumer(ctx, "new", mq.Subscription{Topic: "legacy"}, nil)
		require.NoError(t, err)
		ds, err := c.Receive(ctx, &mq.ReceiveOptions{Max: 10})
		require.NoError(t, err)
		require.Len(t, ds, 2, "a recall takes both copies")
		require.EqualValues(t, clientID, ds[0].ID)
		require.NoError(t, errorOf(r.FindByID(ctx, "legacy", ds[1].ID)), "an ID that is not hexadecimal has a stand-in")
	})
}

func TestClientsTransactionGoesByItsMessagesID(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		prepare := func(body string) error {
			spec := backend.TxSpec{Group: "shop", CheckInterval: time.Second, MaxChecks: 1}
			return errorOf(r.backend().Prepare(t.Context(), spec, []backend.Outgoing{fromClient(clientID, body)}))
		}
		require.NoError(t, prepare("a"))
		require.NoError(t, prepare("a"))
		require.ErrorIs(t, prepare("b"), mq.ErrConflict)
		interrupt()
		require.NoError(t, r.ResolveTx(t.Context(), clientID, mq.TxCommit))
		bodies, _ := r.reader("one", backend.Filter{}).read("legacy", 0, 0)
		require.Equal(t, []string{"a"}, bodies)
	})
}

func TestReaderReadsOneQueueAndCommits(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.reader("one", backend.Filter{Expr: "paid"})
		g, err := r.ConsumerGroup(t.Context(), "old")
		require.NoError(t, err)
		require.Equal(t, mq.OrderNone, g.Config.Order)
		send := func(queue int, tag string, bodies ...string) {
			var ms []backend.Outgoing
			for _, body := range bodies {
				ms = append(ms, backend.Outgoing{Topic: "legacy", Head: record.Header{Tag: tag}.Encode(), Body: []byte(body), Queue: queue})
			}
			r.sendAsClient(ms...)
		}
		send(0, "paid", "a", "b")
		send(0, "other", "x")
		bodies, s := c.read("legacy", 1, time.Minute)
		require.Equal(t, []string{"b"}, bodies)
		require.EqualValues(t, 3, s.Next)

		time.AfterFunc(time.Second, func() {
			send(1, "other", make([]string, 5000)...)
			send(0, "paid", "c")
		})
		bodies, _ = c.read("legacy", 3, time.Minute)
		require.Equal(t, []string{"c"}, bodies)

		require.EqualValues(t, 1, c.commit(3, false))
		require.EqualValues(t, 1, c.commit(1, false))
		require.EqualValues(t, 2, c.commit(1, true))

		require.NoError(t, r.ResetOffset(t.Context(), "old", "legacy", mq.Earliest()))
		require.EqualValues(t, 3, c.commit(4, true), "a commit does not undo a reset")
		_, s = c.read("legacy", 4, time.Minute)
		require.Equal(t, backend.ReadResult{Moved: true, End: 4}, s)
		bodies, _ = c.read("legacy", 0, 0)
		require.Equal(t, []string{"a", "b"}, bodies, "a read passes over only so many")
		require.Zero(t, c.commit(4, false))
		require.ErrorIs(t, errorOf(r.NewPullConsumer(t.Context(), "old", mq.Subscription{Topic: "legacy", Filter: mq.Tags("paid")}, nil)), mq.ErrConflict)
	})
}

func TestMessageSentBackClimbsTheLadderAndIsRedriven(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		_, err := r.DeclareConsumerGroup(ctx, "old", &mq.ConsumerGroupConfig{MaxAttempts: 3})
		require.NoError(t, err)
		_, err = r.DeclareTopic(ctx, "legacy", &mq.TopicConfig{Queues: 1})
		require.NoError(t, err)
		c := r.reader("one", backend.Filter{})
		r.sendAsClient(fromClient(clientID, "a"))
		fail := func(topic string, offset int64) mq.MessageStatus {
			require.NoError(t, r.backend().SendBack(ctx, c.id, backend.SendBack{Topic: topic, QueueOffset: c.at(topic, offset), Reason: "no"}))
			c.commit(1, false)
			statuses, err := r.Status(ctx, "legacy", clientID)
			require.NoError(t, err)
			return statuses[0]
		}
		topic, offset := "legacy", int64(0)
		for i, backoff := range []time.Duration{10 * time.Second, 30 * time.Second} {
			began := time.Now()
			require.Equal(t, mq.StateRetrying, fail(topic, offset).State)
			topic = "%RETRY%old"
			offset = int64(i)
			_, s := c.read(topic, offset, time.Hour)
			require.Equal(t, backoff, time.Since(began))
			require.Equal(t, i+1, s.Records[0].Payload.DeadLetter().Attempts)
		}
		require.Equal(t, mq.StateDeadLettered, fail(topic, offset).State)
		letter, err := r.FindByID(ctx, "%DLQ%old", clientID)
		require.NoError(t, err)
		require.Equal(t, &mq.DeadLetterInfo{Topic: "legacy", ConsumerGroup: "old", Reason: "no", Attempts: 3}, letter.Dead)

		require.NoError(t, errorOf(r.Redrive(ctx, "old", nil)))
		bodies, _ := c.read("legacy", 1, 0)
		require.Equal(t, []string{"a"}, bodies)
		require.NoError(t, r.DeleteConsumerGroup(ctx, "old"))
		require.Error(t, errorOf(r.Topic(ctx, topic)))
	})
}

func TestReadersKnowTheirPeersAndLockQueues(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx, b, one := t.Context(), r.backend(), r.reader("one", backend.Filter{})
		lock := func(c reader, release bool, queues ...int) []int {
			granted, err := b.Lock(ctx, c.id, "legacy", queues, release)
			require.NoError(t, err)
			return granted
		}
		changed := make(chan []string, 1)
		watch := func(ctx context.Context, known ...string) {
			names, _ := b.Peers(ctx, one.id, known)
			changed <- names
		}
		go watch(ctx, "one")
		synctest.Wait()
		require.Empty(t, changed)
		two := r.reader("two", backend.Filter{})
		require.Equal(t, []string{"one", "two"}, <-changed)

		require.Equal(t, []int{0, 1, 2}, lock(one, false, 0, 1, 2, 9))
		require.Equal(t, []int{3}, lock(two, false, 0, 3))
		lock(two, true, 1)
		lock(one, true, 0)
		require.Equal(t, []int{0}, lock(two, false, 0, 1))
		pass(40 * time.Second)
		lock(one, false, 1)
		pass(40 * time.Second)
		require.Equal(t, []int{2}, lock(two, false, 1, 2), "a lock that is not renewed runs out")

		go watch(ctx, "one", "two")
		require.NoError(t, b.CloseConsumer(two.id))
		require.Equal(t, []string{"one"}, <-changed)
		require.Empty(t, lock(one, false, 2), "its holder may still be at work")
		pass(time.Minute)
		require.Equal(t, []int{2}, lock(one, false, 2))
	})
}

func TestQueueLockOutlastsTheBrokerForAsLongAsItsHolderTrustsIt(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		lock := func(name string, queues ...int) []int {
			c := r.reader(name, backend.Filter{})
			granted, err := r.backend().Lock(t.Context(), c.id, "legacy", queues, false)
			require.NoError(t, err)
			require.NoError(t, r.backend().CloseConsumer(c.id))
			return granted
		}
		require.Equal(t, []int{0, 1}, lock("one", 0, 1))
		interrupt()
		require.Equal(t, []int{2}, lock("two", 0, 1, 2))
		pass(20 * time.Second)
		require.Empty(t, lock("two", 0, 1))
		require.Equal(t, []int{0}, lock("one", 0))
		pass(45 * time.Second)
		require.Equal(t, []int{1}, lock("two", 0, 1))
	})
}
