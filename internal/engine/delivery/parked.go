package delivery

import (
	"slices"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// segmentRefs is the most refs in one stored segment.
const segmentRefs = 256

// parking is a lane's parked messages. The store holds them as sorted segments, each under its last ref.
type parking struct {
	parked    int64
	low, high Ref   // bounds of the stored refs
	unflushed []Ref // parked, but in no segment yet
}

func (s *State) park(l *lane, ref Ref) {
	l.parked++
	l.unflushed = append(l.unflushed, ref)
	s.unsaved++
	s.laneChanged(l)
}

func (s *State) segments(l *lane) keys.Key { return keys.In(s.id, keys.Parked).Text(l.key) }

// flushParked sorts the unflushed refs into the segments. Nearly always they belong behind the last.
func (s *State) flushParked(l *lane) {
	refs := l.unflushed
	if len(refs) == 0 {
		return
	}
	slices.Sort(refs)
	if l.parked == int64(len(refs)) {
		l.low, l.high = refs[0], 0
	}
	ahead, _ := slices.BinarySearch(refs, l.low) // Those that a failure has sent back need no merging.
	s.writeSegments(l, refs[:ahead])
	l.low = min(l.low, refs[0])
	l.unflushed = nil
	refs = refs[ahead:]
	for len(refs) > 0 && refs[0] < l.high {
		segment := s.readSegments(l, refs[0], 1)
		if len(segment) == 0 {
			break
		}
		n, _ := slices.BinarySearch(refs, segment[0][len(segment[0])-1])
		s.writeSegments(l, slices.Sorted(slices.Values(append(segment[0], refs[:n]...))))
		refs = refs[n:]
	}
	s.writeSegments(l, refs)
}

func (s *State) writeSegments(l *lane, refs []Ref) {
	for segment := range slices.Chunk(refs, segmentRefs) {
		w, previous := make(codec.Writer, 0, 8+3*len(segment)), Ref(0)
		for _, ref := range segment {
			w = w.Uint(uint64(ref - previous))
			previous = ref
		}
		s.set(s.segments(l).Uint(uint64(previous)), w)
		l.high = max(l.high, previous)
	}
}

// readSegments returns segments, from the first that ends at or after from, until they have n refs.
func (s *State) readSegments(l *lane, from Ref, n int) (segments [][]Ref) {
	prefix := s.segments(l)
	s.journal.Scan(prefix.Uint(uint64(max(from, l.low))), prefix.End(), func(key, value []byte) bool {
		refs, ok := decodeSegment(key, value)
		if !ok {
			s.journal.Corrupt(key)
			return false
		}
		segments = append(segments, refs)
		n -= len(refs)
		return n > 0 && refs[len(refs)-1] < l.high
	})
	return segments
}

func decodeSegment(key, value []byte) (refs []Ref, ok bool) {
	r, ref := codec.Read(value), Ref(0)
	for len(r.Rest()) > 0 {
		ref += Ref(r.Uint())
		refs = append(refs, ref)
	}
	return refs, r.OK() && len(refs) > 0 && uint64(ref) == keys.Last(key)
}

// replaceSegment leaves only some of a segment's refs in the store.
func (s *State) replaceSegment(l *lane, segment, rest []Ref) {
	if last := segment[len(segment)-1]; len(rest) == 0 || rest[len(rest)-1] != last {
		s.remove(s.segments(l).Uint(uint64(last)))
	}
	s.writeSegments(l, rest)
	l.parked -= int64(len(segment) - len(rest))
	s.laneChanged(l)
}

// refill makes the first few parked messages of a lane active, as far as its gap.
func (s *State) refill(l *lane) {
	if l.parked == 0 {
		return
	}
	want := maxLaneActive
	if len(s.inline) >= maxActive {
		want = 4
	}
	if l.parked == int64(len(l.unflushed)) {
		slices.Sort(l.unflushed)
		n := min(want, l.beforeGap(l.unflushed))
		s.unpark(l, l.unflushed[:n])
		l.unflushed = l.unflushed[n:]
		l.parked -= int64(n)
		return
	}
	s.flushParked(l)
	segments := s.readSegments(l, 0, want)
	if len(segments) == 0 {
		s.journal.Corrupt(s.segments(l))
	}
	for _, segment := range segments {
		n := min(want, l.beforeGap(segment))
		if n == 0 {
			break
		}
		s.unpark(l, segment[:n])
		s.replaceSegment(l, segment, segment[n:])
		l.low = segment[n-1] + 1
		want -= n
	}
}

func (s *State) unpark(l *lane, refs []Ref) {
	for _, ref := range refs {
		e := s.newEntry(ref)
		e.reloaded = true
		l.pushBack(e)
	}
}

// parkedRefs returns all parked messages, in no order.
func (s *State) parkedRefs() (refs []Ref) {
	if s.parkedCount() == 0 {
		return nil
	}
	for _, l := range s.lanes.changed {
		refs = append(refs, l.unflushed...)
	}
	s.journal.ScanPrefix(keys.In(s.id, keys.Parked), func(key, value []byte) bool {
		segment, _ := decodeSegment(key, value)
		refs = append(refs, segment...)
		return true
	})
	return refs
}

// parkedFinder locates parked messages. It remembers each lane's last segment, so it is cheap when
// asked in order, and is good only until the parked messages change.
type parkedFinder map[*lane][]Ref

// findParked returns the lane in which a message is parked, or nil. It tries both kinds, since the order may have
// changed since. Unless the message is among the lane's unflushed ones, which it sorts, f then has its segment.
func (s *State) findParked(f parkedFinder, m topiclog.Message) *lane {
	ref := RefOf(m)
	for _, key := range [...][]byte{laneKey(mqtype.OrderByGroup, m), laneKey(mqtype.OrderByQueue, m)} {
		l := s.findLane(key)
		if l == nil || l.parked == 0 {
			continue
		}
		s.laneChanged(l) // so that Save evicts it again, if findLane had to load it
		segment, current := f[l]
		if !current {
			slices.Sort(l.unflushed)
			f[l] = nil
		}
		if _, ok := slices.BinarySearch(l.unflushed, ref); ok {
			return l
		}
		if l.parked == int64(len(l.unflushed)) || ref < l.low || ref > l.high {
			continue
		}
		if len(segment) == 0 || ref > segment[len(segment)-1] {
			segment = []Ref{noRef} // There is no later one, or it is not in memory.
			if stored := s.readSegments(l, ref, 1); len(stored) > 0 {
				segment = stored[0]
			}
			f[l] = segment
		}
		if _, ok := slices.BinarySearch(segment, ref); ok {
			return l
		}
	}
	return nil
}
