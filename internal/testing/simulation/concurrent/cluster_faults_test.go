package concurrent

import (
	"time"

	"github.com/pocketmq/mq"
)

// roles is the members as a fault finds them.
type roles struct{ leader, follower, other *member }

type clusterFault struct {
	name   counter
	inject func(*cluster, roles)
}

var clusterFaults = []clusterFault{
	{"the leader is killed", func(c *cluster, r roles) { c.crashInWork(kill, r.leader) }},
	{"a follower is killed", func(c *cluster, r roles) { c.crashInWork(kill, r.follower) }},
	{"the leader loses power", func(c *cluster, r roles) { c.crashInWork(c.powerLoss(), r.leader) }},
	{"a follower loses power", func(c *cluster, r roles) { c.crashInWork(c.powerLoss(), r.follower) }},
	{"both followers lose power", func(c *cluster, r roles) { c.crashInWork(c.powerLoss(), r.follower, r.other) }},
	{"all nodes lose power", func(c *cluster, r roles) { c.crashInWork(c.powerLoss(), r.leader, r.follower, r.other) }},
	{"the leader is cut off", func(c *cluster, r roles) { c.isolate(r.leader) }},
	{"a follower is cut off", func(c *cluster, r roles) { c.isolate(r.follower) }},
	{"one direction of a link is cut", (*cluster).cutOneWay},
	{"a node loses its disk", (*cluster).loseDisk},
}

func (c *cluster) powerLoss() crashKind { return pick(c.plan, powerCut, tornTail) }

// inject gives the cluster a fault in the middle of a burst of calls, and heals it after a while. The next may come
// before the cluster has recovered.
func (c *cluster) inject() {
	if c.plan.oneIn(4) && c.settle() {
		time.Sleep(sessionTime)
		c.with(c.recovered)
		c.burst()
		time.Sleep(c.pace)
	}
	if !c.ok() {
		return
	}
	fault := pick(c.plan, clusterFaults...)
	c.burst()
	time.Sleep(c.plan.upTo(4 * c.callTime))
	c.with(func() {
		c.noteFault()
		c.logFault("the cluster", string(fault.name))
		c.totals.add(fault.name)
		c.totals.clusterFaults[c.store]++
	})
	fault.inject(c, c.roles())
	time.Sleep(c.plan.upTo(pick(c.plan, 10*time.Millisecond, time.Second, 3*time.Second, 3*time.Second, 20*time.Second)))
	c.heal()
	time.Sleep(c.plan.upTo(3 * time.Second))
}

// burst has each node make some calls at once. Half are those whose outcome is the hardest to tell.
func (c *cluster) burst() {
	for _, m := range c.members {
		s := m.process.sender
		for range 4 {
			call := pick(c.random, pick(c.random, c.mix...), pick(c.random, sender.sendInHaste, sender.sendDelayed))
			s.senders.Add(1)
			s.callers.Go(func() {
				defer s.senders.Done()
				if s.sleep(s.random.upTo(4 * s.callTime)) {
					call(s)
				}
			})
		}
	}
}

// roles takes any member for the leader while there is none.
func (c *cluster) roles() roles {
	var ms []*member
	for _, i := range c.plan.Perm(len(c.members)) {
		ms = append(ms, c.members[i])
	}
	for i, m := range ms {
		if m.node.Leader() == m.id {
			ms[0], ms[i] = m, ms[0]
		}
	}
	return roles{ms[0], ms[1], ms[2]}
}

// crashInWork crashes some machines at one of the next steps of the first one's disk.
func (c *cluster) crashInWork(kind crashKind, ms ...*member) {
	p := ms[0].process
	p.crash = func() { c.crash(kind, ms...) }
	p.countdown.Store(1 + c.plan.Int64N(12))
	p.sleep(4 * c.callTime)
	p.countdown.Store(0) // Or a late step of this process would crash the next one.
	c.crash(kind, ms...)
	c.bury()
}

func (c *cluster) cutOneWay(r roles) {
	ends := pick(c.plan, [2]*member{r.leader, r.follower}, [2]*member{r.follower, r.leader})
	c.network.Cut(peers[ends[0].id], peers[ends[1].id])
}

// loseDisk keeps to the rule that no other node fails until the empty one is a voter again.
func (c *cluster) loseDisk(r roles) {
	if !c.settle() {
		return
	}
	m := pick(c.plan, r.leader, r.follower)
	c.crashInWork(kill, m)
	c.wipe(m)
	time.Sleep(c.plan.upTo(2 * time.Second))
	c.heal()
	c.burst()
	c.settle()
}

// loseMajority empties two nodes while the third is cut off. They must not take its silence for leave to begin
// a new cluster, in which all that was confirmed would be missing.
func (c *cluster) loseMajority() {
	r := c.roles()
	c.isolate(r.follower)
	c.crash(kill, r.leader, r.other)
	c.bury()
	for _, m := range []*member{r.leader, r.other} {
		c.wipe(m)
		c.open(m)
	}
	if c.ok() && c.confirmsSend(r.leader) {
		c.fail("two empty nodes have confirmed a send while the one with the cluster's data was silent")
	}
}

// mixClusters founds a second cluster at the same addresses. Meanwhile one node falls silent, and comes back with its
// disk of the first. Once a second node is gone, a send may be confirmed only if the two that are left both have it.
func (c *cluster) mixClusters() {
	stays, goes, foreign := c.members[0], c.members[1], c.members[2]
	c.crash(kill, c.members...)
	c.bury()
	old := *foreign
	for _, m := range c.members {
		c.wipe(m)
		c.open(m)
	}
	time.Sleep(c.plan.upTo(pick(c.plan, c.callTime/4, c.callTime, 2*electionTimeout)))
	c.crash(powerCut, foreign)
	c.bury()
	*foreign = old
	c.open(foreign)
	time.Sleep(c.plan.upTo(4 * electionTimeout))
	c.network.Heal()
	// Raft takes a log for its own that is no longer than the leader's.
	for range 40 {
		if !c.ok() || !c.confirmsSend(stays) {
			break
		}
	}
	time.Sleep(4 * electionTimeout)
	c.crash(kill, goes)
	c.bury()
	if c.ok() && c.confirmsSend(stays) {
		c.await("storing a confirmed send on a quorum", settleTime, func() error { return c.compareCopies(stays, foreign) })
	}
}

// confirmsSend tries a send that the ledger does not know of.
func (c *cluster) confirmsSend(through *member) bool {
	p := through.process
	_, err := p.broker.NewProducer(nil).Send(p.ctx, mq.Message{Topic: topics[0]})
	return err == nil
}
