package node

import "time"

// lasting is the number of election timeouts after which a want is worth a warning. An election or a hand-over takes fewer.
const lasting = 4

// watch logs, once each time, why the node has no leader, that it has been removed, or that it leads and a member is unwell.
func (n *Node) watch() {
	leaderless, warned, members := 0, "", map[string]standing{}
	for {
		select {
		case <-time.After(n.cfg.Timeout):
		case <-n.replica().Done():
			return
		case <-n.life.Done():
			return
		}
		leader := n.Leader()
		leaderless++
		if leader != "" {
			leaderless, warned = 0, ""
			n.leaderless.Store(nil)
		} else if leaderless%lasting == 0 {
			peers := n.probe(n.life)
			n.checkRemoval(peers)
			reason := n.diagnose(peers).String()
			if (leaderless == lasting || reason != warned) && n.life.Err() == nil && n.Leader() == "" {
				n.log.Warn("the cluster has no leader that this node can reach", "reason", reason, "silent", n.silent(peers))
			}
			warned = reason
		}
		if leader == n.cfg.ID {
			members = n.watchMembers(members)
		} else {
			clear(members)
		}
	}
}

// standing is how a member has fared in the leader's last looks.
type standing struct {
	silent  int // for how many in a row it has been unreachable
	problem string
}

func (n *Node) watchMembers(before map[string]standing) map[string]standing {
	now := map[string]standing{}
	for _, m := range n.replica().Members().Members {
		was, is := before[m.ID], standing{problem: m.Problem}
		if !m.Reachable {
			is.silent = was.silent + 1
		}
		if is.silent == lasting {
			n.log.Warn("a member does not answer", "member", m.ID)
		} else if m.Reachable && was.silent >= lasting {
			n.log.Info("a member answers again", "member", m.ID)
		}
		if is.problem != "" && is.problem != was.problem {
			n.log.Warn("a member has a problem", "member", m.ID, "problem", is.problem)
		}
		now[m.ID] = is
	}
	return now
}
