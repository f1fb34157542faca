package suite_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// The mixed workload is a fixed series of calls, each of which is one commit. Whatever happens to the disk,
// it must afterwards look as it did after some of them: see dump.

var workloadStart = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) // as in a bubble

type storeOpener func() (storage.Store, error)

func onDisk(d *simdisk.Disk) storeOpener { return func() (storage.Store, error) { return d.Open() } }

func inMemory(s *memstore.Store) storeOpener {
	return func() (storage.Store, error) { return keptOpen{s}, nil }
}

func (open storeOpener) broker(flush mq.FlushMode, c clock.Clock) (*mq.Broker, error) {
	store, err := open()
	if err != nil {
		return nil, err
	}
	b, err := openOnClock(store, &mq.Options{Flush: flush, Logger: slog.New(slog.DiscardHandler)}, c)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return b, nil
}

// smallMemtableDisk returns a disk whose store flushes its memtable every few dozen KiB.
func smallMemtableDisk() *simdisk.Disk {
	disk := simdisk.New()
	disk.MemoryBytes = 512 << 10
	return disk
}

// durability is when a step's success means that it, and all before it, survives a power cut.
type durability int

const (
	underFlushSync durability = iota
	always
	notYet
)

type workStep struct {
	name    string
	durable durability
	do      func() error
}

type workload struct {
	steps  []workStep
	broker *mq.Broker // the latest
}

func (w *workload) close() error {
	if w.broker == nil {
		return nil
	}
	return w.broker.Close()
}

func newWorkload(ctx context.Context, store storeOpener, flush mq.FlushMode) *workload {
	var (
		w    workload
		p    *mq.Producer
		c    *mq.SimpleConsumer
		tx   *mq.Tx
		held *mq.Delivery
		fake = clock.NewFake(workloadStart)
	)
	step := func(name string, do func() error) workStep { return workStep{name, underFlushSync, do} }
	open := workStep{"open", always, func() (err error) {
		w.broker, err = store.broker(flush, fake)
		if err == nil {
			p = w.broker.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: answering(mq.TxUnknown), FirstCheck: century})
		}
		return err
	}}
	subscribe := step("subscribe", func() (err error) {
		c, err = w.broker.NewSimpleConsumer(ctx, group, everything, &mq.SimpleOptions{Invisible: time.Hour})
		return err
	})
	send := func(ms ...mq.Message) workStep {
		return step(fmt.Sprintf("send %.10s", ms[0].Body), func() error { return errorOf(p.SendBatch(ctx, ms)) })
	}
	prepare := func(ms ...mq.Message) workStep {
		return step("prepare", func() (err error) { tx, err = p.Prepare(ctx, ms...); return err })
	}
	receive := func(want string) workStep {
		return workStep{"receive " + want, notYet, func() error {
			ds, err := c.Receive(ctx, &mq.ReceiveOptions{Wait: -1})
			if err == nil && !slices.Equal(tries(ds), []string{want}) {
				panic(fmt.Sprintf("received %.20q instead of %s", tries(ds), want))
			} else if err == nil {
				held = ds[0]
			}
			return err
		}}
	}
	ack := step("ack", func() error { return c.Ack(ctx, held) })
	nack := func(cause error) workStep { return step("nack", func() error { return c.Nack(ctx, held, cause) }) }
	bulky := func(name string) workStep { return send(msg(name + strings.Repeat(".", 12<<10))) }

	w.steps = []workStep{
		open,
		step("declare topic", func() error {
			return errorOf(w.broker.DeclareTopic(ctx, topic, &mq.TopicConfig{Queues: 2, Trace: true}))
		}),
		step("declare group", func() error {
			return errorOf(w.broker.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{MaxAttempts: 3, Backoff: []time.Duration{time.Hour}}))
		}),
		subscribe,
		send(msg("A:1"), msg("A:2"), msg("B:1"), msg("B:2")),
		send(delayed("soon", time.Second), delayed("late", time.Hour)),
		receive("A:1#1"), nack(errBoom),
		receive("B:1#1"), nack(mq.DeadLetter(errBoom)),
		receive("B:2#1"), ack,
		{"release a timer and sync", always, func() error {
			fake.Advance(time.Second, synctest.Wait)
			pass(time.Second)
			return nil
		}},
		receive("soon#1"),
		step("ack and send", func() error { held.SendOnAck(msg("follow-up")); return c.Ack(ctx, held) }),
		send(deduped("marked", "K")),
		prepare(msg("C:1"), msg("C:2")),
		bulky("first"), bulky("second"), bulky("third"),
		step("commit", func() error { return tx.Commit(ctx) }),
		receive("follow-up#1"),
		{"close", always, w.close},
		open, subscribe,
		ack,
		prepare(msg("undone")),
		step("roll back", func() error { return tx.Rollback(ctx) }),
		bulky("fourth"), bulky("fifth"), bulky("sixth"),
		prepare(msg("undecided")),
		send(deduped("duplicate", "K"), msg("last but one")),
		send(msg("last")),
		{"close", always, w.close},
	}
	return &w
}

// dump opens a store, and describes all that the workload can have left in it. It changes the store.
func dump(ctx context.Context, store storeOpener) (_ string, err error) {
	fake := clock.NewFake(workloadStart.Add(time.Minute))
	b, err := store.broker(mq.FlushSync, fake)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	note := func(what string, value any, failure error) {
		if errors.Is(failure, mq.ErrNotFound) {
			value = "none"
			failure = nil
		}
		fmt.Fprintf(&text, "%s: %+v\n", what, value)
		err = cmp.Or(err, failure)
	}
	drain := func(group, topic string) (got []string) {
		c, failure := b.NewSimpleConsumer(ctx, group, mq.Subscription{Topic: topic}, nil)
		for more := true; more && failure == nil && len(got) < 1000; {
			var ds []*mq.Delivery
			ds, failure = c.Receive(ctx, &mq.ReceiveOptions{Max: 100, PerGroup: 100, Wait: -1})
			for _, d := range ds {
				got = append(got, fmt.Sprintf("%.12s#%d/%08x", d.Body, d.Attempt, crc32.ChecksumIEEE(d.Body)))
			}
			more = len(ds) > 0
			failure = cmp.Or(failure, c.Ack(ctx, ds...))
		}
		err = cmp.Or(err, failure)
		return got
	}

	fake.Advance(0, synctest.Wait)
	err = errorOf(b.Verify(ctx))
	t, failure := b.Topic(ctx, topic)
	note("topic", t.Config, failure)
	g, failure := b.ConsumerGroup(ctx, group)
	note("group", g, failure)
	backlog, failure := b.Backlog(ctx, group, topic)
	backlog.OldestAge = 0
	note("backlog", backlog, failure)
	for tx, failure := range b.PendingTxs(ctx) {
		note("pending", each(tx.Messages, func(r mq.Record) string { return string(r.Body) }), failure)
	}
	fake.StepWall(2 * time.Hour) // past every lease, retry and timer
	fake.Advance(time.Minute, synctest.Wait)
	note("unfinished", slices.Sorted(slices.Values(drain(group, topic))), nil)
	note("stored", slices.Sorted(slices.Values(drain("inspector", topic))), nil)
	note("dead", drain("inspector", mq.DeadLetterTopic(group)), nil)
	sent, failure := b.NewProducer(nil).Send(ctx, deduped("probe", "K"))
	note("marked", sent.Duplicate, failure)
	err = cmp.Or(err, errorOf(b.Verify(ctx)))
	return text.String(), cmp.Or(err, b.Close())
}

// workloadHistory runs the workload in memory, and returns the dump after each number of steps.
func workloadHistory(t *testing.T) (dumps []string) {
	t.Helper()
	store := memstore.New()
	w := newWorkload(t.Context(), inMemory(store), mq.FlushSync)
	defer w.close()
	for done := 0; ; done++ {
		p, err := dump(t.Context(), inMemory(store.Clone()))
		require.NoError(t, err)
		dumps = append(dumps, p)
		if done == len(w.steps) {
			return dumps
		}
		require.NoError(t, w.steps[done].do(), w.steps[done].name)
	}
}

// The tests that compare dumps rest on this one.
func TestDumpShowsEachCommitOfTheWorkload(t *testing.T) {
	bubble(t, func(t *testing.T) {
		history := workloadHistory(t)
		var unseen []string
		for i, step := range newWorkload(t.Context(), nil, mq.FlushSync).steps {
			if history[i] == history[i+1] {
				unseen = append(unseen, step.name)
			}
		}
		require.Equal(t, []string{"open", "release a timer and sync", "close", "open", "subscribe", "close"}, unseen)
		require.Regexp(t, `pending: \[undecided]\nunfinished: \[A:1#2\S+ A:2#1\S+ C:1\S+ C:2\S+ fifth\S+ first\S+ fourth\S+ `+
			`last but one\S+ last#\S+ late#\S+ marked\S+ second\S+ sixth\S+ third\S+\nstored: .*\ndead: \[B:1\S+\nmarked: true`, history[len(history)-1])
	})
}
