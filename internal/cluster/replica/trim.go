package replica

import (
	"sort"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/storage"
)

// lagTrims is how many times TrimBytes the log keeps for a member that answers but is behind. One that is catching up
// from a snapshot may be as far behind as that is large, since up to there the entries cost less than another snapshot.
const lagTrims = 4

// trim takes a snapshot, which lets Raft delete the start of the log, whenever that frees TrimBytes.
func (r *Replica) trim() {
	again := time.After(r.cfg.Timeout)
	for {
		select {
		case <-r.life.Done():
			return
		case <-r.log.grown:
		case <-again:
		}
		first, last := r.log.bounds()
		if r.log.cost(first, last) < 2*r.cfg.TrimBytes {
			continue
		}
		again = time.After(r.cfg.Timeout) // Entries that are needed now may be applied soon, although no more come.
		keep := r.firstNeeded(first, last)
		if r.log.cost(first, keep-1) < r.cfg.TrimBytes {
			continue
		}
		if err := r.keepLast(last - keep + 1); err != nil && r.Err() == nil {
			r.cfg.Logger.Warn("the Raft log could not be trimmed this time", "error", err)
			r.pause(requestTime * r.cfg.Timeout)
		}
	}
}

// cost returns the bytes that the entries from one index up to another count for.
func (l *logStore) cost(from, to uint64) int64 {
	entries, bytes := l.size(from, to)
	return entries*entryBytes + bytes
}

// firstNeeded returns the first entry that is to stay: for the machine, for a member that is behind, or in the last TrimBytes.
func (r *Replica) firstNeeded(first, last uint64) uint64 {
	older := sort.Search(int(last-first), func(i int) bool { return r.log.cost(first+uint64(i), last) <= r.cfg.TrimBytes })
	keep := min(first+uint64(older), r.raft.AppliedIndex()+1)
	for _, s := range r.servers() {
		p := r.peers.get(s.ID)
		if p.index >= keep && p.index > p.snapshotIndex && p.snapshotIndex != 0 { // it has caught up
			r.peers.update(s.ID, func(p *peer) { p.snapshotIndex, p.snapshotBytes = 0, 0 })
		}
		has := max(p.index, p.snapshotIndex)
		if p.present() && has+1 >= first && r.log.cost(has+1, last) <= max(lagTrims*r.cfg.TrimBytes, p.snapshotBytes) {
			keep = min(keep, max(has, first)) // Raft reads the term of the entry before those that it sends
		}
	}
	return keep
}

// keepLast has Raft delete all entries but the last n, and gives their space back.
func (r *Replica) keepLast(n uint64) error {
	r.reconfigure(func(c *raft.ReloadableConfig) { c.TrailingLogs = n })
	if err := r.raft.Snapshot().Error(); err != nil {
		return err
	}
	first, _ := r.log.bounds()
	if store, ok := r.stores.Log.(storage.Compacter); ok && first > 0 {
		return store.Compact(r.life, entryKeys, entryKeys.Uint(first))
	}
	return nil
}
