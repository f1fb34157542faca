package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/cluster/replica"
)

// A failed replica is never used again. The node reopens its stores, and starts another on them.
// To the cluster that is a restart. The node's listener and broker outlive that, and take calls to the
// leader meanwhile.

// maxWait is the most timeouts between two tries to reopen. The wait starts short again after a run of stableTimeouts timeouts.
const maxWait, stableTimeouts = 16, 120

// run has the node take part with one replica after another, until it closes or fails for good.
func (n *Node) run() {
	for wait := n.cfg.Timeout; ; wait = min(2*wait, maxWait*n.cfg.Timeout) {
		r, began := n.replica(), time.Now()
		var background sync.WaitGroup
		background.Go(n.followLeader)
		background.Go(n.join)
		background.Go(n.monitor)
		select {
		case <-r.Done():
		case <-n.life.Done():
			background.Wait()
			return
		}
		if time.Since(began) > stableTimeouts*n.cfg.Timeout {
			wait = n.cfg.Timeout
		}
		err := r.Err()
		if n.Err() == nil && r.CanReopen() {
			n.log.Error("the node has failed, and will reopen its store", "error", err)
			err = n.reopen(&background, wait)
		}
		if err != nil {
			n.stop(err)
			n.reroute("", "")
			background.Wait()
			return
		}
	}
}

// stop fails the node for good, unless it is closing.
func (n *Node) stop(cause error) {
	if n.Err() == nil {
		n.log.Error("the node has failed, and stays down", "error", cause)
		n.Fail(cause)
		n.replica().Fail(cause)
	}
}

// reopen replaces the failed replica, once the goroutines in the background have left it. With a disk that hangs, that waits for the disk.
func (n *Node) reopen(background *sync.WaitGroup, wait time.Duration) error {
	failed := n.replica()
	ctx, cancel := context.WithCancel(n.life)
	var routing sync.WaitGroup
	routing.Go(func() { n.routeByPeers(ctx) })
	defer routing.Wait()
	defer cancel()
	background.Wait()
	n.closeViews()

	for logged := ""; sleep(n.life, wait); wait = min(2*wait, maxWait*n.cfg.Timeout) {
		r, err := failed.Reopen()
		switch {
		case err == nil:
			n.current.Store(r)
			n.log.Info("the node has reopened its store")
			return nil
		case replica.Permanent(err):
			return errors.Join(failed.Err(), err)
		case err.Error() != logged:
			logged = err.Error()
			n.log.Warn("the node cannot reopen its store yet", "error", err)
		}
	}
	return n.life.Err()
}

// routeByPeers keeps the route in line with the leader that the peers know, while the node has no replica to tell it.
func (n *Node) routeByPeers(ctx context.Context) {
	n.reroute("", "")
	for {
		leader, addr := n.leaderKnownTo(n.probe(ctx))
		if ctx.Err() == nil && leader != n.cfg.ID && leader != n.route.Load().leader {
			n.reroute(leader, addr)
		}
		if !sleep(ctx, n.cfg.Timeout/2) {
			return
		}
	}
}
