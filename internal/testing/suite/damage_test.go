package suite_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

// usedDisk is the disk of the whole workload, to be damaged.
type usedDisk struct {
	*simdisk.Disk
	history []string // ends with what the disk holds
	// openLog is the log file that was being written at the crash, if there was one.
	openLog string
}

// eachUsedDisk runs a test on the disk that a crash leaves, and on the one that Close does.
func eachUsedDisk(t *testing.T, test func(*testing.T, usedDisk)) {
	t.Parallel()
	for name, crashed := range map[string]bool{"crashed": true, "closed": false} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				disk, history := smallMemtableDisk(), workloadHistory(t)
				w := newWorkload(t.Context(), onDisk(disk), mq.FlushSync)
				defer w.close()
				last := len(w.steps) - 1
				w.steps = w.steps[:last] // all but Close
				require.NoError(t, w.run(mq.FlushSync, func(progress) { synctest.Wait() }))
				if crashed {
					test(t, usedDisk{disk.CutPower(), history[:last+1], slices.Max(disk.Files(".log"))})
				} else {
					require.NoError(t, w.close())
					test(t, usedDisk{disk, history[:last+1], ""})
				}
			})
		})
	}
}

// lostSteps returns how many steps are silently missing from a damaged copy, or that it was refused.
func (w usedDisk) lostSteps(t *testing.T, damaged *simdisk.Disk, fault string) (lost int, refused bool) {
	t.Helper()
	got, err := dump(t.Context(), onDisk(damaged))
	if err != nil {
		require.ErrorIs(t, err, mq.ErrCorrupt, fault)
		return 0, true
	}
	for lost := range w.history {
		if w.history[len(w.history)-1-lost] == got {
			return lost, false
		}
	}
	require.Equal(t, w.history[len(w.history)-1], got, "%s gave a state that never was", fault)
	return 0, false
}

// places returns a share of the offsets in a file: of 200 that are spread evenly, and of its last 400.
func (w usedDisk) places(t *testing.T, name string) (offsets []int) {
	size := 0
	require.NoError(t, w.Kill().Edit(name, func(data []byte) []byte { size = len(data); return data }))
	spread, tail, small := sampled(t, 100), sampled(t, 400), sampled(t, 13)
	for i, at := 0, 0; at < size; i, at = i+1, at+max(size/200, 1) {
		if spread(i) {
			offsets = append(offsets, at)
		}
	}
	for at := max(size-400, 0); at < size; at++ {
		if tail(at) || size < 100 && small(at) {
			offsets = append(offsets, at)
		}
	}
	slices.Sort(offsets)
	return slices.Compact(offsets)
}

func TestBitFlipInAnyFileIsHarmlessOrReported(t *testing.T) {
	eachUsedDisk(t, func(t *testing.T, w usedDisk) {
		var flips, lossy int
		var reported []string
		for _, name := range w.Files("") {
			for _, at := range w.places(t, name) {
				damaged, fault := w.Kill(), fmt.Sprintf("a flip in byte %d of %s", at, name)
				require.NoError(t, damaged.Edit(name, func(data []byte) []byte { data[at] ^= 1 << (at % 8); return data }))
				lost, refused := w.lostSteps(t, damaged, fault)
				flips++
				if refused {
					reported = append(reported, name)
				} else if lost > 0 {
					// Nothing vouches for the last commit before a crash, so damage to it passes for a torn write.
					require.Equal(t, w.openLog, name, "%s lost %d steps", fault, lost)
					require.Equal(t, 1, lost, fault)
					lossy++
				}
			}
		}
		t.Logf("%d flips: %d reported, %d lost the last commit", flips, len(reported), lossy)
		if !sample.Race() { // which tries too few
			for _, kind := range []string{".log", ".sst", ".blob", "MANIFEST", "POCKETMQ"} {
				require.Contains(t, strings.Join(reported, " "), kind, "no flip hit data in use")
			}
		}
	})
}

func TestTruncatedFileIsHarmlessOrReported(t *testing.T) {
	eachUsedDisk(t, func(t *testing.T, w usedDisk) {
		var cuts, reported int
		for _, name := range w.Files("") {
			for _, size := range append(w.places(t, name), 0) {
				damaged, fault := w.Kill(), fmt.Sprintf("cutting %s to %d bytes", name, size)
				require.NoError(t, damaged.Edit(name, func(data []byte) []byte { return data[:size] }))
				lost, refused := w.lostSteps(t, damaged, fault)
				cuts++
				if refused {
					reported++
				} else if name != w.openLog { // whose length is recorded nowhere else
					require.Zero(t, lost, fault)
				}
			}
		}
		t.Logf("%d cuts: %d reported", cuts, reported)
		require.Positive(t, reported)
	})
}

func TestMissingFileIsHarmlessOrReported(t *testing.T) {
	eachUsedDisk(t, func(t *testing.T, w usedDisk) {
		for _, name := range w.Files("") {
			damaged, fault := w.Kill(), "removing "+name
			require.NoError(t, damaged.Remove(name))
			if name == "POCKETMQ" {
				require.ErrorIs(t, errorOf(simSite{damaged}.open(nil)), mq.ErrCorrupt, fault)
				continue
			}
			if lost, _ := w.lostSteps(t, damaged, fault); name != w.openLog {
				require.Zero(t, lost, fault)
			}
		}
	})
}
