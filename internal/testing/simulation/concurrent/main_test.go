package concurrent

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

var (
	seedFlag    = flag.Uint64("seed", 0, "run this seed alone")
	fromFlag    = flag.Uint64("from", 1, "the first seed")
	crashesFlag = sample.Flag("crashes", 300, 1500, "crash a single broker this many times")
	faultsFlag  = sample.Flag("cluster-faults", 6, 16, "give clusters this many faults")
	fillsFlag   = sample.Flag("full-disks", 1, 2, "fill this many small disks")
	storeFlag   = flag.String("store", "", `use only this store: "memory" or "pebble"`)
	shownFlag   = flag.Int("shown", 20, "how many faults a failure shows")
	failsFlag   = flag.Int("failures", 1, "stop after this many seeds have failed")
)

// TestMain keeps to one processor, on which goroutines take their turns in much the same order each time.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	m.Run()
}

func TestCrashesAndPassingErrors(t *testing.T) {
	sum := runSeeds(t, 8, func(sum *totals) bool { return sum.allCrashes() >= crashesFlag() }, simulateCrashes)
	if sum.runs >= 10 && sum.counts[pushBatches] == 0 {
		t.Error("no push worker has fetched a batch")
	}
}

func TestSmallDisk(t *testing.T) {
	runSeeds(t, 5, func(sum *totals) bool { return sum.runs >= fillsFlag() }, simulatePressure)
}

func TestClusterFaults(t *testing.T) {
	runSeeds(t, 2, func(sum *totals) bool { return sum.allClusterFaults() >= faultsFlag() }, simulateCluster)
}

func TestClusterWithWrongDisks(t *testing.T) {
	runSeeds(t, 8, func(sum *totals) bool { return sum.runs >= 4+faultsFlag()/20 }, simulateWrongDisks)
}

// runSeeds runs one seed after another until there have been enough. One seed in pebbleEvery uses Pebble.
func runSeeds(t *testing.T, pebbleEvery uint64, enough func(*totals) bool, simulate func(*run)) *totals {
	only := storeKind(*storeFlag)
	if only != "" && only != inMemory && only != onPebble {
		t.Fatalf("-store is %q; it must be %q or %q", only, inMemory, onPebble)
	}
	first := *fromFlag
	if *seedFlag != 0 {
		first = *seedFlag
		enough = func(sum *totals) bool { return sum.runs > 0 }
	}
	sum, began, failures := newTotals(), time.Now(), 0
	for ; !enough(sum) && failures < *failsFlag; sum.runs++ {
		seed, store := first+uint64(sum.runs), only
		if store == "" {
			store = inMemory
			if seed%pebbleEvery == 0 {
				store = onPebble
			}
		}
		if failure := runSeed(t, seed, store, sum, simulate); failure != "" {
			failures++
			t.Errorf("seed %d has failed; repeat it with -run %s -seed %[1]d -store %[3]s -count 20\n%s", seed, t.Name(), store, failure)
		}
	}
	t.Logf("%d seeds from %d, in %v\n%v", sum.runs, first, time.Since(began).Round(time.Second/10), sum)
	return sum
}

// hangTime is the real time after which a seed counts as stuck. Virtual time stands still while a goroutine spins,
// or waits for a mutex.
const hangTime = 3 * time.Minute

func runSeed(t *testing.T, seed uint64, store storeKind, sum *totals, simulate func(*run)) (failure string) {
	watchdog := time.AfterFunc(hangTime, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d of %s hangs", seed, t.Name()))
	})
	defer watchdog.Stop()
	defer func() {
		if value := recover(); value != nil {
			panic(fmt.Sprintf("seed %d: %v\n%s", seed, value, failure))
		}
	}()
	synctest.Test(t, func(*testing.T) {
		r := newRun(seed, store, sum)
		simulate(r)
		r.with(func() {
			failure = r.failure
			sum.counts[messagesSent] += len(r.messages)
		})
		time.Sleep(time.Minute) // Handlers and timers of processes that have ended run out.
	})
	return failure
}

// counter names something that the runs count.
type counter string

const (
	messagesSent       counter = "messages"
	deliveries         counter = "deliveries"
	deadLetters        counter = "dead letters"
	pushBatches        counter = "push batches"
	clockSteps         counter = "clock steps"
	lostLogs           counter = "lost logs"
	unconfirmedRecalls counter = "recalls: took effect unconfirmed"
	fullDisks          counter = "times that sends have filled the disk"
)

var (
	shortSends = [...]counter{no: "short contexts: refused", maybe: "short contexts: outcome unknown", yes: "short contexts: confirmed"}
	recalls    = [...]counter{no: "recalls: refused", maybe: "recalls: outcome unknown", yes: "recalls: confirmed"}
)

// totals is guarded by the lock of the running seed's ledger.
type totals struct {
	runs          int
	counts        map[counter]int
	crashes       map[crashClass]int
	clusterFaults map[storeKind]int
	largestBatch  int
	mostHeld      int64
}

type crashClass struct {
	store storeKind
	flush mq.FlushMode
	kind  crashKind
}

func newTotals() *totals {
	return &totals{counts: map[counter]int{}, crashes: map[crashClass]int{}, clusterFaults: map[storeKind]int{}}
}

func (t *totals) add(c counter) { t.counts[c]++ }

func (t *totals) allCrashes() (n int) {
	for _, count := range t.crashes {
		n += count
	}
	return n
}

func (t *totals) allClusterFaults() int { return t.clusterFaults[inMemory] + t.clusterFaults[onPebble] }

func (t *totals) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if n := t.allCrashes(); n > 0 {
		fmt.Fprintf(w, "crashes\t%d\n", n)
		for _, store := range []storeKind{inMemory, onPebble} {
			for _, flush := range []mq.FlushMode{mq.FlushSync, mq.FlushAsync} {
				count := func(kind crashKind) int { return t.crashes[crashClass{store, flush, kind}] }
				fmt.Fprintf(w, "  %s, %s\t%d kills, %d power cuts, %d torn tails\n", store, flush, count(kill), count(powerCut), count(tornTail))
			}
		}
	}
	if n := t.allClusterFaults(); n > 0 {
		fmt.Fprintf(w, "cluster faults\t%d, of which %d on Pebble\n", n, t.clusterFaults[onPebble])
	}
	for _, c := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(w, "%s\t%d\n", c, t.counts[c])
	}
	fmt.Fprintf(w, "bytes in the largest batch\t%d\n", t.largestBatch)
	if t.mostHeld > 0 {
		fmt.Fprintf(w, "most bytes of heap held\t%d\n", t.mostHeld)
	}
	_ = w.Flush() // A builder does not fail.
	return text.String()
}
