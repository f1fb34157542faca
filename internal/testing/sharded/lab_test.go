package sharded_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/node"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/internal/testing/nodedisk"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/storage"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // which saves time at the cost of memory
	goleak.VerifyTestMain(m)
}

// timeout is twice the default, which halves the cost of a second.
const timeout = time.Second

// lab is nodes on a network in memory. Their IDs are single letters.
type lab struct {
	t        *testing.T
	ctx      context.Context
	network  *memnet.Network
	machines map[string]*machine
	founders string
	shards   int // what the nodes that start ask for
	said     transcript
}

// machine outlives the runs of its node.
type machine struct {
	*mq.Broker // nil while it is down
	id         string
	node       *node.Node
	host       *memnet.Host
	disk       *nodedisk.Memory
	nonVoter   bool
	addr       string // if it has moved
	full       bool
	beforeOpen func(shard int) error // may delay or fail the opening of a shard
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// inLab founds a cluster, and runs a test once that has settled.
func inLab(t *testing.T, founders string, shards int, test func(*testing.T, *lab)) {
	inLabWith(t, 0, founders, shards, test)
}

func inLabWith(t *testing.T, latency time.Duration, founders string, shards int, test func(*testing.T, *lab)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{t: t, ctx: t.Context(), network: memnet.NewNetwork(latency), machines: map[string]*machine{}, founders: founders, shards: shards}
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(l.said.String())
			}
			l.network.Heal()
			var all sync.WaitGroup
			for _, m := range l.running() {
				all.Go(func() { _ = m.Close() }) // The last have no quorum.
			}
			all.Wait()
			time.Sleep(time.Second) // for what is on its way
		})
		l.start(strings.Split(founders, "")...)
		l.settle()
		test(t, l)
	})
}

func (l *lab) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&l.said, nil)) }

func addressOf(id string) string { return fmt.Sprintf("127.0.0.1:%d", id[0]) }

func (l *lab) machine(id string) *machine {
	if l.machines[id] == nil {
		l.machines[id] = &machine{id: id, disk: new(nodedisk.Memory)}
	}
	return l.machines[id]
}

func (l *lab) running() (all []*machine) {
	for _, id := range slices.Sorted(maps.Keys(l.machines)) {
		if m := l.machines[id]; m.Broker != nil {
			all = append(all, m)
		}
	}
	return all
}

func (l *lab) start(ids ...string) {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	for _, id := range ids {
		m, peers := l.machine(id), map[string]string{id: addressOf(id)}
		for _, founder := range strings.Split(l.founders, "") {
			peers[founder] = addressOf(founder)
		}
		peers[id] = cmp.Or(m.addr, peers[id])
		engine := must(hooks.Configure(&mq.Options{Logger: l.logger()}))
		engine.Confirm, engine.Replicated, engine.ReclaimTime = storage.Synced, true, timeout
		m.host = l.network.Start(peers[id])
		m.node = must(node.Open(faultyDisk{m.disk, m.beforeOpen, m.full}, node.Config{
			ID: id, Peers: peers, NonVoter: m.nonVoter, Shards: l.shards, Timeout: timeout, RetryFor: 15 * time.Second, TrimBytes: 64 << 10,
			Pulse: wire.Pulse, HandOver: true, Engine: engine, Dial: m.host.Dial,
			Listen: func() (net.Listener, error) { return m.host.Listener, nil },
		}))
		m.Broker = hooks.Assemble(bridge.Parts{Backend: m.node, Clock: engine.Clock, Logger: engine.Logger, Remote: true})
	}
}

// kill stops nodes without a word to the others, and keeps what they had stored by then.
func (l *lab) kill(ids ...string) {
	var all sync.WaitGroup
	for _, id := range ids {
		l.machines[id].host.Kill()
	}
	for _, id := range ids {
		m := l.machines[id]
		b := m.Broker
		m.Broker, m.disk = nil, m.disk.Clone()
		all.Go(func() { _ = b.Close() }) // Nobody hears of it.
	}
	all.Wait()
}

// stop closes a node.
func (l *lab) stop(id string) {
	m := l.machines[id]
	require.NoError(l.t, m.Close())
	m.Broker = nil
}

const clientAddress = "client"

// dial returns a client of the running nodes, and a function that lists the addresses which it has connected to.
func (l *lab) dial(ids ...string) (*mq.Broker, func() []string) {
	var reached sync.Map
	host := l.network.Start(clientAddress)
	transport := &http.Transport{MaxIdleConnsPerHost: 64, DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
		reached.Store(addr, true)
		return host.Dial(ctx, addr)
	}}
	b, err := remote.Dial(l.ctx, strings.Join(each(ids, addressOf), ","), &remote.Options{
		HTTPClient: &http.Client{Transport: transport}, Logger: l.logger(),
	})
	require.NoError(l.t, err)
	l.t.Cleanup(func() {
		_ = b.Close() // A test may leave shards down.
		transport.CloseIdleConnections()
		host.Kill()
	})
	return b, func() (addrs []string) {
		for addr := range reached.Range {
			addrs = append(addrs, addr.(string))
		}
		return addrs
	}
}

func (l *lab) cluster() mq.ClusterStats { return must(l.running()[0].Stats(l.ctx)).Cluster }

// spread counts the shards that each node holds and leads.
func spread(c mq.ClusterStats) (held, led map[string]int) {
	held, led = map[string]int{}, map[string]int{}
	for _, m := range c.Members {
		if m.Voter {
			held[m.ID], led[m.ID] = 0, 0
		}
	}
	for _, s := range c.Shards {
		led[s.Leader]++
		for _, id := range s.Members {
			held[id]++
		}
	}
	return held, led
}

func isEven(counts map[string]int) bool {
	all := slices.Collect(maps.Values(counts))
	return slices.Max(all)-slices.Min(all) <= 1
}

// settle waits until all running nodes are members, and shards and leaders are spread evenly over them.
func (l *lab) settle() {
	l.t.Helper()
	l.await("the cluster to settle", func() bool {
		c := l.cluster()
		held, led := spread(c)
		unsettled := func(s mq.ShardStats) bool {
			return s.Leader == "" || s.Joining+s.Leaving != "" || l.shards > 1 && len(s.Members) != min(3, len(held))
		}
		well := !slices.ContainsFunc(c.Members, func(m mq.MemberStats) bool { return !m.Reachable || m.Voter == l.machines[m.ID].nonVoter })
		return well && len(c.Members) == len(l.running()) && len(c.Shards) >= l.shards && !slices.ContainsFunc(c.Shards, unsettled) && isEven(held) && isEven(led)
	})
}

func (l *lab) await(what string, done func() bool) {
	l.t.Helper()
	for began := time.Now(); !done(); pass(timeout / 4) {
		if time.Since(began) > 2*time.Minute {
			l.t.Fatalf("waited in vain for %s: %+v", what, l.cluster())
		}
	}
}

// declare creates or grows a topic, and returns its shards.
func (l *lab) declare(b *mq.Broker, topic string, shards int) []int {
	l.t.Helper()
	t, err := b.DeclareTopic(l.ctx, topic, &mq.TopicConfig{Shards: shards})
	require.NoError(l.t, err)
	return slices.Compact(each(t.Queues, func(q mq.Queue) int { return q.Shard }))
}

// stored returns the bodies in a topic.
func (l *lab) stored(b *mq.Broker, topic string) (bodies []string) {
	l.t.Helper()
	for r, err := range b.Browse(l.ctx, topic, nil) {
		require.NoError(l.t, err)
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

// message puts a body such as "A:1" in message group "A".
func message(topic, body string) mq.Message {
	name, _, grouped := strings.Cut(body, ":")
	m := mq.Message{Topic: topic, Body: []byte(body)}
	if grouped {
		m.Group = mq.MessageGroup(name)
	}
	return m
}

// send makes a call for each body.
func (l *lab) send(b *mq.Broker, topic string, bodies ...string) {
	l.t.Helper()
	for _, body := range bodies {
		_, err := b.NewProducer(nil).Send(l.ctx, message(topic, body))
		require.NoError(l.t, err)
	}
}

// series returns format applied to the numbers from 0 to n-1.
func series(format string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

func each[From, To any](items []From, f func(From) To) (mapped []To) {
	for _, item := range items {
		mapped = append(mapped, f(item))
	}
	return mapped
}

// pass lets virtual time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
