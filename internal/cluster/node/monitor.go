package node

import "time"

// warnAfter is the number of election timeouts after which a missing leader or member is worth a warning. An election or a hand-over takes fewer.
const warnAfter = 4

// monitor logs, once each time, why the node has no leader, that it has been removed, or that it leads and a member is unwell.
func (n *Node) monitor() {
	leaderless, warned, members := 0, "", map[string]memberHistory{}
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
		} else if leaderless%warnAfter == 0 {
			peers := n.probe(n.life)
			n.checkRemoval(peers)
			reason := n.diagnose(peers).String()
			if (leaderless == warnAfter || reason != warned) && n.life.Err() == nil && n.Leader() == "" {
				n.log.Warn("the cluster has no leader that this node can reach", "reason", reason, "silent", n.silent(peers))
			}
			warned = reason
		}
		if leader == n.cfg.ID {
			members = n.monitorMembers(members)
		} else {
			clear(members)
		}
	}
}

// memberHistory is how a member has fared in the leader's last looks.
type memberHistory struct {
	silent  int // for how many in a row it has been unreachable
	problem string
}

func (n *Node) monitorMembers(before map[string]memberHistory) map[string]memberHistory {
	now := map[string]memberHistory{}
	for _, m := range n.replica().Members().Members {
		was, is := before[m.ID], memberHistory{problem: m.Problem}
		if !m.Reachable {
			is.silent = was.silent + 1
		}
		if is.silent == warnAfter {
			n.log.Warn("a member does not answer", "member", m.ID)
		} else if m.Reachable && was.silent >= warnAfter {
			n.log.Info("a member answers again", "member", m.ID)
		}
		if is.problem != "" && is.problem != was.problem {
			n.log.Warn("a member has a problem", "member", m.ID, "problem", is.problem)
		}
		now[m.ID] = is
	}
	return now
}
