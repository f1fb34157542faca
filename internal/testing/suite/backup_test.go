package suite_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestBackupUnderLoadHoldsAllThatWasConfirmed(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		state := r.fillWithEveryState()

		var mu sync.Mutex
		var confirmed []mq.MessageID
		var senders sync.WaitGroup
		busy, backedUp := make(chan struct{}), make(chan struct{})
		for range 4 {
			senders.Go(func() {
				for range 2000 {
					sent, err := r.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "load", Body: make([]byte, 8<<10)})
					assert.NoError(t, err)
					mu.Lock()
					confirmed = append(confirmed, sent.ID)
					if len(confirmed) == 300 { // several of the backup's batches
						close(busy)
					}
					mu.Unlock()
					select {
					case <-backedUp:
						return
					default:
					}
				}
			})
		}
		<-busy
		mu.Lock()
		before := slices.Clone(confirmed)
		mu.Unlock()
		dir := filepath.Join(t.TempDir(), "new", "backup")
		err := r.Backup(t.Context(), dir)
		close(backedUp)
		senders.Wait()
		require.NoError(t, err)

		r.moveTo(dirSite(dir))
		require.NoError(t, errorOf(r.Verify(t.Context())))
		restored := each(r.stored("load"), func(d *mq.Delivery) mq.MessageID { return d.ID })
		require.Subset(t, restored, before)
		require.Subset(t, confirmed, restored)

		c := r.simple()
		require.Empty(t, c.ready(), "the lease, the retry, the timer and the transaction hold their messages back")
		c.ack(&mq.Delivery{Receipt: state.leased.Receipt})
		require.True(t, r.sendMessages(mq.Message{Topic: topic, DedupKey: "once"})[0].Duplicate)
		require.Equal(t, []string{"dead"}, bodies(r.deadLetters()))
		require.NoError(t, r.ResolveTx(t.Context(), state.tx, mq.TxCommit))
		require.Equal(t, []string{"half#1"}, tries(c.drain()))
		pass(time.Hour)
		require.Equal(t, []string{"A:0#2", "A:1#1", "A:2#1"}, tries(c.drain()))
		pass(time.Hour)
		require.Equal(t, []string{"later#1"}, tries(c.drain()))
	})
}

func TestRestoreReusesNoID(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		seen := map[mq.MessageID]bool{}
		send := func() {
			for _, sent := range r.sendMessages(msg("now"), mq.Message{Topic: topic, Delay: time.Hour}) {
				require.False(t, seen[sent.ID], "ID %s is used twice", sent.ID)
				seen[sent.ID] = true
			}
		}
		send()
		backup := dirSite(t.TempDir())
		require.NoError(t, r.Backup(t.Context(), string(backup)))
		send()
		for range 2 {
			r.moveTo(backup.image(t))
			send()
		}
	})
}

func TestBackupLeavesAnOccupiedPlaceAlone(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		dir, earlier := t.TempDir(), t.TempDir()
		file := filepath.Join(dir, "notes")
		require.NoError(t, os.WriteFile(file, []byte("mine"), 0o600))
		r.send("first")
		require.NoError(t, r.Backup(t.Context(), earlier))
		r.send("second")

		for place, want := range map[string]string{"": "name is empty", file: "is a file", dir: `such as "notes"`, earlier: "holds files"} {
			err := r.Backup(t.Context(), place)
			require.ErrorIs(t, err, mq.ErrInvalid)
			require.ErrorContains(t, err, want)
		}
		require.Len(t, must(os.ReadDir(dir)), 1)
		require.Equal(t, "mine", string(must(os.ReadFile(file))))
		r.moveTo(dirSite(earlier))
		require.Equal(t, []string{"first"}, bodies(r.stored(topic)))
	})
}

// watchedExport is a store that calls midway when a scan of all of it has passed 2 MiB. An error ends the scan.
type watchedExport struct {
	storage.Store
	midway func() error
}

func (s *watchedExport) Scan(r storage.Range, visit func(key, value []byte) bool) (err error) {
	if r.Start != nil || r.End != nil {
		return s.Store.Scan(r, visit)
	}
	passed := 0
	scanErr := s.Store.Scan(r, func(key, value []byte) bool {
		passed += len(value)
		if passed > 2<<20 && s.midway != nil {
			err = s.midway()
			s.midway = nil
		}
		return err == nil && visit(key, value)
	})
	if err != nil {
		return err
	}
	return scanErr
}

func (s *watchedExport) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(s, o) }
func (s *watchedExport) image(*testing.T) site                  { panic("not needed") }

func newWatchedExport(t *testing.T) (*rig, *watchedExport) {
	store := &watchedExport{Store: memstore.New()}
	r := newRig(t, store, mq.Options{})
	r.sendMessages(slices.Repeat([]mq.Message{{Topic: topic, Body: bytes.Repeat([]byte("x"), 64<<10)}}, 64)...)
	return r, store
}

func TestInterruptedBackupLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, want := range []error{context.Canceled, mq.ErrClosed, errBoom} {
		for _, below := range []string{"", "new/backup"} {
			t.Run(fmt.Sprintf("%v in %q", want, below), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r, store := newWatchedExport(t)
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					store.midway = map[error]func() error{
						context.Canceled: func() error { cancel(); return nil },
						mq.ErrClosed:     func() error { go r.Close(); <-r.Done(); return nil },
						errBoom:          func() error { return errBoom },
					}[want]
					root := t.TempDir()
					require.ErrorIs(t, r.Backup(ctx, filepath.Join(root, below)), want)
					require.Empty(t, must(os.ReadDir(root)))
				})
			})
		}
	}
}

func TestUnfinishedBackupIsNeitherOpenedNorOverwritten(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, store := newWatchedExport(t)
		dir := dirSite(t.TempDir())
		var unfinished site
		store.midway = func() error {
			pass(0)
			unfinished = dir.image(t)
			assert.ErrorIs(t, r.Backup(t.Context(), string(dir)), mq.ErrInvalid)
			return nil
		}
		require.NoError(t, r.Backup(t.Context(), string(dir)))

		_, err := unfinished.open(nil)
		require.ErrorIs(t, err, mq.ErrInvalid)
		require.ErrorContains(t, err, "unfinished backup")
		r.moveTo(dir)
		require.Len(t, r.stored(topic), 64)
	})
}
