// Package postings says where in a topic's backlog the messages of each class and of each message group lie. A class is a
// priority with a tenant. With it, a subscription takes a message up without reading those before it.
//
// The index is derived from the log, and only while the backlog has messages with a priority or tenant, or a subscription
// asks. So any of it may be dropped. It may name messages that have since been removed.
//
// Each of its two tables covers one range of sequence numbers, in blocks. The last block, the tail, is in memory, and is read
// from the log again after a restart. Keys begin with the block's generation, so that a range delete removes old ones.
//
// An index is guarded by its journal's lock.
package postings

import (
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Sizes are those of an index's parts. They are not part of the format, and only tests have others than DefaultSizes.
type Sizes struct {
	// Block is how many messages are read for one block, at most.
	Block int
	// Groups is how many message groups an Unmixed knows of, at most.
	Groups int
}

// DefaultSizes keep the tail to about a megabyte.
var DefaultSizes = Sizes{Block: 8192, Groups: 1 << 17}

// blockBytes bounds a block too, and so what is read again after a restart.
const blockBytes = 4 << 20

// The kinds of key, which follow keys.Postings.
const (
	boundsKind    = 'b'
	classKind     = 'c' // generation, class, last sequence number: runs
	directoryKind = 'd' // priority, end of the block: its tenants
	groupKind     = 'g' // generation, message group, last sequence number: runs
)

// Index is the postings of one topic.
type Index struct {
	journal *journal.Journal
	log     *topiclog.Log
	prefix  keys.Key
	sizes   Sizes
	floor   func() uint64

	classes, groups table
	directory
	seenBytes int64 // the log's size when the index last had caught up
}

// New returns an empty index. Floor returns the lowest cursor of those who may use it. Unless the topic is new, call Load next.
func New(j *journal.Journal, log *topiclog.Log, topic keys.ID, sizes Sizes, floor func() uint64) *Index {
	x := &Index{journal: j, log: log, prefix: keys.In(topic, keys.Postings), sizes: sizes, floor: floor}
	x.classes = table{kind: classKind, fields: record.Class}
	x.groups = table{kind: groupKind, fields: record.Group}
	return x
}

func (x *Index) key(kind byte) keys.Key { return x.prefix.Bytes([]byte{kind}) }

// Load reads what the stored blocks cover.
func (x *Index) Load() {
	if value, ok := x.journal.Get(x.key(boundsKind)); ok && !x.decodeBounds(value) {
		x.journal.Corrupt(x.key(boundsKind))
	}
}

func (x *Index) decodeBounds(value []byte) bool {
	r := codec.Read(value)
	x.priorities = uint16(r.Uint())
	for _, t := range x.tables() {
		t.used, t.erasedTo, t.from, t.stored = r.Bool(), r.Uint(), r.Uint(), r.Uint()
		t.to = t.stored
	}
	return r.OK()
}

func (x *Index) saveBounds() {
	if !x.classes.used && !x.groups.used {
		x.journal.Delete(x.key(boundsKind))
		return
	}
	w := codec.Writer(nil).Uint(uint64(x.priorities))
	for _, t := range x.tables() {
		w = w.Bool(t.used).Uint(t.erasedTo).Uint(t.from).Uint(t.stored)
	}
	x.journal.Set(x.key(boundsKind), w)
}

func (x *Index) tables() [2]*table { return [2]*table{&x.classes, &x.groups} }

// Behind reports whether Build has a good share of work to do.
func (x *Index) Behind() bool {
	lag := x.lag()
	return lag >= uint64(x.sizes.Block/2) || lag > 0 && x.log.End().Bytes-x.seenBytes >= blockBytes
}

// FarBehind reports whether Build has so much to do that a message which overtakes would have to wait.
func (x *Index) FarBehind() bool { return x.lag() >= uint64(2*x.sizes.Block) }

// lag returns how many messages follow the first that Build has yet to index.
func (x *Index) lag() (lag uint64) {
	if x.log.Extent(record.Class) == 0 {
		return 0
	}
	floor := x.floor()
	for _, t := range x.tables() {
		reached := floor
		if t.from <= max(floor, x.log.Oldest()) {
			reached = max(floor, t.to)
		}
		if x.goal(t) > reached {
			lag = max(lag, x.log.End().Seq-reached)
		}
	}
	return lag
}

// Follows reports whether Build is likely to read the messages that arrive next.
func (x *Index) Follows() bool {
	extent := x.log.Extent(record.Class)
	return extent > 0 && x.log.End().Seq-extent < uint64(x.sizes.Block)
}

// goal returns how far a table is built before anybody asks. Only a message with a class can overtake.
func (x *Index) goal(t *table) uint64 { return min(x.log.Extent(record.Class), x.log.Extent(t.fields)) }

// Build does a bounded share of indexing the backlog, and reports whether more is left. It may leave a failed probe.
func (x *Index) Build() (more bool) {
	floor := x.floor()
	for _, t := range x.tables() {
		if goal := x.goal(t); goal > floor && !x.cover(t, floor, goal) {
			more = true
		}
	}
	if !more {
		x.seenBytes = x.log.End().Bytes
	}
	return more
}

// Trim drops what no subscription has any use for.
func (x *Index) Trim() {
	for _, t := range x.tables() {
		if t.to == t.from && !t.used {
			continue
		}
		floor := x.floor()
		switch start := generationOf(floor) << generationBits; {
		case floor >= t.to:
			x.erase(t)
			x.restart(t, floor)
		case t.used && start > t.erasedTo:
			x.eraseBelow(t, start)
		}
	}
}

// erase deletes all of a table's blocks.
func (x *Index) erase(t *table) {
	if !t.used {
		return
	}
	x.journal.DeleteRange(x.key(t.kind), x.key(t.kind).End())
	if t == &x.classes {
		x.journal.DeleteRange(x.key(directoryKind), x.key(directoryKind).End())
		x.priorities = 0
	}
	t.used, t.from = false, t.stored
	x.saveBounds()
}

// eraseBelow deletes the blocks before the start of a generation.
func (x *Index) eraseBelow(t *table, start uint64) {
	x.journal.DeleteRange(x.key(t.kind), x.key(t.kind).Uint(generationOf(start)))
	for priority := range record.MaxPriority + 1 {
		if t == &x.classes && x.HasPriority(priority) {
			x.journal.DeleteRange(x.directoryKey(priority, 0), x.directoryKey(priority, start+1))
		}
	}
	t.erasedTo, t.from = start, max(t.from, start)
	x.saveBounds()
}
