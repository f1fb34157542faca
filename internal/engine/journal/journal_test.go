package journal_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/storage"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestChangesWaitForADemandOrForClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(storage.Written, func(j *journal.Journal) { j.Set([]byte("sealed"), nil) })
		r.do(func(j *journal.Journal) { j.Set([]byte("a"), nil) })
		pass(time.Hour)
		require.Empty(t, r.stored())

		require.NoError(t, r.journal.Close())
		require.Equal(t, []string{"a", "sealed"}, r.stored())
		require.Equal(t, []storage.Durability{storage.Synced}, r.applied)
		require.Equal(t, 1, r.closes)
	})
}

func TestChangesGatherBehindARunningCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(storage.Synced, nil)
		r.gate = make(chan struct{})
		first := r.set("a", storage.Written)
		second := r.set("b", storage.Synced)
		require.NotSame(t, first, second)
		require.Same(t, second, r.set("c", storage.Written))
		r.do(func(j *journal.Journal) {
			require.Same(t, first, j.Demand(1, storage.Written))
			require.Same(t, second, j.Demand(1, storage.Synced), "the running commit does not sync")
		})

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, second.Wait(cancelled), context.Canceled)
		require.Zero(t, r.confirmed)

		close(r.gate)
		require.NoError(t, wait(second))
		synctest.Wait() // waiters are released just before the hook runs
		require.Equal(t, []string{"a", "b", "c"}, r.stored())
		require.Equal(t, []storage.Durability{storage.Written, storage.Synced}, r.applied)
		require.EqualValues(t, 2, r.confirmed)
		r.do(func(j *journal.Journal) { require.Nil(t, j.Demand(2, storage.Synced)) })
		require.NoError(t, r.journal.Close())
	})
}

func TestBatchIsConfirmedAtTheConfiguredDurability(t *testing.T) {
	for name, c := range map[string]struct {
		confirm, demand storage.Durability
		atOnce          journal.Ticket
		laterSyncs      int
	}{
		"written is enough":     {storage.Written, storage.Written, 1, 1},
		"written is not enough": {storage.Synced, storage.Written, 0, 1},
		"synced is enough":      {storage.Synced, storage.Synced, 1, 0},
		"synced is more":        {storage.Written, storage.Synced, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(c.confirm, nil)
				require.NoError(t, wait(r.set("a", c.demand)))
				pass(syncInterval - 1)
				r.do(func(*journal.Journal) {
					require.Equal(t, c.atOnce, r.confirmed)
					require.Zero(t, r.syncs)
				})
				pass(1)
				r.do(func(j *journal.Journal) {
					require.EqualValues(t, 1, r.confirmed)
					require.Nil(t, j.Demand(1, storage.Synced))
				})
				pass(time.Hour)
				require.Equal(t, c.laterSyncs, r.syncs, "an idle journal should leave the disk alone")

				r.do(func(j *journal.Journal) { j.Confirm() })
				require.Equal(t, []storage.Durability{c.demand, c.confirm}, r.applied)
				require.NoError(t, r.journal.Close())
			})
		})
	}
}

func TestFailureIsForGoodAndStoresNothingMore(t *testing.T) {
	anything := func(_, _ []byte) bool { return true }
	for name, c := range map[string]struct {
		trigger func(*journal.Journal)
		want    error
	}{
		"Get":     {func(j *journal.Journal) { j.Get([]byte("kept")) }, errDisk},
		"Scan":    {func(j *journal.Journal) { j.Scan([]byte("a"), []byte("z"), anything) }, errDisk},
		"Apply":   {func(j *journal.Journal) { j.Confirm() }, errDisk},
		"Sync":    {func(*journal.Journal) {}, errDisk},
		"Corrupt": {func(j *journal.Journal) { j.Corrupt([]byte("kept")) }, storage.ErrCorrupt},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(storage.Written, nil)
				require.NoError(t, wait(r.set("kept", storage.Written)))
				r.do(func(j *journal.Journal) {
					r.broken = name
					j.Set([]byte("lost"), nil)
					c.trigger(j)
				})
				pass(syncInterval)
				require.Equal(t, 1, r.closes, "a failed store should be closed at once")

				r.broken = ""
				require.ErrorIs(t, wait(r.set("later", storage.Synced)), c.want)
				r.do(func(j *journal.Journal) {
					j.Fail(context.Canceled)
					require.ErrorIs(t, j.Err(), c.want)
					_, ok := j.Get([]byte("kept"))
					require.False(t, ok)
				})
				require.NoError(t, r.journal.Close())
				require.Equal(t, []string{"kept"}, r.stored())
				require.EqualValues(t, 1, r.confirmed)
				require.Len(t, r.failures, 1)
				require.ErrorIs(t, r.failures[0], c.want)
			})
		})
	}
}

func TestFailedCommitFailsTheOneBehindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(storage.Synced, nil)
		r.gate, r.broken = make(chan struct{}), "Apply"
		first, second := r.set("a", storage.Synced), r.set("b", storage.Synced)
		close(r.gate)
		require.ErrorIs(t, wait(first), errDisk)
		require.ErrorIs(t, wait(second), errDisk)
		require.NoError(t, r.journal.Close())
		require.Len(t, r.applied, 1)
	})
}

func TestFailureWhileSealingDropsTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(storage.Synced, func(j *journal.Journal) { j.Fail(errDisk) })
		r.do(func(j *journal.Journal) { j.Set([]byte("a"), nil) })
		require.ErrorIs(t, r.journal.Close(), errDisk)
		require.Empty(t, r.applied)
	})
}
