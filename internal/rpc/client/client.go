// Package client is a backend whose broker is in another process.
//
// Invariants:
//   - A call that may change something has a slot and a sequence number, under which its session runs it at most once.
//     The slot is used again only when the call has been answered or withdrawn.
//   - An error without ErrOutcomeUnknown says truly what the call has done. A call that may have reached a session
//     which has ended is made again only if that is harmless.
//   - Only the heartbeat's goroutine says Hello and replaces the link.
//   - A consumer outlasts sessions, and is opened in each before its first call there.
package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Config is what a client is given. Every field but the flags, Header and Leaders must be set.
type Config struct {
	// URLs are tried in turn.
	URLs []string
	HTTP connect.HTTPClient
	// RetryFor is how long a call goes on trying while no broker answers.
	RetryFor time.Duration
	// WaitForServer makes Dial go on trying too.
	WaitForServer bool
	// Stale asks a member of a cluster for answers from its own copy.
	Stale bool
	// Header is added to each request.
	Header http.Header
	// Leaders is shared with the clients of the cluster's other shards.
	Leaders *Addresses
	// AlwaysStream makes the client use streams although it is not busy, for a simulation.
	AlwaysStream bool
	Logger       *slog.Logger
	// Closed is called once the client has made its last request.
	Closed func()
}

const (
	// outcomeWait is how long a caller who has given up still waits, to learn what became of its call.
	outcomeWait = time.Second
	// maxResponseBytes is above the largest answer, which is a page with a transaction of the largest size.
	maxResponseBytes = 512 << 20
)

// Client is a backend whose calls go to a server.
type Client struct {
	cfg Config
	id  [16]byte

	life         context.Context // ends when Close stops taking calls
	end          context.CancelCauseFunc
	requesting   context.Context // ends when Close stops making requests
	stopRequests context.CancelFunc
	closed       func() error
	callers      sync.WaitGroup // those who wait for a call that may change something
	background   sync.WaitGroup
	pending      atomic.Int64  // counts the calls that have outlasted a pulse
	changes      atomic.Uint64 // counts the calls of invoke that may have changed something
	spareWaiters sync.Pool

	mu           sync.Mutex
	consumers    map[backend.ConsumerID]*consumer
	lastConsumer backend.ConsumerID
	occupancy    occupancy
	slots
	heartbeat
	outbox
}

var _ backend.Shard = (*Client)(nil)

var errBrokerClosed = fmt.Errorf("the broker is %w", errs.ErrClosed)

// Dial returns once one of the servers has answered.
func Dial(ctx context.Context, cfg Config) (*Client, error) {
	c := newClient(cfg)
	if err := c.connect(ctx); err != nil {
		cfg.Closed()
		return nil, err
	}
	c.background.Go(c.keepAlive)
	return c, nil
}

// New returns a client that connects in the background.
func New(cfg Config) *Client {
	c := newClient(cfg)
	c.checkConnection()
	c.background.Go(c.keepAlive)
	return c
}

func newClient(cfg Config) *Client {
	c := &Client{cfg: cfg, consumers: map[backend.ConsumerID]*consumer{}}
	rand.Read(c.id[:])
	c.answered = map[uint32]uint64{}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.requesting, c.stopRequests = context.WithCancel(context.Background())
	c.closed = sync.OnceValue(c.close)
	c.occupancy.sentChanged = make(chan struct{})
	c.initHeartbeat()
	return c
}

// Fail makes all calls return an error from now on. The client still has to be closed.
func (c *Client) Fail(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(cause)
}

func (c *Client) Done() <-chan struct{} { return c.life.Done() }

func (c *Client) Err() error { return context.Cause(c.life) }

// Close leaves the server's broker open.
func (c *Client) Close() error { return c.closed() }

func (c *Client) close() error {
	err := c.closeConsumers()
	c.Fail(errBrokerClosed)

	deadline := time.AfterFunc(2*outcomeWait, c.stopRequests)
	c.callers.Wait()
	c.goodbye()
	deadline.Stop()
	c.mu.Lock()
	c.stopRequests()
	c.mu.Unlock()
	c.background.Wait()
	c.cfg.Closed()
	return err
}

// spawn runs f in a goroutine that Close waits for, and reports false if it is too late for that.
func (c *Client) spawn(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requesting.Err() != nil {
		return false
	}
	c.background.Go(f)
	return true
}

// slots names calls. It is guarded by the client's lock.
type slots struct {
	free     []wire.Call // each with the last sequence that it has had
	made     uint32
	answered map[uint32]uint64 // since the last Hello
}

// enter begins a call that may change something. The caller owes a Done on callers, and a release.
func (c *Client) enter() (call wire.Call, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.Err(); err != nil {
		return call, err
	}
	switch n := len(c.free); {
	case n > 0:
		call, c.free = c.free[n-1], c.free[:n-1]
	case c.made == wire.MaxSlots: // one beyond would be refused again each time that it was reused
		return call, wire.ErrNoSlot
	default:
		call.Slot = c.made
		c.made++
	}
	c.callers.Add(1)
	call.Seq++
	return call, nil
}

func (c *Client) release(call wire.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.free = append(c.free, call)
	c.answered[call.Slot] = call.Seq
}
