package pebbledb

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler lets one compaction run at a time, and is also that compaction's grant. Pebble's default scheduler wakes ten
// times a second to see whether its limit has changed. This limit never does, and an idle store should cost nothing.
type scheduler struct {
	db      pebble.DBForCompaction
	running atomic.Bool // a compaction has the grant
	closed  atomic.Bool
	calling sync.Mutex // held while Done calls db
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *scheduler) Unregister() {
	s.calling.Lock()
	defer s.calling.Unlock()
	s.closed.Store(true)
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	return !s.closed.Load() && s.running.CompareAndSwap(false, true), s
}

// Done passes the grant on. Pebble does not ask again once it has been refused, so each release is followed by a look for
// a compaction that waits.
func (s *scheduler) Done() {
	s.calling.Lock()
	defer s.calling.Unlock()
	for !s.closed.Load() {
		s.running.Store(false)
		if waiting, _ := s.db.GetWaitingCompaction(); !waiting {
			return
		}
		if granted, _ := s.TrySchedule(); !granted {
			return
		}
		if accepted := s.db.Schedule(s); accepted {
			return
		}
	}
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
