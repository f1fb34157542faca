package suite_test

import (
	"context"
	"fmt"
	"iter"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// watchedStore notes the reads that would hold up other callers, and the largest batch.
type watchedStore struct {
	keptOpen
	*watch
}

type watch struct {
	sync.Mutex
	reads        int
	underLock    []string
	largestBatch int
	written      int
}

func newWatchedRig(t *testing.T, opts mq.Options) (*rig, *watch) {
	store := watchedStore{keptOpen{memstore.New()}, new(watch)}
	return newRig(t, store, opts), store.watch
}

func (s watchedStore) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(s, o) }

func (s watchedStore) image(*testing.T) site {
	return watchedStore{keptOpen{s.Store.(*memstore.Store).Clone()}, s.watch}
}

// noteRead goes by the stack, since a read that waited for the lock to find out would never end. The engine's own code
// holds the lock, and has other goroutines read for it.
func (w *watch) noteRead() {
	w.Lock()
	defer w.Unlock()
	w.reads++
	if stack := string(debug.Stack()); strings.Contains(stack, "/internal/engine.") {
		w.underLock = append(w.underLock, stack)
	}
}

func (w *watch) reset() {
	w.Lock()
	defer w.Unlock()
	w.reads, w.underLock, w.largestBatch, w.written = 0, nil, 0, 0
}

func (s watchedStore) Get(key []byte) ([]byte, error) {
	s.noteRead()
	return s.Store.Get(key)
}

func (s watchedStore) Scan(r storage.Range, visit func(key, value []byte) bool) error {
	s.noteRead()
	return s.Store.Scan(r, visit)
}

func (s watchedStore) Apply(b *storage.Batch, d storage.Durability) error {
	s.Lock()
	s.largestBatch = max(s.largestBatch, b.Size())
	s.written += b.Size()
	s.Unlock()
	return s.Store.Apply(b, d)
}

// coldState is what fillCold has stored.
type coldState struct {
	sent    []mq.SendResult
	delayed mq.SendResult
	tx      mq.TxID
	leased  []*mq.Delivery
}

// fillCold leaves a group with dead letters, retries, parked messages, leases and a backlog, a timer and a transaction.
func (r *rig) fillCold() (c coldState) {
	r.declareGroup(mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Hour}})
	ms := incompressible(1200, 2<<10)
	for i := range ms {
		ms[i].Tag = fmt.Sprint("tag", i%3)
		ms[i].Keys = []string{fmt.Sprint("key", i%100)}
		ms[i].DedupKey = fmt.Sprint(i)
		if i%2 == 0 {
			ms[i].Group = mq.MessageGroup(fmt.Sprint(i % 10))
		}
	}
	c.sent = r.sendMessages(ms...)
	consumer := r.simple()
	for i := range 400 {
		d := consumer.next()
		switch i % 8 {
		case 1:
			consumer.giveUp(d)
		case 2:
			consumer.nack(d, errBoom)
		default:
			consumer.ack(d)
		}
	}
	c.leased = consumer.receive(mq.ReceiveOptions{Max: 4, Invisible: time.Minute})
	c.delayed = r.sendMessages(dueInAMinute(msg("delayed")))[0]
	c.tx = must(r.offerHalf(msg("half"))).ID()
	return c
}

func TestNoCallOrUpkeepReadsTheStoreUnderTheLock(t *testing.T) {
	t.Parallel()
	ctx, all := context.Background(), mq.Subscription{Topic: topic}
	browse := func(opts mq.BrowseOptions) func(*rig, coldState) {
		return func(r *rig, _ coldState) { require.NotEmpty(r.t, drainSeq(r.Browse(ctx, topic, &opts))) }
	}
	reset := func(to mq.Position) func(*rig, coldState) { return func(r *rig, _ coldState) { r.resetTo(to) } }
	configure := func(cfg mq.TopicConfig) func(*rig, coldState) {
		return func(r *rig, _ coldState) {
			r.declareTopic(cfg)
			_ = r.offer(msg("one more")) // A full topic may refuse it.
			pass(2 * time.Hour)
		}
	}
	for name, use := range map[string]func(*rig, coldState){
		"simple consumer": func(r *rig, _ coldState) { pass(time.Hour); r.simple().drain() },
		"push consumer":   func(r *rig, _ coldState) { r.push(mq.PushOptions{}, working(0)); pass(2 * time.Hour) },
		"filter": func(r *rig, _ coldState) {
			r.simpleIn("other", mq.Subscription{Topic: topic, Filter: mq.Tags("none")}).drain()
		},
		"pull consumer": func(r *rig, _ coldState) {
			c := must(r.NewPullConsumer(ctx, "other", mq.Subscription{Topic: topic, Filter: mq.Tags("tag1"), Start: mq.AtOffset(1, 50)}, nil))
			check(c.Commit(ctx, must(c.Poll(ctx, nil))...))
			check(c.Seek(ctx, mq.AtOffset(0, 200)))
			must(c.Poll(ctx, nil))
		},
		"late outcomes": func(r *rig, c coldState) {
			consumer := r.simple()
			check(consumer.Ack(ctx, c.leased[0]))
			check(consumer.Nack(ctx, c.leased[1], mq.DeadLetter(errBoom)))
		},
		"last leases expire": func(r *rig, _ coldState) {
			r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
			pass(time.Hour)
		},
		"duplicate": func(r *rig, _ coldState) { check(r.offer(mq.Message{Topic: topic, DedupKey: "700"})) },
		"unique": func(r *rig, c coldState) {
			for _, key := range []string{"0", "1", "2", "700"} {
				check(r.offer(mq.Message{Topic: topic, DedupKey: key, DedupMode: mq.DedupUntilDone}))
			}
			c.leased[0].SendOnAck(mq.Message{Topic: topic, DedupKey: c.leased[0].DedupKey, DedupMode: mq.DedupUntilDone})
			check(r.simple().Ack(ctx, c.leased[0]))
		},
		"replace": func(r *rig, _ coldState) {
			r.sendMessages(debounced("1"))
			r.sendMessages(debounced("2"))
			pass(time.Hour)
		},
		"tick": func(r *rig, _ coldState) {
			r.declareSchedule(mq.ScheduleConfig{Cron: "@hourly", Message: mq.Message{Topic: topic, DedupKey: "700", DedupMode: mq.DedupUntilDone}})
			pass(2 * time.Hour)
		},
		"marks expire": func(r *rig, _ coldState) { pass(100 * time.Hour) },
		"recall":       func(r *rig, c coldState) { check(r.NewProducer(nil).Recall(ctx, topic, c.delayed.ID)) },
		"cancel": func(r *rig, c coldState) {
			for _, id := range []mq.MessageID{c.delayed.ID, c.leased[0].ID, c.sent[500].ID, c.sent[1100].ID} {
				_ = r.Cancel(ctx, topic, id) // The group may have finished it.
			}
			require.Greater(r.t, r.topicCounts().Cancelled, int64(2))
		},
		"await": func(r *rig, c coldState) {
			for _, sent := range []mq.SendResult{c.sent[2], c.sent[500], c.sent[1100], c.delayed} {
				r.await(group, sent.ID)
			}
			pass(time.Minute)
		},
		"commit":          func(r *rig, c coldState) { check(r.ResolveTx(ctx, c.tx, mq.TxCommit)) },
		"pending":         func(r *rig, _ coldState) { drainSeq(r.PendingTxs(ctx)) },
		"stats":           func(r *rig, _ coldState) { r.simpleIn("other", all); pass(time.Hour); must(r.Stats(ctx)) },
		"status":          func(r *rig, c coldState) { r.states(c.sent[2], c.sent[500], c.sent[1100], c.delayed) },
		"by key":          func(r *rig, _ coldState) { require.Len(r.t, drainSeq(r.FindByKey(ctx, topic, "key7")), 12) },
		"blocked groups":  func(r *rig, _ coldState) { require.NotEmpty(r.t, drainSeq(r.BlockedGroups(ctx, group, topic))) },
		"browse":          browse(mq.BrowseOptions{From: mq.AtOffset(2, 100)}),
		"browse newest":   browse(mq.BrowseOptions{Newest: true}),
		"browse delayed":  browse(mq.BrowseOptions{Delayed: true}),
		"browse retrying": browse(mq.BrowseOptions{Retrying: group}),
		"reset":           reset(mq.Latest()),
		"reset a queue":   reset(mq.AtOffset(1, 20)),
		"unsubscribe":     func(r *rig, _ coldState) { check(r.Unsubscribe(ctx, group, topic)) },
		"purge":           func(r *rig, _ coldState) { must(r.Purge(ctx, topic, &mq.PurgeOptions{Filter: mq.Tags("tag1")})) },
		"purge by ID":     func(r *rig, c coldState) { r.purged(topic, c.sent[3].ID, c.sent[900].ID) },
		"redrive":         func(r *rig, _ coldState) { must(r.Redrive(ctx, group, nil)); r.simple().drain() },
		"retention":       configure(mq.TopicConfig{Retention: time.Second}),
		"max age":         configure(mq.TopicConfig{MaxAge: time.Second}),
		"max bytes":       configure(mq.TopicConfig{MaxBytes: 1 << 20}),
		"drop oldest":     configure(mq.TopicConfig{MaxBytes: 1 << 20, WhenFull: mq.DropOldestWhenFull}),
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r, w := newWatchedRig(t, mq.Options{MemoryBytes: 8 << 20})
				state := r.fillCold()
				r.restart()
				w.reset()
				use(r, state)
				pass(time.Second)
				w.Lock()
				defer w.Unlock()
				require.NotZero(t, w.reads)
				if len(w.underLock) > 0 {
					t.Fatalf("%d reads under the lock, the first at\n%s", len(w.underLock), w.underLock[0])
				}
			})
		})
	}
}

func TestUpkeepWritesInSmallSteps(t *testing.T) {
	t.Parallel()
	const n, size = 300, 64 << 10
	ctx := context.Background()
	for name, c := range map[string]struct {
		delay  time.Duration
		work   func(*rig)
		copies bool
	}{
		"retention beside stuck messages": {work: func(r *rig) {
			c := r.simple()
			c.nack(c.next(), errBoom)
			require.Empty(r.t, c.ready())
			r.declareTopic(mq.TopicConfig{Retention: time.Second})
			pass(5 * time.Second)
			require.Zero(r.t, r.retained())
			require.Len(r.t, r.stored(topic), n)
		}},
		"timers": {delay: time.Minute, copies: true, work: func(r *rig) { pass(time.Hour) }},
		"redrive": {copies: true, work: func(r *rig) {
			r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error { return mq.DeadLetter(errBoom) })
			pass(time.Second)
			check(r.Pause(ctx, group, topic))
			require.Equal(r.t, n, must(r.Redrive(ctx, group, nil)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r, w := newWatchedRig(t, mq.Options{})
				for _, m := range incompressible(n, size) {
					m.Group, m.Delay = "stuck", c.delay
					r.sendMessages(m)
				}
				w.reset()
				c.work(r)
				pass(time.Second)
				w.Lock()
				defer w.Unlock()
				require.Less(t, w.largestBatch, n*size/4)
				require.Equal(t, c.copies, w.written > n*size/100)
			})
		})
	}
}

func TestResetOfAQueueWithManyPendingMessagesIsWholeAfterAnInterruption(t *testing.T) {
	t.Parallel()
	for name, messageGroup := range map[string]mq.MessageGroup{"retrying": "", "parked": "stuck"} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				const n = 3000
				store := &imagedStore{keptOpen: keptOpen{memstore.New()}}
				r := newRig(t, store, mq.Options{})
				r.declareTopic(mq.TopicConfig{Queues: 1})
				r.declareGroup(mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Hour}})
				sent := r.sendMessages(each(series("%d", n), func(body string) mq.Message {
					return mq.Message{Topic: topic, Group: messageGroup, Body: []byte(body)}
				})...)
				p := r.push(mq.PushOptions{}, func(context.Context, *mq.Delivery) error { return errBoom })
				pass(time.Second)
				require.NoError(t, p.stop())

				images := store.during(func() { r.resetTo(mq.AtOffset(0, n-10)) })
				require.Greater(t, len(images), 2, "It takes several commits.")
				for _, image := range []*memstore.Store{images[0], images[len(images)/2], images[len(images)-1]} {
					r := newRig(t, memorySite{image}, mq.Options{})
					pass(time.Second)
					require.Equal(t, series("%d", n)[n-10:], bodies(r.simple().drain()))
					require.Equal(t, []mq.MessageState{mq.StateSkipped, mq.StateCommitted}, r.states(sent[n-11], sent[n-10]))
					require.Zero(t, r.backlog())
					must(r.Verify(t.Context()))
				}
			})
		})
	}
}

// imagedStore can keep what a crash would leave after each commit.
type imagedStore struct {
	keptOpen
	mu     sync.Mutex
	images []*memstore.Store // nil unless they are wanted
}

func (s *imagedStore) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(s, o) }

func (s *imagedStore) image(*testing.T) site { return memorySite{s.Store.(*memstore.Store).Clone()} }

func (s *imagedStore) Apply(b *storage.Batch, d storage.Durability) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.Store.Apply(b, d)
	if s.images != nil {
		s.images = append(s.images, s.Store.(*memstore.Store).Clone())
	}
	return err
}

func (s *imagedStore) during(work func()) []*memstore.Store {
	swap := func(images []*memstore.Store) []*memstore.Store {
		s.mu.Lock()
		defer s.mu.Unlock()
		images, s.images = s.images, images
		return images
	}
	swap([]*memstore.Store{})
	work()
	pass(time.Second)
	return swap(nil)
}

func drainSeq[T any](seq iter.Seq2[T, error]) (items []T) {
	for item, err := range seq {
		items = append(items, must(item, err))
	}
	return items
}

// gatedStore holds each commit up while its gate is locked.
type gatedStore struct {
	keptOpen
	gate chan struct{}
}

func (s gatedStore) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(s, o) }
func (s gatedStore) image(*testing.T) site                  { return s }

func (s gatedStore) Apply(b *storage.Batch, d storage.Durability) error {
	s.gate <- struct{}{}
	defer func() { <-s.gate }()
	return s.Store.Apply(b, d)
}

func TestStatsCountAMessageThatIsEnteringItsQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := gatedStore{keptOpen{memstore.New()}, make(chan struct{}, 1)}
		r := newRig(t, store, mq.Options{})
		r.simple()
		r.sendMessages(dueInAMinute(msg("delayed")))
		store.gate <- struct{}{}
		pass(time.Minute)
		time.AfterFunc(time.Second, func() { <-store.gate })
		stats := r.brokerStats()
		require.EqualValues(t, 1, stats.Topics[0].Delayed+stats.Subscriptions[0].Backlog.Ready)
	})
}
