package suite_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// consumerCalls makes every call of a simple consumer, and returns the errors by name.
func consumerCalls(ctx context.Context, c simple, held *mq.Delivery) map[string]error {
	return map[string]error{
		"Subscribe":       c.Subscribe(ctx, everything),
		"Receive":         errorOf(c.Receive(ctx, nil)),
		"Ack":             c.Ack(ctx, held),
		"Nack":            c.Nack(ctx, held, errBoom),
		"ChangeInvisible": c.ChangeInvisible(ctx, held, time.Hour),
	}
}

func TestEveryCallAfterCloseFails(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		r.send("a")
		p, c := r.NewProducer(nil), r.simple()
		push, err := r.NewPushConsumer(ctx, group, everything, nil)
		require.NoError(t, err)
		held := c.next()
		require.NoError(t, r.Err())
		require.NoError(t, r.Close())
		<-r.Done()

		for name, err := range consumerCalls(ctx, c, held) {
			require.ErrorIs(t, err, mq.ErrClosed, name)
		}
		for name, err := range map[string]error{
			"Err":                  r.Err(),
			"DeclareTopic":         errorOf(r.DeclareTopic(ctx, topic, nil)),
			"UpdateTopic":          errorOf(r.UpdateTopic(ctx, topic, func(*mq.TopicConfig) {})),
			"DeleteTopic":          r.DeleteTopic(ctx, topic),
			"Topic":                errorOf(r.Topic(ctx, topic)),
			"Topics":               errorOf(r.Topics(ctx)),
			"DeclareConsumerGroup": errorOf(r.DeclareConsumerGroup(ctx, group, nil)),
			"UpdateConsumerGroup":  errorOf(r.UpdateConsumerGroup(ctx, group, func(*mq.ConsumerGroupConfig) {})),
			"DeleteConsumerGroup":  r.DeleteConsumerGroup(ctx, group),
			"ConsumerGroup":        errorOf(r.ConsumerGroup(ctx, group)),
			"ConsumerGroups":       errorOf(r.ConsumerGroups(ctx)),
			"Unsubscribe":          r.Unsubscribe(ctx, group, topic),
			"Backlog":              errorOf(r.Backlog(ctx, group, topic)),
			"NewSimpleConsumer":    errorOf(r.NewSimpleConsumer(ctx, group, everything, nil)),
			"NewPushConsumer":      errorOf(r.NewPushConsumer(ctx, group, everything, nil)),
			"Send":                 errorOf(p.Send(ctx, msg("b"))),
			"SendBatch":            errorOf(r.NewProducer(nil).SendBatch(ctx, nil)),
			"push Subscribe":       push.Subscribe(ctx, everything),
			"Run":                  push.Run(ctx, failing()),
		} {
			require.ErrorIs(t, err, mq.ErrClosed, name)
		}
		require.NoError(t, errors.Join(p.Close(), c.Close(), push.Close(), r.Close()))

		r.open()
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog())
	})
}

func TestClosingAHandleAffectsOnlyThatHandle(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		p, c := r.NewProducer(nil), r.simple()
		held := c.next()
		ended, other := c.longPoll(mq.ReceiveOptions{}), r.simple().longPoll(mq.ReceiveOptions{})
		require.NoError(t, errors.Join(p.Close(), p.Close(), c.Close(), c.Close()))

		require.ErrorIs(t, errorOf(ended.result()), mq.ErrClosed)
		require.ErrorIs(t, errorOf(p.Send(t.Context(), msg("refused"))), mq.ErrClosed)
		require.ErrorIs(t, errorOf(p.SendBatch(t.Context(), []mq.Message{msg("refused")})), mq.ErrClosed)
		for name, err := range consumerCalls(t.Context(), c, held) {
			require.ErrorIs(t, err, mq.ErrClosed, name)
		}
		r.send("b")
		require.Equal(t, []string{"b#1"}, other.tries())
		require.Equal(t, mq.Backlog{InFlight: 2}, r.backlog())
	})
}

// The bubble fails the test if a goroutine is left.
func TestCloseEndsWaitingReceivesAtOnce(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		start := time.Now()
		for range 5 {
			poll := r.simple().longPoll(mq.ReceiveOptions{Wait: time.Hour})
			r.restart()
			require.ErrorIs(t, errorOf(poll.result()), mq.ErrClosed)
		}
		require.Zero(t, time.Since(start))
	})
}

// This test counts for the whole process, so it does not run in parallel.
func TestCloseReleasesEveryFile(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("open files are counted in /proc")
	}
	openFiles := func() int {
		files, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(files)
	}
	r := newRig(t, newDirSite(t), mq.Options{})
	require.NoError(t, r.Close())
	before := openFiles()
	for range 25 {
		r.open()
		require.Empty(t, r.simple().ready())
		require.NoError(t, r.Close())
	}
	require.LessOrEqual(t, openFiles(), before)
}

func TestCallsRacingCloseEitherTakeEffectOrFail(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		const workers = 8
		for range 5 {
			p, c := r.NewProducer(nil), r.simple()
			var unacked [workers]int64
			var errs [workers]error
			var warm, running sync.WaitGroup
			warm.Add(workers)
			for w := range workers {
				running.Go(func() {
					warmed := sync.OnceFunc(warm.Done)
					defer warmed()
					for errs[w] == nil {
						var ds []*mq.Delivery
						_, errs[w] = p.Send(t.Context(), msg("a"))
						if errs[w] != nil {
							return
						}
						unacked[w]++
						ds, errs[w] = c.Receive(t.Context(), nil)
						if errs[w] != nil {
							return
						}
						errs[w] = c.Ack(t.Context(), ds...)
						if errs[w] == nil {
							unacked[w]--
						}
						warmed()
					}
				})
			}
			warm.Wait()
			running.Go(func() { assert.NoError(t, r.Close()) })
			require.NoError(t, r.Close())
			running.Wait()

			var want int64
			for w := range workers {
				require.ErrorIs(t, errs[w], mq.ErrClosed)
				require.NotErrorIs(t, errs[w], mq.ErrOutcomeUnknown)
				want += unacked[w]
			}
			r.open()
			pass(time.Minute)
			require.Len(t, r.simple().drain(), int(want))
		}
	})
}

func TestFailedBrokerSaysClosedOnceItIs(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := &hookedStore{Store: memstore.New()}
		r := newRig(t, store, mq.Options{})
		c, paced := must(r.NewPushConsumer(t.Context(), group, everything, nil)), r.NewProducer(&mq.ProducerOptions{RateLimit: 1e-6})
		pass(time.Hour)
		store.before = func() error { return errBoom }
		require.ErrorIs(t, errorOf(paced.Send(t.Context(), msg("lost"))), errBoom)
		require.NoError(t, r.Close())

		require.ErrorIs(t, r.Err(), errBoom)
		require.ErrorIs(t, errorOf(paced.Send(t.Context(), msg("refused"))), mq.ErrClosed)
		require.ErrorIs(t, r.Backup(t.Context(), t.TempDir()), mq.ErrClosed)
		require.ErrorIs(t, c.Run(t.Context(), failing()), mq.ErrClosed)
	})
}
