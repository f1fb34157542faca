package sharded_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

// undecided returns a producer whose checker never knows.
func undecided(b *mq.Broker) *mq.Producer {
	return b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }})
}

var threeTopics = []string{"orders", "invoices", "mails"}

// declareThree gives each of those a shard.
func (l *lab) declareThree(b *mq.Broker) {
	var homes []int
	for _, topic := range threeTopics {
		homes = append(homes, l.declare(b, topic, 1)...)
	}
	require.ElementsMatch(l.t, []int{0, 1, 2}, homes)
}

func toEach(body string) []mq.Message {
	return each(threeTopics, func(topic string) mq.Message { return message(topic, body) })
}

// whole returns what each of the three topics has, once nothing is in doubt.
func (l *lab) whole(b *mq.Broker) []string {
	l.t.Helper()
	for began := time.Now(); ; pass(time.Second) {
		stats := must(b.Stats(l.ctx))
		if len(stats.Topics) >= 3 && !slices.ContainsFunc(stats.Topics, func(t mq.TopicStats) bool { return t.Half > 0 }) {
			break
		}
		require.Less(l.t, time.Since(began), 3*time.Minute, "half messages are left: %+v", stats.Topics)
	}
	first := l.stored(b, threeTopics[0])
	for _, topic := range threeTopics[1:] {
		require.ElementsMatch(l.t, first, l.stored(b, topic), topic)
	}
	return first
}

func TestABatchThatOneShardRefusesLeavesNothing(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		l.declareThree(a)
		for i, topic := range threeTopics {
			must(a.UpdateTopic(l.ctx, topic, func(c *mq.TopicConfig) { c.Perm = mq.ReadOnly }))
			_, err := a.NewProducer(nil).SendBatch(l.ctx, toEach("refused"))
			require.ErrorIs(t, err, mq.ErrDenied)
			require.ErrorContains(t, err, fmt.Sprint("message ", i))
			must(a.UpdateTopic(l.ctx, topic, func(c *mq.TopicConfig) { c.Perm = mq.ReadWrite }))
		}
		for i, sent := range must(a.NewProducer(nil).SendBatch(l.ctx, toEach("stored"))) {
			require.Equal(t, "stored", string(must(a.FindByID(l.ctx, threeTopics[i], sent.ID)).Body))
		}
		require.Equal(t, []string{"stored"}, l.whole(a))
	})
}

func TestATransactionOverShardsIsOneToItsChecker(t *testing.T) {
	inLab(t, "abc", 3, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		l.declareThree(a)
		for _, body := range []string{"commit", "rollback"} {
			must(undecided(a).Prepare(l.ctx, toEach(body)...))
		}
		require.EqualValues(t, 2, must(a.Stats(l.ctx)).PendingTxs)
		l.kill("a", "b", "c")
		l.start("a", "b", "c")
		b := l.machines["b"].Broker
		b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			if slices.Equal(each(tx.Messages, func(r mq.Record) string { return r.Topic }), threeTopics) && string(tx.Messages[0].Body) == "commit" {
				return mq.TxCommit, nil
			}
			return mq.TxRollback, nil
		}})
		require.Equal(t, []string{"commit"}, l.whole(b))
	})
}

var seeds = sample.Flag("seeds", 2, 40, "the number of runs with random crashes")

// spanner makes batches, transactions and acks that each store one body in all three topics.
type spanner struct {
	mu                 sync.Mutex
	confirmed, refused []string
}

func (s *spanner) run(ctx context.Context, b *mq.Broker, prefix string) {
	p := rollingBack(b)
	for i := 0; ctx.Err() == nil; i++ {
		body := fmt.Sprint(prefix, i)
		messages := toEach(body)
		messages[0], messages[i%3] = messages[i%3], messages[0] // Each shard gets to decide.
		var err error
		switch i / 3 % 3 {
		case 0:
			_, err = p.SendBatch(context.WithoutCancel(ctx), messages)
		case 1:
			_, err = p.Send(context.WithoutCancel(ctx), message("requests", body))
		default:
			var tx *mq.Tx
			if tx, err = p.Prepare(context.WithoutCancel(ctx), messages...); err == nil {
				err = tx.Commit(context.WithoutCancel(ctx))
			}
		}
		s.note(body, err)
		time.Sleep(10 * time.Millisecond)
	}
}

func (s *spanner) note(body string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.confirmed = append(s.confirmed, body)
	} else if !errors.Is(err, mq.ErrOutcomeUnknown) {
		s.refused = append(s.refused, body)
	}
}

// rollingBack returns a producer whose checker rolls everything back.
func rollingBack(b *mq.Broker) *mq.Producer {
	return b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", FirstCheck: 20 * time.Second, Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) {
		return mq.TxRollback, nil
	}})
}

func (l *lab) answerRequests(b *mq.Broker) {
	l.consume(b, "requests", func(_ context.Context, d *mq.Delivery) error {
		d.SendOnAck(toEach(string(d.Body))...)
		return nil
	})
}

// span runs spanners until the function that it returns is called.
func (l *lab) span(b *mq.Broker) (s *spanner, stop func()) {
	l.answerRequests(b)
	s = new(spanner)
	ctx, cancel := context.WithCancel(l.ctx)
	var running sync.WaitGroup
	for _, prefix := range []string{"x", "y"} {
		running.Go(func() { s.run(ctx, b, prefix) })
	}
	l.t.Cleanup(running.Wait)
	return s, func() {
		cancel()
		running.Wait()
		l.await("the requests", func() bool { return must(b.Backlog(l.ctx, "billing", "requests")) == mq.Backlog{} })
	}
}

// inSlowLab has a network that takes time, so that a crash can come between any two steps.
func inSlowLab(t *testing.T, test func(*testing.T, *lab)) {
	inLabWith(t, 5*time.Millisecond, "abc", 3, test)
}

func TestSpansAreAllOrNothingThroughCrashes(t *testing.T) {
	for seed := range uint64(seeds()) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inSlowLab(t, func(t *testing.T, l *lab) {
				rng := rand.New(rand.NewPCG(seed, 0))
				client, _ := l.dial("a", "b", "c")
				l.declareThree(client)
				s, stop := l.span(client)
				for range 4 {
					time.Sleep(3*time.Second + time.Duration(rng.IntN(500))*time.Millisecond)
					victims := strings.Split([]string{"a", "b", "c", "abc"}[rng.IntN(4)], "")
					l.kill(victims...)
					l.start(victims...)
				}
				time.Sleep(3 * time.Second)
				stop()
				stored := l.whole(client)
				require.Subset(t, stored, s.confirmed)
				require.Greater(t, len(s.confirmed), 18)
				require.Len(t, slices.Compact(slices.Sorted(slices.Values(stored))), len(stored), "something is stored twice")
				for _, body := range s.refused {
					require.NotContains(t, stored, body)
				}
				must(client.Verify(l.ctx))
			})
		})
	}
}

func TestABackupUnderLoadHasNoHalfDoneSpan(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		client, _ := l.dial("a")
		l.declareThree(client)
		s, stop := l.span(client)
		type backup struct {
			dir       string
			confirmed []string
		}
		var backups []backup
		for range 3 {
			time.Sleep(777 * time.Millisecond)
			s.mu.Lock()
			b := backup{filepath.Join(t.TempDir(), "backup"), slices.Clone(s.confirmed)}
			s.mu.Unlock()
			require.NoError(t, client.Backup(l.ctx, b.dir))
			backups = append(backups, b)
		}
		stop()
		l.kill("a", "b", "c")
		for _, b := range backups {
			restored := must(mq.Open(b.dir, &mq.Options{Logger: l.logger()}))
			t.Cleanup(func() { require.NoError(t, restored.Close()) })
			require.Equal(t, 4, must(restored.Verify(l.ctx)).Topics)
			l.answerRequests(restored)
			rollingBack(restored)
			pass(time.Minute)
			require.Subset(t, l.whole(restored), b.confirmed)
		}
	})
}

func TestBatchesDoNotWaitForEachOthersRoom(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		var homes []int
		for _, topic := range []string{"x", "y"} {
			homes = append(homes, must(a.DeclareTopic(l.ctx, topic, &mq.TopicConfig{MaxBytes: 10000, WhenFull: mq.BlockWhenFull})).Queues[0].Shard)
			l.consume(a, topic, nil)
		}
		require.NotEqual(t, homes[0], homes[1])
		ctx, cancel := context.WithTimeout(l.ctx, time.Minute)
		defer cancel()
		var all sync.WaitGroup
		var failed atomic.Int32
		body := "A:" + strings.Repeat("b", 1000)
		for i := range 40 {
			all.Go(func() {
				batch := []mq.Message{message("x", body), message("y", body)}
				batch[0], batch[i%2] = batch[i%2], batch[0]
				if _, err := a.NewProducer(nil).SendBatch(ctx, batch); err != nil {
					failed.Add(1)
				}
			})
		}
		all.Wait()
		require.Zero(t, failed.Load())
	})
}

func TestAcksDoNotWaitForEachOthersRoom(t *testing.T) {
	inSlowLab(t, func(t *testing.T, l *lab) {
		a := l.machines["a"].Broker
		l.declare(a, "requests", 3)
		var handlers []*handler
		for _, topic := range []string{"x", "y"} {
			must(a.DeclareTopic(l.ctx, topic, &mq.TopicConfig{MaxBytes: 2500, WhenFull: mq.BlockWhenFull}))
			handlers = append(handlers, l.consume(a, topic, nil))
		}
		l.send(a, "requests", series("%d", 18)...)
		body := "A:" + strings.Repeat("b", 1000)
		l.consume(a, "requests", func(_ context.Context, d *mq.Delivery) error {
			assert.Equal(t, 1, d.Attempt)
			d.SendOnAck(message("x", body), message("y", body))
			return nil
		})
		l.await("all", func() bool { return len(handlers[0].acked()) == 18 && len(handlers[1].acked()) == 18 })
	})
}
