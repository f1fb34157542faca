package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

var (
	seedFlag    = flag.Uint64("seed", 0, "run this seed alone")
	fromFlag    = flag.Uint64("from", 1, "the first seed")
	crashesFlag = sample.Flag("crashes", 300, 800, "run seeds until there have been this many crashes")
	storeFlag   = flag.String("store", "", `run only the seeds that use this store: "memory" or "pebble"`)
	shownFlag   = flag.Int("steps", 60, "how many steps a failure shows")
)

// TestMain keeps to one processor, on which goroutines take their turns in nearly the same order each time.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}

func TestRandomRunsKeepEveryPromise(t *testing.T) {
	sum, only, began := newTotals(), storeKind(*storeFlag), time.Now()
	if *seedFlag != 0 {
		run(t, *seedFlag, sum)
		return
	}
	if only != "" && only != inMemory && only != onPebble {
		t.Fatalf("-store is %q; it must be %q or %q", only, inMemory, onPebble)
	}
	seed := *fromFlag
	for ; sum.allCrashes() < crashesFlag(); seed++ {
		if only == "" || only == storeOf(seed) {
			run(t, seed, sum)
		}
	}
	t.Logf("seeds %d to %d, in %v\n%v", *fromFlag, seed-1, time.Since(began).Round(time.Second), sum)
}

type totals struct {
	runs, steps, deliveries, reopens int
	crashes                          map[crashClass]int
}

type crashClass struct {
	store  storeKind
	flush  mq.FlushMode
	kind   crashKind
	moment moment
}

func newTotals() *totals { return &totals{crashes: map[crashClass]int{}} }

func (t *totals) allCrashes() (n int) {
	for count := range maps.Values(t.crashes) {
		n += count
	}
	return n
}

func (t *totals) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d runs, %d steps, %d deliveries, %d clean reopens, %d crashes\n", t.runs, t.steps, t.deliveries, t.reopens, t.allCrashes())
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\t\t\t%s\t%s\t%s\n", atRest, midCall, inOpening)
	for _, store := range []storeKind{inMemory, onPebble} {
		for _, flush := range slices.Sorted(maps.Keys(flushNames)) {
			for _, kind := range []crashKind{kill, powerCut, tornTail} {
				count := func(at moment) int { return t.crashes[crashClass{store, flush, kind, at}] }
				fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%d\n", store, flushNames[flush], kind, count(atRest), count(midCall), count(inOpening))
			}
		}
	}
	_ = w.Flush() // a builder does not fail
	return text.String()
}
