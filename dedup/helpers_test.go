package dedup_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq/dedup"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const window = time.Hour

var errBroken = errors.New("broken")

func succeed(context.Context) error { return nil }

// keptOpen is a store that outlives its guard.
type keptOpen struct{ storage.Store }

func (keptOpen) Close() error { return nil }

// fixture is an open guard, with helpers that fail the test on an error.
type fixture struct {
	*dedup.Guard
	t    *testing.T
	ctx  context.Context
	opts dedup.Options
	open func(*dedup.Options) (*dedup.Guard, error)
}

func newFixture(t *testing.T, open func(*dedup.Options) (*dedup.Guard, error)) *fixture {
	r := &fixture{t: t, ctx: t.Context(), opts: dedup.Options{Window: window}, open: open}
	r.start()
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

func rigOn(t *testing.T, s storage.Store) *fixture {
	return newFixture(t, func(o *dedup.Options) (*dedup.Guard, error) { return dedup.OpenStore(keptOpen{s}, o) })
}

// suite runs a test on each store, in virtual time.
func suite(t *testing.T, test func(*testing.T, *fixture)) {
	t.Run("memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, rigOn(t, memstore.New())) })
	})
	t.Run("pebble", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			test(t, newFixture(t, func(o *dedup.Options) (*dedup.Guard, error) { return dedup.Open(dir, o) }))
		})
	})
}

func (r *fixture) start() {
	g, err := r.open(&r.opts)
	require.NoError(r.t, err)
	r.Guard = g
}

func (r *fixture) restart() {
	require.NoError(r.t, r.Close())
	r.start()
}

// with returns a fixture whose helpers call the guard that is open now with ctx.
func (r *fixture) with(ctx context.Context) *fixture {
	other := *r
	other.ctx = ctx
	return &other
}

func (r *fixture) as(group string) *fixture { return r.with(dedup.WithGroup(r.ctx, group)) }

func (r *fixture) forget(key string) {
	r.t.Helper()
	require.NoError(r.t, r.Forget(r.ctx, key))
}

// runs reports whether Do runs a function that succeeds.
func (r *fixture) runs(key string) bool {
	r.t.Helper()
	called := false
	ran, err := r.Do(r.ctx, key, func(context.Context) error {
		called = true
		return nil
	})
	require.NoError(r.t, err)
	require.Equal(r.t, called, ran)
	return ran
}

func (r *fixture) seen(key string) bool {
	r.t.Helper()
	seen, err := r.Seen(r.ctx, key)
	require.NoError(r.t, err)
	return seen
}

type outcome struct {
	ran bool
	err error
}

// launch calls Do in the background, and returns once that has ended or is blocked.
func (r *fixture) launch(ctx context.Context, key string, fn func(context.Context) error) chan outcome {
	done := make(chan outcome, 1)
	go func() {
		ran, err := r.Do(ctx, key, fn)
		done <- outcome{ran, err}
	}()
	synctest.Wait()
	return done
}

// hold launches a function that waits to be given its result.
func (r *fixture) hold(key string) (result chan error, done chan outcome) {
	result = make(chan error)
	return result, r.launch(r.ctx, key, func(context.Context) error { return <-result })
}
