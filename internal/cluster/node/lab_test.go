package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/node"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/rpc/conns"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/internal/testing/nodedisk"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // which saves time at the cost of memory
	goleak.VerifyTestMain(m)
}

var orders = mq.Subscription{Topic: "orders"}

const minFreeBytes = 1 << 20

// lab is nodes with their usual timeouts, on virtual time and a network in memory.
type lab struct {
	t        *testing.T
	machines map[string]*machine
	founders []string

	mu        sync.Mutex
	listeners map[string]*conns.Listener
}

// machine outlives the runs of its node.
type machine struct {
	*mq.Broker
	node       *node.Node
	id         string
	state, log *memstore.Store
	snapshots  string
	nonVoter   bool
	said       transcript
	cannotCall atomic.Bool
	diskFails  atomic.Bool
	readFails  atomic.Bool            // for the log
	onAppend   atomic.Pointer[func()] // runs once, before the next entries are added to the log
	onSync     atomic.Pointer[func()] // runs once, before the log is next synced apart from a write

	syncedState, syncedLog atomic.Pointer[memstore.Store]
	syncTime               time.Duration // of the log, apart from a write

	addr      string            // where it listens
	peers     map[string]string // the addresses that it is given in place of the founders'
	trimBytes int64
	reopens   bool                          // its stores can be reopened
	hung      atomic.Pointer[chan struct{}] // while it is set, writes wait for it to be closed
	capacity  atomic.Int64                  // of its disk, or zero if that cannot tell
	compacted atomic.Int32                  // how often its state has been
	linkRate  atomic.Int64                  // the bytes a second on each connection to it, or zero for no limit
	frozen    atomic.Bool                   // nothing passes on the connections to it

	cable  context.Context // its end breaks the machine's connections to others, and it can make no more
	unplug context.CancelFunc
}

func inLab(t *testing.T, test func(*testing.T, *lab)) { inLabOf(t, []string{"a", "b", "c"}, test) }

func inLabOf(t *testing.T, founders []string, test func(*testing.T, *lab)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{t: t, machines: map[string]*machine{}, founders: founders, listeners: map[string]*conns.Listener{}}
		for _, id := range founders {
			l.add(id)
		}
		t.Cleanup(func() {
			for _, m := range l.machines {
				m.frozen.Store(false)
				m.resumeDisk()
			}
			for _, m := range l.machines {
				if m.Broker != nil {
					_ = m.Close() // a test may leave it cut off
				}
			}
		})
		test(t, l)
	})
}

func (l *lab) add(id string) *machine {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := &machine{id: id, addr: addressOf(id), trimBytes: 64 << 10}
	m.cable, m.unplug = context.WithCancel(context.Background())
	l.machines[id] = m
	l.wipe(m)
	return m
}

func (l *lab) wipe(m *machine) {
	m.state, m.log, m.snapshots = memstore.New(), memstore.New(), l.t.TempDir()
}

func addressOf(id string) string {
	return "127.0.0.1:" + map[string]string{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5"}[id]
}

// disk outlives its node, fails on demand, and knows what a power cut would leave of it.
type disk struct {
	*memstore.Store
	machine *machine
	synced  *atomic.Pointer[memstore.Store]
}

func newDisk(s *memstore.Store, m *machine, synced *atomic.Pointer[memstore.Store]) disk {
	synced.Store(s.Clone()) // opening a store syncs it
	return disk{s, m, synced}
}

var errDiskGone = errors.New("the disk is gone")

// broken waits while the disk hangs, and reports whether it fails.
func (d disk) broken() bool {
	if hung := d.machine.hung.Load(); hung != nil {
		<-*hung
	}
	return d.machine.diskFails.Load()
}

func (m *machine) hangDisk() { m.hung.Store(new(make(chan struct{}))) }

func (m *machine) resumeDisk() {
	if hung := m.hung.Swap(nil); hung != nil {
		close(*hung)
	}
}

func (d disk) Reopen() error {
	if !d.machine.reopens {
		return fmt.Errorf("%w: %w", storage.ErrCorrupt, errDiskGone)
	}
	return d.Sync()
}

// stateDisk is the disk of a machine's state.
type stateDisk struct{ disk }

func (d stateDisk) FreeBytes() (int64, error) {
	free := d.machine.capacity.Load()
	if free == 0 {
		return 0, errors.ErrUnsupported
	}
	err := d.Scan(storage.Range{}, func(_, value []byte) bool {
		free -= int64(len(value))
		return true
	})
	return max(free, 0), err
}

func (d stateDisk) Compact(context.Context, []byte, []byte) error {
	d.machine.compacted.Add(1)
	return nil
}

// link is a connection to a machine, which may be slow or frozen.
type link struct {
	net.Conn
	to       *machine
	deadline time.Time
	closed   atomic.Bool
}

func (c *link) SetWriteDeadline(t time.Time) error {
	c.deadline = t
	return c.Conn.SetWriteDeadline(t)
}

func (c *link) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

func (c *link) Write(p []byte) (int, error) {
	if rate := c.to.linkRate.Load(); rate > 0 {
		time.Sleep(time.Duration(len(p)) * time.Second / time.Duration(rate))
	}
	for c.to.frozen.Load() && !c.closed.Load() && (c.deadline.IsZero() || time.Now().Before(c.deadline)) {
		time.Sleep(100 * time.Millisecond)
	}
	return c.Conn.Write(p)
}

func (disk) Close() error { return nil }

func (d disk) Apply(b *storage.Batch, durability storage.Durability) error {
	if d.broken() {
		return errDiskGone
	}
	if err := d.Store.Apply(b, durability); err != nil || durability < storage.Synced {
		return err
	}
	return d.Sync()
}

func (d disk) Sync() error {
	if d.broken() {
		return errDiskGone
	}
	for last := d.synced.Load(); !d.synced.CompareAndSwap(last, d.Clone()); {
		last = d.synced.Load()
	}
	return nil
}

// logDisk is the disk of a machine's log.
type logDisk struct {
	disk
}

func (d logDisk) Apply(b *storage.Batch, durability storage.Durability) error {
	if op := b.Ops()[0]; op.Kind == storage.OpSet && op.Key[0] == 'e' {
		if hook := d.machine.onAppend.Swap(nil); hook != nil {
			(*hook)()
		}
	}
	return d.disk.Apply(b, durability)
}

func (d logDisk) Sync() error {
	if hook := d.machine.onSync.Swap(nil); hook != nil {
		(*hook)()
	}
	time.Sleep(d.machine.syncTime)
	return d.disk.Sync()
}

func (d logDisk) Get(key []byte) ([]byte, error) {
	if d.machine.readFails.Load() {
		return nil, errors.New("the disk is unreadable")
	}
	return d.disk.Get(key)
}

func (l *lab) stores(m *machine) replica.Stores {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(m.snapshots, 1, hclog.NewNullLogger())
	require.NoError(l.t, err)
	return replica.Stores{
		State: stateDisk{newDisk(m.state, m, &m.syncedState)}, Log: logDisk{newDisk(m.log, m, &m.syncedLog)}, Snapshots: snapshots,
	}
}

func (l *lab) start(ms ...*machine) {
	for _, m := range ms {
		require.NoError(l.t, l.open(m))
	}
}

func (l *lab) open(m *machine) error {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	engine, err := hooks.Configure(&mq.Options{Logger: slog.New(slog.NewTextHandler(&m.said, nil))})
	require.NoError(l.t, err)
	engine.Replicated, engine.ReclaimTime = true, 500*time.Millisecond
	engine.MinFreeBytes = minFreeBytes
	peers := map[string]string{}
	for _, id := range l.founders {
		peers[id] = addressOf(id)
	}
	if m.peers != nil {
		peers = maps.Clone(m.peers)
	}
	peers[m.id] = m.addr
	listener := conns.NewListener(peers[m.id])
	l.mu.Lock()
	l.listeners[peers[m.id]] = listener
	l.mu.Unlock()
	m.node, err = node.Open(nodedisk.Single(func() (replica.Stores, error) { return l.stores(m), nil }), node.Config{
		ID: m.id, Peers: peers, NonVoter: m.nonVoter, Timeout: 500 * time.Millisecond, RetryFor: 15 * time.Second, TrimBytes: m.trimBytes,
		Pulse: time.Second, HandOver: true, Engine: engine, Listen: func() (net.Listener, error) { return listener, nil },
		Dial: func(ctx context.Context, addr string) (net.Conn, error) { return l.connect(ctx, m, addr) },
	})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	m.Broker = hooks.Assemble(bridge.Parts{Backend: m.node, Clock: engine.Clock, Logger: engine.Logger, Remote: true})
	return nil
}

func (l *lab) connect(ctx context.Context, from *machine, addr string) (net.Conn, error) {
	l.mu.Lock()
	listener := l.listeners[addr]
	var cables []context.Context
	var other *machine
	for _, to := range l.machines {
		if to.addr == addr && to != from {
			other, cables = to, []context.Context{from.cable, to.cable}
		}
	}
	l.mu.Unlock()
	if slices.ContainsFunc(cables, func(c context.Context) bool { return c.Err() != nil }) {
		<-ctx.Done()
		return nil, ctx.Err()
	} else if listener == nil || from.cannotCall.Load() {
		return nil, errors.New("connection refused")
	}
	conn, err := memnet.Connect(listener)
	if err == nil && other != nil {
		conn = &link{Conn: conn, to: other}
	}
	for i := 0; i < len(cables) && err == nil; i++ {
		conn = conns.Tie(cables[i], conn)
	}
	return conn, err
}

func (l *lab) plugIn(m *machine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m.cable, m.unplug = context.WithCancel(context.Background())
}

// kill stops a node without a word to the others, or another write.
func (l *lab) kill(m *machine) {
	m.unplug()
	state, log := m.state.Clone(), m.log.Clone()
	m.diskFails.Store(true)
	_ = m.Close() // nobody hears of it
	m.Broker, m.state, m.log = nil, state, log
	m.diskFails.Store(false)
	l.plugIn(m)
}

// cutPower stops the running ones among some machines at once. Each loses what it had not synced.
func (l *lab) cutPower(ms ...*machine) {
	ms = slices.DeleteFunc(slices.Clone(ms), func(m *machine) bool { return m.Broker == nil })
	for _, m := range ms {
		m.unplug()
		m.diskFails.Store(true)
	}
	for _, m := range ms {
		l.kill(m)
		m.state, m.log = m.syncedState.Load(), m.syncedLog.Load()
	}
}

// found starts the first three nodes, and returns the leader and then the others.
func (l *lab) found() (leader, follower, other *machine) {
	l.start(l.machines["a"], l.machines["b"], l.machines["c"])
	pass(3 * time.Second)
	leader = l.leader(l.machines["a"])
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(l.machines)), func(id string) bool { return id == leader.id })
	return leader, l.machines[ids[0]], l.machines[ids[1]]
}

func (l *lab) leader(asked *machine) *machine { return l.machines[l.cluster(asked).Leader] }

func (l *lab) cluster(asked *machine) mq.ClusterStats {
	stats, err := asked.Stats(l.t.Context())
	require.NoError(l.t, err)
	return stats.Cluster
}

func (l *lab) send(through *machine, bodies ...string) {
	for _, body := range bodies {
		_, err := through.NewProducer(nil).Send(l.t.Context(), order(body))
		require.NoError(l.t, err)
	}
}

func order(body string) mq.Message { return mq.Message{Topic: "orders", Body: []byte(body)} }

func (l *lab) stored(b *mq.Broker) (bodies []string) {
	for r, err := range b.Browse(l.t.Context(), "orders", nil) {
		require.NoError(l.t, err)
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

// entries returns the index of the last entry in the machine's log.
func (m *machine) entries() (last uint64) {
	_ = m.log.Scan(storage.Range{End: []byte("f"), Reverse: true}, func(key, _ []byte) bool { // it is in memory
		last = keys.Last(key)
		return false
	})
	return last
}

// ownCopy returns a broker that reads what a machine has.
func (m *machine) ownCopy() *mq.Broker {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	parts := hooks.PartsOf(m.Broker)
	parts.Backend = m.node.Stale()
	return hooks.Assemble(parts)
}

// pass lets virtual time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
