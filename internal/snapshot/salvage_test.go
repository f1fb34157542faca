package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/snapshot"
	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

var quiet = slog.New(slog.DiscardHandler)

const (
	sent  = 300 // to each topic
	acked = 60  // of each by the group, which also has some waiting for a retry
)

var topics = []string{"orders", "payments"}

func body(topic string, n int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%.6s %04d,", topic, n), 90)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(dir string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, entry := range must(os.ReadDir(dir)) {
		files[entry.Name()] = &fstest.MapFile{Data: must(os.ReadFile(filepath.Join(dir, entry.Name())))}
	}
	return files
}

var (
	building sync.Once
	intact   fstest.MapFS
)

// source returns a copy of a broker that has compacted tables, flushed tables and a log.
func source(t *testing.T) string {
	building.Do(func() { intact = build(t) })
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, intact))
	return dir
}

func build(t *testing.T) fstest.MapFS {
	ctx, dir := t.Context(), t.TempDir()
	opts := &mq.Options{Flush: mq.FlushAsync, Logger: quiet}
	next := 0
	session := func(upTo int, then func(*mq.Broker, *pebblestore.Store)) {
		store := must(pebblestore.Open(dir, nil))
		b := must(mq.OpenStore(store, opts))
		p := b.NewProducer(nil)
		for ; next < upTo; next++ {
			for _, topic := range topics {
				must(p.Send(ctx, mq.Message{Topic: topic, Keys: []string{fmt.Sprint(next)}, Body: body(topic, next)}))
			}
			if next%50 == 0 {
				must(p.Send(ctx, mq.Message{Topic: "later", Delay: time.Hour, Body: body("later", next)}))
			}
		}
		then(b, store)
		require.NoError(t, b.Close())
	}
	session(50, func(*mq.Broker, *pebblestore.Store) {})
	session(100, func(b *mq.Broker, store *pebblestore.Store) {
		must(b.DeclareConsumerGroup(ctx, "billing", &mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Nanosecond}}))
		for _, topic := range topics {
			c := must(b.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: topic}, nil))
			for range acked {
				require.NoError(t, c.Ack(ctx, must(c.Receive(ctx, &mq.ReceiveOptions{Max: 1}))...))
			}
			for _, d := range must(c.Receive(ctx, &mq.ReceiveOptions{Max: 3})) {
				require.NoError(t, c.Nack(ctx, d, nil))
			}
			require.NoError(t, c.Close())
		}
		require.NoError(t, store.Compact(ctx, []byte{0}, []byte{0xff}))
	})
	session(150, func(*mq.Broker, *pebblestore.Store) {})
	session(200, func(*mq.Broker, *pebblestore.Store) {})
	session(sent, func(*mq.Broker, *pebblestore.Store) {})
	return read(dir)
}

// outcome is what a salvage has reported, and what the new broker holds.
type outcome struct {
	snapshot.Report
	held, delivered int // in the two topics
}

// rescue salvages dir, and checks all that must hold whatever the damage.
func rescue(t *testing.T, dir string) (o outcome) {
	t.Helper()
	ctx, before, to := t.Context(), read(dir), filepath.Join(t.TempDir(), "new")
	var err error
	o.Report, err = snapshot.Salvage(ctx, dir, to, quiet)
	require.NoError(t, err)
	require.Equal(t, before, read(dir), "the source has changed")

	b := must(mq.Open(to, &mq.Options{Logger: quiet}))
	defer func() { require.NoError(t, b.Close()) }()
	must(b.Verify(ctx))
	for _, topic := range must(b.Stats(ctx)).Topics {
		unacked := map[mq.MessageID]bool{}
		for m, err := range b.Browse(ctx, topic.Name, nil) {
			require.NoError(t, err)
			var name string
			var n int
			must(fmt.Sscanf(string(m.Body), "%s %d,", &name, &n))
			require.Equal(t, body(name, n), m.Body)
			require.True(t, strings.HasPrefix(topic.Name, name) || strings.HasPrefix(topic.Name, "salvaged-"), "%s is in %s", name, topic.Name)
			require.Equal(t, []string{fmt.Sprint(n)}, m.Keys)
			o.held++
			if n >= acked {
				unacked[m.ID] = true
			}
		}
		c := must(b.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: topic.Name}, nil))
		drain := func() (n int) {
			for {
				ds := must(c.Receive(ctx, &mq.ReceiveOptions{Max: 32, Wait: -1}))
				if len(ds) == 0 {
					return n
				}
				for _, d := range ds {
					delete(unacked, d.ID)
				}
				n += len(ds)
				require.NoError(t, c.Ack(ctx, ds...))
			}
		}
		o.delivered += drain()
		require.Empty(t, unacked, "not delivered")
		must(b.NewProducer(nil).Send(ctx, mq.Message{Topic: topic.Name}))
		require.Equal(t, 1, drain())
	}
	must(b.Verify(ctx))
	if o.held < 2*sent && o.Newest == 0 && !o.Unknown {
		require.Equal(t, 2*sent-o.held, o.listed(), "lost, but not listed")
	}
	return o
}

func (o *outcome) listed() (n int) {
	for _, topic := range o.Topics {
		for _, gap := range topic.Gaps {
			n += int(gap.Messages)
		}
	}
	return n
}

func files(dir, pattern string) []string { return must(filepath.Glob(filepath.Join(dir, pattern))) }

func flip(path string, at func(size int) int) {
	data := must(os.ReadFile(path))
	if len(data) > 0 {
		data[at(len(data))] ^= 4
	}
	must(0, os.WriteFile(path, data, 0o600))
}

func TestIntactBrokerIsCopiedWhole(t *testing.T) {
	o := rescue(t, source(t))
	require.Equal(t, 2*sent, o.held)
	require.Equal(t, 2*(sent-acked), o.delivered)
	require.EqualValues(t, sent/50, o.Delayed)
	require.Empty(t, o.Files)
	require.Zero(t, o.Newest)
	require.False(t, o.Unknown)
	require.Empty(t, o.Topics)
	require.Empty(t, o.Groups)
}

func TestMalformedScheduleIsDroppedAndNamed(t *testing.T) {
	dir := t.TempDir()
	b := must(mq.Open(dir, nil))
	must(b.DeclareSchedule(t.Context(), "whole", mq.ScheduleConfig{Cron: "@yearly", Message: mq.Message{Topic: "reports"}}))
	require.NoError(t, b.Close())
	store := must(pebblestore.Open(dir, nil))
	var batch storage.Batch
	batch.Set(keys.Schedules.Bytes([]byte("broken")), []byte("{"))
	require.NoError(t, errors.Join(store.Apply(&batch, storage.Synced), store.Close()))

	r := must(snapshot.Salvage(t.Context(), dir, filepath.Join(t.TempDir(), "new"), quiet))
	require.Equal(t, []string{"broken"}, r.LostSchedules)
	require.Equal(t, 1, r.Schedules)
}

func TestYoungTransactionOutlastsTheDefinitionOfItsTopic(t *testing.T) {
	ctx, live, dir, to := t.Context(), t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "new")
	b := must(mq.Open(live, nil))
	p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) {
		return mq.TxUnknown, nil
	}})
	tx := must(p.Prepare(ctx, mq.Message{Topic: "orders", Body: []byte("half")}))
	require.NoError(t, os.CopyFS(dir, read(live))) // Close would unpack its bundle.
	require.NoError(t, errors.Join(p.Close(), b.Close()))
	store := must(pebblestore.Open(dir, nil))
	var batch storage.Batch
	batch.DeleteRange(keys.Topics, keys.Topics.End())
	require.NoError(t, errors.Join(store.Apply(&batch, storage.Synced), store.Close()))

	require.Empty(t, must(snapshot.Salvage(ctx, dir, to, quiet)).Transactions)
	b = must(mq.Open(to, nil))
	defer func() { require.NoError(t, b.Close()) }()
	require.NoError(t, b.ResolveTx(ctx, tx.ID(), mq.TxCommit))
	require.Equal(t, "half", string(must(b.FindByID(ctx, "salvaged-1", tx.MessageIDs()[0])).Body))
}

func TestRolledBackTransactionStaysSoThoughItsBundleComesBack(t *testing.T) {
	ctx, dir, earlier, to := t.Context(), t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "new")
	b := must(mq.Open(dir, nil))
	p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) {
		return mq.TxUnknown, nil
	}})
	tx := must(p.Prepare(ctx, mq.Message{Topic: "orders", Body: []byte("half")}))
	require.NoError(t, os.CopyFS(earlier, read(dir)))
	require.NoError(t, errors.Join(tx.Rollback(ctx), p.Close(), b.Close()))
	var batch storage.Batch // It undoes a delete, as one lost block of a table does.
	old, store := must(pebblestore.Open(earlier, nil)), must(pebblestore.Open(dir, nil))
	require.NoError(t, old.Scan(storage.Range{Start: keys.Bundles, End: keys.Bundles.End()}, func(key, value []byte) bool {
		batch.Set(bytes.Clone(key), bytes.Clone(value))
		return true
	}))
	require.NoError(t, errors.Join(store.Apply(&batch, storage.Synced), store.Close(), old.Close()))

	r := must(snapshot.Salvage(ctx, dir, to, quiet))
	require.Equal(t, []int64{0, 0, 0, 0}, []int64{int64(r.PendingTxs), r.Half, r.Halves, int64(len(r.Transactions))})
}

func TestLostLog(t *testing.T) {
	dir := source(t)
	for _, path := range files(dir, "*.log") {
		require.NoError(t, os.Remove(path))
	}
	_, err := mq.Open(dir, nil)
	require.ErrorIs(t, err, mq.ErrCorrupt)
	o := rescue(t, dir)
	require.Equal(t, 2*200, o.held)
	require.Equal(t, 2*(200-acked), o.delivered)
	require.GreaterOrEqual(t, o.Newest, uint64(2*(sent-200)))
	require.Len(t, o.Files, 1)
	require.NotZero(t, o.LastMessage)
}

func TestDamagedLogIsReadOnBothSides(t *testing.T) {
	dir := source(t)
	logs := files(dir, "*.log")
	flip(logs[len(logs)-1], func(int) int { return 50_000 })
	o := rescue(t, dir)
	require.InDelta(t, 2*sent-15, o.held, 14)
	require.Equal(t, 2*sent-o.held, o.listed())
	require.Contains(t, o.Files, filepath.Base(logs[len(logs)-1]))
}

func TestDamagedValueCostsOnlyItsBlock(t *testing.T) {
	dir := source(t)
	blobs := files(dir, "*.blob")
	flip(blobs[len(blobs)-1], func(size int) int { return size / 4 })
	o := rescue(t, dir)
	require.InDelta(t, 2*sent-10, o.held, 9)
	require.Equal(t, o.held-2*acked, o.delivered)
	require.Len(t, o.Topics, 1)
	require.Less(t, o.Topics[0].Gaps[0].After, o.Topics[0].Gaps[0].Before)
}

func TestLostManifestOrMarkerCostsNoMessage(t *testing.T) {
	for _, pattern := range []string{"MANIFEST-*", "marker.*", "POCKETMQ", "LOCK"} {
		t.Run(pattern, func(t *testing.T) {
			dir := source(t)
			for _, path := range files(dir, pattern) {
				require.NoError(t, os.Remove(path))
			}
			o := rescue(t, dir)
			require.Equal(t, 2*sent, o.held)
			require.Equal(t, 2*(sent-acked), o.delivered)
		})
	}
}

func TestAnyDamageLeavesAWorkingBroker(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	rng := rand.New(rand.NewPCG(seed, 0))
	harms := map[string]func(path string){
		"removed": func(path string) { must(0, os.Remove(path)) },
		"cut":     func(path string) { must(0, os.Truncate(path, rng.Int64N(must(os.Stat(path)).Size()+1))) },
		"flipped": func(path string) { flip(path, rng.IntN) },
	}
	source(t)
	for _, pattern := range []string{"*.sst", "*.blob", "*.log", "MANIFEST-*"} {
		names := must(fs.Glob(intact, pattern))
		require.NotEmpty(t, names, pattern)
		chosen := sample.Every(3*len(names), pattern) // one case for each kind of file
		for i, name := range names {
			for j, how := range []string{"removed", "cut", "flipped"} {
				if !chosen(3*i + j) {
					continue
				}
				t.Run(name+" "+how, func(t *testing.T) {
					dir := source(t)
					harms[how](filepath.Join(dir, name))
					require.GreaterOrEqual(t, rescue(t, dir).held, 2*(sent-100), "no file holds more than 100 of each")
				})
			}
		}
	}
}

func TestRefusalsLeaveNothingBehind(t *testing.T) {
	dir, to := source(t), filepath.Join(t.TempDir(), "new")
	refused := func(from, to string, want error) {
		t.Helper()
		_, err := snapshot.Salvage(t.Context(), from, to, quiet)
		require.ErrorIs(t, err, want)
		require.NoDirExists(t, to)
	}
	refused(dir, filepath.Join(dir, "new"), mq.ErrInvalid)
	refused(t.TempDir(), to, storage.ErrForeign)
	b := must(mq.Open(dir, nil))
	refused(dir, to, mq.ErrLocked)
	require.NoError(t, b.Close())
}
