package suite_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

// sampled returns which faults of a sweep to try: one in n, and fewer under the race detector. A failure names its fault.
func sampled(t *testing.T, n int) func(i int) bool {
	if sample.Race() {
		n = n*8 + 1
	}
	return sample.Every(n, t.Name())
}

// progress counts the steps of a workload that must be there after a power cut, that must after a kill, and that may be.
type progress struct{ durable, confirmed, begun int }

// run takes the steps up to the first that fails, and reports each change of progress.
func (w *workload) run(flush mq.FlushMode, report func(progress)) error {
	var at progress
	for _, step := range w.steps {
		at.begun++
		report(at)
		if err := step.do(); err != nil {
			if !errors.Is(err, mq.ErrOutcomeUnknown) {
				at.begun--
				report(at)
			}
			return fmt.Errorf("step %d, %s: %w", at.confirmed, step.name, err)
		}
		at.confirmed++
		if step.durable == always && w.broker.Err() == nil || step.name == "close" && errors.Is(w.broker.Err(), mq.ErrClosed) ||
			step.durable == underFlushSync && flush == mq.FlushSync {
			at.durable = at.confirmed
		}
		report(at)
	}
	return nil
}

// requireBetween checks that a disk looks as it did after at least and at most so many steps.
func requireBetween(t *testing.T, history []string, least, most int, disk *simdisk.Disk, fault string) {
	t.Helper()
	got, err := dump(t.Context(), onDisk(disk))
	require.NoError(t, err, fault)
	if !slices.Contains(history[least:most+1], got) {
		require.Equal(t, history[least], got, "%s: %d to %d steps should be there, not %d", fault, least, most, slices.Index(history, got))
	}
}

func describeOp(n int, op simdisk.Op) string {
	return fmt.Sprintf("operation %d (kind %d on %s)", n, op.Kind, op.Path)
}

func TestCrashAtEveryOperationKeepsWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	for mode, flush := range flushModesByName {
		t.Run(mode, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				type crash struct {
					progress
					where             string
					killed, torn, cut *simdisk.Disk
				}
				var (
					mu      sync.Mutex
					at      progress
					crashes []crash
				)
				disk, written, rng := smallMemtableDisk(), map[string]bool{}, rand.New(rand.NewPCG(rand.Uint64(), 0))
				capture := func(where string) {
					crashes = append(crashes, crash{at, where, disk.Kill(), disk.Tear(50, rng), disk.CutPower()})
				}
				disk.Intercept(func(op simdisk.Op) error {
					mu.Lock()
					defer mu.Unlock()
					if op.Changes() { // a crash before a read is one before the next change
						written[path.Ext(op.Path)] = true
						capture(describeOp(len(crashes), op))
					}
					return nil
				})
				w := newWorkload(t.Context(), onDisk(disk), flush)
				defer w.close()
				require.NoError(t, w.run(flush, func(p progress) {
					mu.Lock()
					defer mu.Unlock()
					at = p
				}))
				capture("the end")
				require.Subset(t, written, map[string]bool{".log": true, ".sst": true, ".blob": true})

				history, chosen := workloadHistory(t), sampled(t, 7)
				for i, c := range crashes {
					if chosen(i) {
						requireBetween(t, history, c.confirmed, c.begun, c.killed, "kill before "+c.where)
						requireBetween(t, history, c.durable, c.begun, c.torn, "torn power cut before "+c.where)
						requireBetween(t, history, c.durable, c.begun, c.cut, "power cut before "+c.where)
					}
				}
				t.Logf("%d operations", len(crashes))
			})
		})
	}
}

func TestErrorAtEveryOperationTellsTheOutcome(t *testing.T) {
	t.Parallel()
	for mode, flush := range flushModesByName {
		for name, lasting := range map[string]bool{"once": false, "for good": true} {
			t.Run(mode+"/"+name, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					history, chosen, n := workloadHistory(t), sampled(t, 23), 0
					for ; !chosen(n) || failOperation(t, history, flush, n, lasting); n++ {
					}
					require.Greater(t, n, 200)
					t.Logf("%d operations", n)
				})
			})
		}
	}
}

// failOperation runs the workload with an I/O error at an operation, and reports whether there were that many.
func failOperation(t *testing.T, history []string, flush mq.FlushMode, n int, lasting bool) bool {
	var count atomic.Int64
	var failed atomic.Pointer[simdisk.Op]
	disk := smallMemtableDisk()
	disk.Intercept(func(op simdisk.Op) error {
		i := int(count.Add(1)) - 1
		if i == n {
			failed.Store(&op)
		}
		if i == n || lasting && i > n {
			return op.Failure(syscall.EIO)
		}
		return nil
	})
	var at progress
	w := newWorkload(t.Context(), onDisk(disk), flush)
	err := errors.Join(w.run(flush, func(p progress) { at = p }), w.close())
	synctest.Wait()
	disk.Intercept(nil)
	if failed.Load() == nil {
		require.NoError(t, err)
		return false
	}
	fault := fmt.Sprintf("error at %s, which gave %v", describeOp(n, *failed.Load()), err)
	if err != nil {
		require.ErrorIs(t, err, syscall.EIO, fault)
		require.NotErrorIs(t, err, mq.ErrCorrupt, fault)
	}
	requireBetween(t, history, at.durable, at.begun, disk.CutPower(), "power cut after an "+fault)
	requireBetween(t, history, at.confirmed, at.begun, disk, fault)
	return true
}
