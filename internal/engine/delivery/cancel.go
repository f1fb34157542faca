package delivery

import (
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

// CancelledLease is one whose message has been cancelled, and whose holder has yet to settle it.
type CancelledLease struct {
	Ref   Ref
	Token uint64
	ID    record.ID
}

// Cancel precedes Forget for a message that is cancelled. It reports whether that has made a CancelledLease.
func (s *State) Cancel(m topiclog.Message) bool {
	e := s.active[RefOf(m)]
	if e == nil || e.phase != leased || !e.keepsLane {
		return false
	}
	s.addCancelled(e.holder, e.laneKey(), CancelledLease{e.ref, e.token, s.log.ID(m)})
	return true
}

// ReclaimCancelled is Reclaim for a lease whose message has been cancelled, and has left a tombstone.
func (s *State) ReclaimCancelled(tombstone topiclog.Message, holder uint64, l CancelledLease) {
	tombstone.Queue = l.Ref.queue()
	s.addCancelled(holder, string(laneKey(s.policy.Order, tombstone)), l)
}

func (s *State) addCancelled(holder uint64, lane string, l CancelledLease) {
	if _, known := s.revoked[l.Token]; !known {
		s.pauses[lane]++
		s.revoked[l.Token] = revokedLease{holder: holder, lane: lane, cancelled: l}
	}
}

// CancelledLeases returns those of a holder, in any order.
func (s *State) CancelledLeases(holder uint64) (leases []CancelledLease) {
	for _, l := range s.revoked {
		if l.holder == holder && l.cancelled.Token != 0 {
			leases = append(leases, l.cancelled)
		}
	}
	return leases
}
