package dedup_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/dedup"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// gatedStore makes each write wait for its result once it is shut, and can fail reads.
type gatedStore struct {
	storage.Store
	results          chan error
	shut, unreadable atomic.Bool
}

func newGatedStore() *gatedStore {
	return &gatedStore{Store: memstore.New(), results: make(chan error)}
}

func (s *gatedStore) Apply(b *storage.Batch, d storage.Durability) error {
	if s.shut.Load() {
		if err := <-s.results; err != nil {
			return err
		}
	}
	return s.Store.Apply(b, d)
}

func (s *gatedStore) Get(key []byte) ([]byte, error) {
	if s.unreadable.Load() {
		return nil, errBroken
	}
	return s.Store.Get(key)
}

func TestConfirmedChangesSurviveAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		on := func(disk *simdisk.Disk) *fixture {
			store, err := disk.Open()
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, store.Close()) })
			return rigOn(t, store)
		}
		disk := simdisk.New()
		r := on(disk)
		require.True(t, r.runs("k"))
		require.True(t, on(disk.CutPower()).seen("k"))
		require.NoError(t, r.Forget(t.Context(), "k"))
		require.False(t, on(disk.CutPower()).seen("k"))
	})
}

func TestConcurrentCallsShareASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newGatedStore()
		r := rigOn(t, store)
		store.shut.Store(true)
		var calls []chan outcome
		for n := range 50 {
			calls = append(calls, r.launch(t.Context(), strconv.Itoa(n), succeed))
			require.Empty(t, calls[n])
		}
		store.results <- nil // the first call's
		store.results <- nil // that of all the others
		for _, done := range calls {
			require.Equal(t, outcome{true, nil}, <-done)
		}
		store.shut.Store(false)
	})
}

func TestMarkThatFailsToBeWrittenSuppressesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newGatedStore()
		r := rigOn(t, store)
		store.shut.Store(true)
		first, second := r.launch(t.Context(), "k", succeed), r.launch(t.Context(), "k", succeed)
		require.False(t, r.seen("k"))
		store.results <- errBroken

		got := <-first
		require.True(t, got.ran)
		require.ErrorIs(t, got.err, mq.ErrOutcomeUnknown)
		require.ErrorIs(t, got.err, errBroken)
		require.ErrorIs(t, (<-second).err, mq.ErrUnavailable)
		r.requireRefusal("k", mq.ErrUnavailable)

		store.shut.Store(false)
		r.restart()
		require.True(t, r.runs("k"))
	})
}

// failWrites makes the disk refuse all changes.
func failWrites(disk *simdisk.Disk, cause error) {
	disk.Intercept(func(op simdisk.Op) error {
		if op.Changes() {
			return op.Failure(cause)
		}
		return nil
	})
}

func rigOnDisk(t *testing.T, disk *simdisk.Disk) *fixture {
	return newFixture(t, func(o *dedup.Options) (*dedup.Guard, error) {
		store, err := disk.Open()
		require.NoError(t, err)
		return dedup.OpenStore(store, o)
	})
}

func TestGuardRecoversFromAFullDiskAndMarksWhatSucceededMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		r := rigOnDisk(t, disk)
		require.True(t, r.runs("before"))
		working := func(d time.Duration) func(context.Context) error {
			return func(context.Context) error {
				time.Sleep(d)
				return nil
			}
		}
		during := r.launch(dedup.WithGroup(t.Context(), "billing"), "during", working(time.Second))
		across := r.launch(t.Context(), "across", working(11*time.Minute))

		failWrites(disk, syscall.ENOSPC)
		require.ErrorIs(t, (<-r.launch(t.Context(), "first", succeed)).err, mq.ErrOutcomeUnknown)
		require.ErrorIs(t, (<-during).err, mq.ErrOutcomeUnknown)
		time.Sleep(10 * time.Minute)
		r.requireRefusal("new", mq.ErrUnavailable)

		disk.Intercept(nil)
		time.Sleep(5 * time.Second)
		second := r.launch(t.Context(), "across", succeed)
		require.Equal(t, outcome{true, nil}, <-across)
		require.Equal(t, outcome{false, nil}, <-second)
		require.True(t, r.runs("new"))
		after := rigOnDisk(t, disk.CutPower())
		for _, key := range []string{"before", "first", "during", "across", "new"} {
			require.False(t, r.runs(key), key)
			require.True(t, after.seen(key), key)
		}
	})
}

func TestGuardGivesUpOnAnErrorThatLastsAndFreesItsDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		r := rigOnDisk(t, disk)
		require.True(t, r.runs("before"))
		failWrites(disk, syscall.EIO)
		require.ErrorIs(t, (<-r.launch(t.Context(), "k", succeed)).err, mq.ErrOutcomeUnknown)
		time.Sleep(6 * time.Minute)
		disk.Intercept(nil)
		time.Sleep(time.Minute)
		r.requireRefusal("k", syscall.EIO)
		require.True(t, rigOnDisk(t, disk).seen("before"))
	})
}

func TestFailedLookUpDoesNotRunTheFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newGatedStore()
		r := rigOn(t, store)
		require.True(t, r.runs("k"))
		store.unreadable.Store(true)
		r.requireRefusal("k", errBroken)
	})
}

// Each bubble's clock starts at the same moment, so the second one finds it set back.
func TestClockSetBackDoesNotReviveAKey(t *testing.T) {
	store := memstore.New()
	synctest.Test(t, func(t *testing.T) {
		r := rigOn(t, store)
		require.True(t, r.runs("old"))
		time.Sleep(window / 2)
		require.True(t, r.runs("young"))
		require.True(t, r.runs("young too"))
		time.Sleep(window / 2)
		require.True(t, r.runs("latest"))
	})
	synctest.Test(t, func(t *testing.T) {
		r := rigOn(t, store)
		require.False(t, r.seen("old"))
		require.True(t, r.seen("young"))
	})
}
