package replica

import (
	"slices"

	"github.com/hashicorp/raft"
)

// Raft has the leader store an entry before it sends it to anyone, so a commit would wait for two syncs in a row. The
// leader's log therefore answers first, and syncs while the followers do. Raft counts the entry as on the leader's disk
// from then on, so whatever could act on that waits here: applying the entry, telling a follower that it is
// committed, and answering another member.

// overlap is a sync of the log that Raft has not waited for. At most one is under way.
type overlap struct {
	from uint64 // the first entry that it covers
	done chan struct{}
	err  error
}

// mayOverlap is true of the commits of a leader's engine.
func (l *logStore) mayOverlap(entries []*raft.Log) bool {
	r := l.owner.Load()
	return r != nil && r.State() == raft.Leader && !slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand })
}

func (l *logStore) syncBehind(from uint64) {
	o := &overlap{from: from, done: make(chan struct{})}
	l.overlap.Store(o)
	go func() {
		defer close(o.done)
		o.err = l.store.Sync()
		if o.err != nil {
			l.fail(o.err)
		}
	}()
}

// awaitSync returns nil once the entries up to index that the log has are on the disk.
func (l *logStore) awaitSync(index uint64) error {
	if o := l.overlap.Load(); o != nil && index >= o.from {
		<-o.done
		return o.err
	}
	return nil
}
