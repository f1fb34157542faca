package suite_test

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"runtime/debug"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestMain(m *testing.M) {
	if plan, ok := os.LookupEnv(childEnv); ok {
		os.Exit(childMain(plan))
	}
	debug.SetGCPercent(400) // which saves time at the cost of memory
	goleak.VerifyTestMain(m)
}

// backends is what every behaviour test runs against.
var backends = []struct {
	name    string
	newSite func(*testing.T) site
}{
	{"memory", newMemorySite},
	{"pebble", newDirSite},
	{"remote", newRemoteSite},
	{"cluster", newClusterSite},
	{"sharded", newShardedSite},
}

// site is the place where a broker keeps its data from one run to the next.
type site interface {
	open(*mq.Options) (*mq.Broker, error)
	// image returns a copy, as the death of the process would leave it. The broker is idle.
	image(*testing.T) site
}

type memorySite struct{ store *memstore.Store }

func newMemorySite(*testing.T) site { return memorySite{memstore.New()} }

func (s memorySite) open(o *mq.Options) (*mq.Broker, error) {
	return mq.OpenStore(keptOpen{s.store}, o)
}
func (s memorySite) image(*testing.T) site { return memorySite{s.store.Clone()} }

// keptOpen is a store that outlives its broker.
type keptOpen struct{ storage.Store }

func (keptOpen) Close() error { return nil }

type dirSite string

func newDirSite(t *testing.T) site { return dirSite(t.TempDir()) }

func (s dirSite) open(o *mq.Options) (*mq.Broker, error) { return mq.Open(string(s), o) }

func (s dirSite) image(t *testing.T) site {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(string(s))))
	return dirSite(dir)
}

// suite runs a test against the backends, in parallel and in virtual time.
func suite(t *testing.T, test func(*testing.T, *rig)) { suiteWith(t, mq.Options{}, test) }

// suiteWith always runs a test in memory. Short of the whole matrix, a share of the seeds takes each other backend.
func suiteWith(t *testing.T, opts mq.Options, test func(*testing.T, *rig)) {
	share := 8
	if sample.Race() {
		share = 24
	}
	onBackends(t, opts, test, func(backend string) bool { return sample.OneIn(share, t.Name()+"/"+backend) })
}

// largeSuite is suiteWith for a test that takes seconds. No seed takes it beyond memory.
func largeSuite(t *testing.T, opts mq.Options, test func(*testing.T, *rig)) {
	onBackends(t, opts, test, func(string) bool { return false })
}

// wholeMatrix reports whether each test runs on all backends, as it does in a long run and when -run has chosen it.
func wholeMatrix() bool { return sample.Long() || flag.Lookup("test.run").Value.String() != "" }

func onBackends(t *testing.T, opts mq.Options, test func(*testing.T, *rig), chosen func(backend string) bool) {
	t.Parallel()
	for _, backend := range backends {
		if backend.name == "memory" || wholeMatrix() || chosen(backend.name) {
			t.Run(backend.name, func(t *testing.T) {
				bubble(t, func(t *testing.T) { test(t, newRig(t, backend.newSite(t), opts)) })
			})
		}
	}
}

// bubble runs a test in parallel and in virtual time.
func bubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// interruptions is the ways in which a broker's run can end without losing what was confirmed.
var interruptions = map[string]func(*rig){"restart": (*rig).restart, "crash": (*rig).crash}

// suiteAcrossRestarts is suite, once for each of the interruptions.
func suiteAcrossRestarts(t *testing.T, test func(t *testing.T, r *rig, interrupt func())) {
	t.Parallel()
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) { test(t, r, func() { interrupt(r) }) })
		})
	}
}

// rig is an open broker, with helpers that fail the test on an error.
type rig struct {
	*mq.Broker
	t    *testing.T
	site site
	opts mq.Options
}

func newRig(t *testing.T, s site, opts mq.Options) *rig {
	t.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	r := &rig{t: t, site: s, opts: opts}
	r.open()
	return r
}

func (r *rig) open() {
	r.t.Helper()
	b, err := r.site.open(&r.opts)
	require.NoError(r.t, err)
	r.Broker = b
	r.t.Cleanup(func() {
		defer func() { require.NoError(r.t, b.Close()) }()
		if b.Err() == nil { // whatever a test has done, it must leave a store that agrees with itself
			_, err := b.Verify(context.Background())
			require.NoError(r.t, err)
		}
	})
}

// restart closes the broker and opens it again. Consumers have to be made anew.
func (r *rig) restart() {
	r.t.Helper()
	require.NoError(r.t, r.Close())
	r.open()
}

// crash is restart without the Close: whatever was only in memory is lost.
func (r *rig) crash() {
	r.t.Helper()
	synctest.Wait()
	r.moveTo(r.site.image(r.t))
}

// moveTo abandons the broker, and opens one on another site.
func (r *rig) moveTo(s site) {
	r.t.Helper()
	r.site = s
	r.restart()
}
