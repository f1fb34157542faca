package postings

import (
	"hash/maphash"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
)

// Unmixed knows which message groups have only one class in a range of the log. Most have, and they need no look-up. The zero
// value knows of none.
type Unmixed struct {
	from, to uint64
	classOf  map[uint64]uint64 // by hashes; zero stands for several
}

// The seed decides only how often a look-up is spared.
var seed = maphash.MakeSeed()

// Has is true only if all messages of a group in a range have one class. It reads nothing.
func (u *Unmixed) Has(group []byte, from, to uint64) bool {
	return u.from <= from && to <= u.to && u.classOf[maphash.Bytes(seed, group)] != 0
}

// Trim frees the memory if all that it knows of lies before a sequence number.
func (u *Unmixed) Trim(from uint64) {
	if u.to <= from {
		*u = Unmixed{from: from, to: from}
	}
}

// Extend lets u learn of a range. If that is long, it reads only a little of it each time, and nothing once it has no room.
// It reports false, with a failed probe, if it would get there with data that is missing.
func (x *Index) Extend(u *Unmixed, from, to uint64) bool {
	short := to-from <= uint64(x.sizes.Groups/2)
	if u.to < from || u.from > from || short && len(u.classOf) >= x.sizes.Groups {
		clear(u.classOf)
		u.from, u.to = from, from
	}
	near, end := to <= u.to+stepCount, to
	if !near {
		end = u.to + stepCount/4
	}
	var m topiclog.Message
	for u.to < end && len(u.classOf) < x.sizes.Groups {
		if !x.log.Loaded(u.to) {
			return !near
		}
		if !x.log.ReadNext(u.to, &m) {
			break
		}
		u.to = m.Seq + 1
		if m.Payload.Has(record.Group) {
			u.add(m.Payload)
		}
	}
	return true
}

func (u *Unmixed) add(p record.Payload) {
	if u.classOf == nil {
		u.classOf = map[uint64]uint64{}
	}
	group := maphash.Bytes(seed, p.Field(record.Group))
	class := maphash.Bytes(seed, p.Field(record.Tenant)) + uint64(p.Number(record.Priority))
	switch known, ok := u.classOf[group]; {
	case !ok:
		u.classOf[group] = class
	case known != class:
		u.classOf[group] = 0
	}
}
