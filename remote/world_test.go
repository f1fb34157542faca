package remote_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	quiet  = slog.New(slog.DiscardHandler)
	orders = mq.Subscription{Topic: "orders"}
)

// world is a served broker on virtual time.
type world struct {
	t      *testing.T
	store  *memstore.Store
	broker *mq.Broker
	memory int64 // the broker's MemoryBytes
	// between, if set, stands between the network and the handler.
	between func(http.Handler) http.Handler
	// afterWrite, if set, runs once the next write has been stored.
	afterWrite atomic.Pointer[func()]
	// full makes the store refuse all writes.
	full   atomic.Bool
	server atomic.Pointer[memnet.Server]
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, store: memstore.New()}
		w.start()
		t.Cleanup(w.stop)
		test(t, w)
	})
}

// keptOpen is a store that outlives its broker.
type keptOpen struct {
	storage.Store
	world *world
}

func (s keptOpen) Apply(b *storage.Batch, d storage.Durability) error {
	if s.world.full.Load() {
		return syscall.ENOSPC
	}
	err := s.Store.Apply(b, d)
	if f := s.world.afterWrite.Swap(nil); f != nil {
		(*f)()
	}
	return err
}

func (keptOpen) Close() error { return nil }

func (w *world) start() {
	b, err := mq.OpenStore(keptOpen{w.store, w}, &mq.Options{Logger: quiet, MemoryBytes: w.memory})
	require.NoError(w.t, err)
	h, err := remote.NewHandler(b, nil)
	require.NoError(w.t, err)
	w.broker = b
	if w.between != nil {
		h = w.between(h)
	}
	w.server.Store(memnet.Serve(h))
}

func (w *world) stop() {
	require.NoError(w.t, errors.Join(w.server.Load().Close(), w.broker.Close()))
}

// crash restarts the server with only what it had stored.
func (w *world) crash() {
	require.NoError(w.t, w.server.Load().Close())
	w.store = w.store.Clone()
	w.stop()
	w.start()
}

func (w *world) send(bodies ...string) {
	for _, body := range bodies {
		_, err := w.broker.NewProducer(nil).Send(w.t.Context(), order(body))
		require.NoError(w.t, err)
	}
}

func order(body string) mq.Message { return mq.Message{Topic: "orders", Body: []byte(body)} }

func (w *world) stored(topic string) (bodies []string) {
	for r, err := range w.broker.Browse(w.t.Context(), topic, nil) {
		if errors.Is(err, mq.ErrNotFound) {
			return nil
		}
		require.NoError(w.t, err)
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

func (w *world) backlog() mq.Backlog {
	b, err := w.broker.Backlog(w.t.Context(), "billing", "orders")
	require.NoError(w.t, err)
	return b
}

// netFault is what the network does to a request.
type netFault int

const (
	arrives netFault = iota
	loseRequest
	loseAnswer
	silence // nothing comes back
)

// peer is a dialled broker, on a network that a test controls.
type peer struct {
	*mq.Broker
	t         *testing.T
	transport http.RoundTripper

	mu       sync.Mutex
	network  func(method string) netFault
	onLoss   func()
	requests map[string]int
}

func (w *world) dial() *peer { return w.dialWith(remote.Options{}) }

func (w *world) dialWith(opts remote.Options) *peer {
	p := &peer{t: w.t, requests: map[string]int{}, transport: &http.Transport{
		MaxIdleConnsPerHost: 64, ResponseHeaderTimeout: 30 * time.Second,
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return w.server.Load().Dial(ctx, network, addr)
		},
	}}
	var err error
	opts.HTTPClient, opts.Logger = &http.Client{Transport: p}, quiet
	p.Broker, err = remote.Dial(w.t.Context(), memnet.URL, &opts)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = p.Close() }) // a test may leave it cut off
	return p
}

func (p *peer) RoundTrip(r *http.Request) (*http.Response, error) {
	method, f := path.Base(r.URL.Path), arrives
	p.mu.Lock()
	p.requests[method]++
	if p.network != nil {
		f = p.network(method)
	}
	onLoss := p.onLoss
	p.mu.Unlock()

	switch f {
	case arrives:
		return p.transport.RoundTrip(r)
	case silence:
		<-r.Context().Done()
	case loseAnswer:
		if res, err := p.transport.RoundTrip(r); err == nil {
			_, _ = io.Copy(io.Discard, res.Body)
			res.Body.Close()
		}
	}
	if onLoss != nil {
		onLoss()
	}
	return nil, errors.New("connection reset")
}

func (p *peer) setNetwork(network func(method string) netFault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.network = network
}

// once applies a fault to the next request of a method, and runs then, if it is not nil, before the client hears of that.
func (p *peer) once(method string, f netFault, then func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onLoss = then
	p.network = func(m string) netFault {
		if m != method {
			return arrives
		}
		p.network = nil
		return f
	}
}

// cutOff is the client's death, as far as the server can tell.
func (p *peer) cutOff() { p.setNetwork(func(string) netFault { return silence }) }

func (p *peer) made(method string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[method]
}

// run starts a push consumer of the group "billing". The channel gets the result of Run.
func (p *peer) run(opts *mq.PushOptions, h mq.Handler) <-chan error {
	c, err := p.NewPushConsumer(p.t.Context(), "billing", orders, opts)
	require.NoError(p.t, err)
	ended := make(chan error, 1)
	go func() { ended <- c.Run(p.t.Context(), h) }()
	return ended
}

func (p *peer) simple() *mq.SimpleConsumer {
	c, err := p.NewSimpleConsumer(p.t.Context(), "billing", orders, &mq.SimpleOptions{Invisible: time.Hour})
	require.NoError(p.t, err)
	return c
}

// pass lets virtual time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func untilCancelled(ctx context.Context, _ *mq.Delivery) error {
	<-ctx.Done()
	return ctx.Err()
}
