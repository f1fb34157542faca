package concurrent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/node"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/internal/testing/nodedisk"
	"github.com/pocketmq/mq/storage"
)

const (
	faultsPerRun    = 8
	electionTimeout = 500 * time.Millisecond
	// settleTime is how long a cluster may take to have a leader and all of its voters, once the faults are over.
	settleTime = time.Minute
	// sessionTime is how long the leader may keep the session of a node that has gone.
	sessionTime = 7 * time.Second
)

var peers = map[string]string{"a": "127.0.0.1:1", "b": "127.0.0.1:2", "c": "127.0.0.1:3"}

// cluster is three machines, each with a node and callers of its broker.
type cluster struct {
	*run
	network  *memnet.Network
	members  []*member
	stopping sync.WaitGroup // the processes that have ended
}

// member is a machine of a cluster.
type member struct {
	id    string
	clock *wallClock
	// The disks are under the ledger's lock while a process runs.
	state, log disk
	snapshots  *snapshots

	process *process // nil while the machine is down
	node    *node.Node
	host    *memnet.Host
}

func newCluster(r *run) *cluster {
	r.replicated = true
	r.pace = 600 * time.Millisecond
	r.callTime = 2 * time.Millisecond
	r.backoff = 50 * time.Millisecond
	r.lease = 2 * time.Second
	c := &cluster{run: r, network: memnet.NewNetwork(200 * time.Microsecond)}
	for _, id := range []string{"a", "b", "c"} {
		m := &member{id: id, clock: newWallClock()}
		c.wipe(m)
		c.members = append(c.members, m)
	}
	return c
}

// simulateCluster gives a cluster at work one fault after another.
func simulateCluster(r *run) {
	c := newCluster(r)
	defer c.stop()
	if !c.found() {
		return
	}
	for _, m := range c.members {
		c.startCallers(m)
	}
	stepsClock := r.plan.oneIn(4)
	for i := 0; i < faultsPerRun && r.ok(); i++ {
		if stepsClock && r.plan.oneIn(3) {
			m := pick(r.plan, c.members...)
			r.stepClock(m.id, m.clock)
		}
		c.inject()
	}
	c.finish()
}

// simulateWrongDisks gives a new cluster one of the faults that it cannot recover from by itself.
func simulateWrongDisks(r *run) {
	c := newCluster(r)
	defer c.stop()
	if c.found() {
		pick(r.plan, c.loseMajority, c.mixClusters, c.mixClusters)()
	}
}

func (c *cluster) wipe(m *member) {

	m.state = newDisk(c.store, 0, c.options.MemoryBytes)
	m.log = newDisk(c.store, 0, c.options.MemoryBytes)
	m.snapshots = new(snapshots)

}

// found starts the first cluster, and declares all that its callers need.
func (c *cluster) found() bool {
	c.with(c.noteFault)
	for _, m := range c.members {
		c.open(m)
	}
	return c.ok() && c.check("declare", c.members[0].process.declare()) && c.settle()
}

// open starts a machine's node.
func (c *cluster) open(m *member) {
	p := c.newProcess("node " + m.id)
	if !c.check(p.name+" does not open", m.open(p, c.network)) {
		return
	}
	m.process = p
	c.with(func() { c.logFault(p.name, "starts") })
}

func (m *member) open(p *process, network *memnet.Network) error {
	config, err := p.configure(m.clock)
	if err != nil {
		return err
	}
	config.Confirm, config.Replicated, config.ReclaimTime = storage.Synced, true, electionTimeout
	stores := replica.Stores{Snapshots: m.snapshots}
	stores.State, err = m.state.open(p)
	if err != nil {
		return err
	}
	stores.Log, err = m.log.open(p)
	if err != nil {
		return errors.Join(err, stores.State.Close())
	}
	m.host = network.Start(peers[m.id])
	m.node, err = node.Open(nodedisk.Single(func() (replica.Stores, error) { return stores, nil }), node.Config{
		ID: m.id, Peers: peers, Timeout: electionTimeout, RetryFor: 15 * time.Second, TrimBytes: 32 << 10,
		Pulse: wire.Pulse, HandOver: true, AlwaysStream: m.id != "a", Engine: config, Dial: m.host.Dial,
		Listen: func() (net.Listener, error) { return m.host.Listener, nil },
	})
	if err != nil {
		return errors.Join(err, m.host.Listener.Close())
	}
	p.assemble(m.node, config)
	return nil
}

func (c *cluster) startCallers(m *member) {
	if p := m.process; p != nil {
		p.sender = p.newSender()
		p.sender.start(1, math.MaxInt)
		p.startConsumers(1)
	}
}

// crash ends the processes of some machines at one instant. Any goroutine may call it, and the driver then calls bury.
func (c *cluster) crash(kind crashKind, ms ...*member) {
	c.with(func() {
		for _, m := range ms {
			if p := m.process; p != nil && !p.dead {
				if kind != kill {
					c.isolate(m)
				}
				m.host.Kill()
			}
		}
		for _, m := range ms {
			if p := m.process; p != nil && !p.dead {
				p.dead = true
				p.cancel()
				c.logFault(p.name, string(kind))
				m.state = m.state.image(kind, c.plan)
				m.log = m.log.image(kind, c.plan)
				m.snapshots = m.snapshots.image()
			}
		}
	})
}

// bury stops the processes that have crashed.
func (c *cluster) bury() {
	c.with(func() {
		for _, m := range c.members {
			if p := m.process; p != nil && p.dead {
				m.process = nil
				c.stopping.Go(func() { _ = p.stop() }) // Nobody hears of it.
			}
		}
	})
}

func (c *cluster) isolate(m *member) {
	for _, addr := range peers {
		c.network.Cut(peers[m.id], addr)
		c.network.Cut(addr, peers[m.id])
	}
}

// heal ends the partitions, and starts the machines that are down.
func (c *cluster) heal() {
	c.network.Heal()
	c.with(func() { c.logFault("the network", "is whole") })
	for _, i := range c.plan.Perm(len(c.members)) {
		if m := c.members[i]; m.process == nil {
			c.open(m)
			c.startCallers(m)
			time.Sleep(c.plan.upTo(pick(c.plan, 0, electionTimeout)))
		}
	}
}

// settle waits until each node reaches a leader that has all three voters.
func (c *cluster) settle() bool {
	return c.await("settling", settleTime, func() error {
		for _, m := range c.members {
			stats, err := m.process.broker.Stats(m.process.ctx)
			if err != nil {
				return fmt.Errorf("node %s: %w", m.id, err)
			}
			for _, s := range stats.Cluster.Members {
				if !s.Voter || !s.Reachable {
					return fmt.Errorf("the members are %+v", stats.Cluster)
				}
			}
		}
		return nil
	})
}

// finish drains the cluster, and checks that nothing is lost and that the copies agree.
func (c *cluster) finish() {
	for _, m := range c.members {
		m.clock.wrongBy.Store(0)
	}
	if !c.ok() || !c.settle() {
		return
	}
	c.draining.Store(true)
	for _, m := range c.members {
		m.process.senders.Wait()
	}
	time.Sleep(sessionTime) // A send whose caller has given up may still be on its way.
	p := c.members[0].process
	if !p.checkDrained() {
		return
	}
	p.checkSpace(c.members[0].state, emptyDiskBytes)
	c.await("making the copies agree", settleTime, func() error { return c.compareCopies(c.members...) })
}

func (c *cluster) compareCopies(ms ...*member) error {
	var first mq.Verification
	for i, m := range ms {
		parts := hooks.PartsOf(m.process.broker)
		own, err := hooks.Assemble(bridge.Parts{Backend: m.node.Stale(), Clock: parts.Clock, Logger: parts.Logger}).Verify(context.Background())
		if i == 0 {
			first = own
		}
		if errors.Is(err, mq.ErrCorrupt) {
			c.fail("the copy of node %s: %v", m.id, err)
		}
		if err != nil || own != first {
			return errors.Join(err, fmt.Errorf("node %s has %+v, and the first has %+v", m.id, own, first))
		}
	}
	return nil
}

func (c *cluster) stop() {
	c.crash(kill, c.members...)
	c.bury()
	c.network.Heal()
	c.stopping.Wait()
}
