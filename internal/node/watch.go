package node

import (
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// lasting is the number of election timeouts after which a want is worth a warning. An election or a hand-over takes fewer.
const lasting = 4

// watch logs, once each time, that the node has no leader, that it has been removed, or that it leads and a member is silent.
func (n *Node) watch() {
	leaderless, silent := 0, map[string]int{}
	for {
		select {
		case <-time.After(n.cfg.Timeout):
		case <-n.replica.Done():
			return
		case <-n.life.Done():
			return
		}
		leader := n.Leader()
		if leaderless++; leader != "" {
			leaderless = 0
		} else if leaderless%lasting == 0 {
			probe := sync.OnceValue(func() []*wire.Node { return n.probe(n.life) }) // a learner or a removed node needs it only to warn
			if leaderless == lasting {
				n.warnLeaderless(probe())
			}
			n.checkRemoval(probe)
		}
		if leader == n.cfg.ID {
			silent = n.countSilent(silent)
		} else {
			clear(silent)
		}
	}
}

func (n *Node) warnLeaderless(answers []*wire.Node) {
	silent := slices.DeleteFunc(n.peerIDs(), func(id string) bool {
		return id == n.cfg.ID || slices.ContainsFunc(answers, func(a *wire.Node) bool { return a.GetId() == id })
	})
	if n.life.Err() == nil && n.Leader() == "" {
		n.log.Warn("the cluster has no leader that this node can reach; one needs a majority of the voters", "silent", silent)
	}
}

// countSilent returns for how many looks in a row each member has been unreachable.
func (n *Node) countSilent(before map[string]int) map[string]int {
	now := map[string]int{}
	for _, m := range n.replica.Members().Members {
		if !m.Reachable {
			if now[m.ID] = before[m.ID] + 1; now[m.ID] == lasting {
				n.log.Warn("a member does not answer", "member", m.ID)
			}
		} else if before[m.ID] >= lasting {
			n.log.Info("a member answers again", "member", m.ID)
		}
	}
	return now
}
