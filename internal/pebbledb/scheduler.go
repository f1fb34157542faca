package pebbledb

import (
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// failedPause is the time between two compactions of a store that has failed.
const failedPause = time.Second

// pausingScheduler slows the compactions of a store that has failed. They fail too, since they cannot read the files
// that the latch has kept from the disk, and Pebble would try them again without a pause until it is closed. They are
// not refused, because somebody may be waiting for one.
type pausingScheduler struct {
	pebble.CompactionScheduler
	latch  *latchFS
	closed chan struct{}
}

func pauseAfterFailure(s pebble.CompactionScheduler, latch *latchFS) pausingScheduler {
	return pausingScheduler{s, latch, make(chan struct{})}
}

func (s pausingScheduler) Register(goroutines int, db pebble.DBForCompaction) {
	s.CompactionScheduler.Register(goroutines, pausingDB{db, s})
}

func (s pausingScheduler) Unregister() {
	s.CompactionScheduler.Unregister()
	close(s.closed)
}

func (s pausingScheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	granted, grant := s.CompactionScheduler.TrySchedule()
	return granted, pausingGrant{grant, s}
}

// pausingDB covers the compactions that have had to wait for their turn.
type pausingDB struct {
	pebble.DBForCompaction
	scheduler pausingScheduler
}

func (d pausingDB) Schedule(grant pebble.CompactionGrantHandle) bool {
	return d.DBForCompaction.Schedule(pausingGrant{grant, d.scheduler})
}

type pausingGrant struct {
	pebble.CompactionGrantHandle
	scheduler pausingScheduler
}

// Done keeps the compaction's turn for the pause. Pebble holds no lock when it calls it.
func (g pausingGrant) Done() {
	if g.scheduler.latch.Err() != nil {
		select {
		case <-time.After(failedPause):
		case <-g.scheduler.closed:
		}
	}
	g.CompactionGrantHandle.Done()
}
