package delivery

import (
	linked "container/list"

	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// maxClasses bounds the classes in memory. Beyond it, a priority that has minClasses admits no more until some are done.
const maxClasses, minClasses = 1 << 17, 1 << 10

// class is the unfinished messages of one priority and tenant. It exists while any of them is active or waits for its turn.
type class struct {
	term    string // a byte for the priority, and then the tenant
	state   *State
	members int // active entries

	lines   [2]line // by lineKind
	retried bool    // its last delivery was from the retries

	// While it is open, its messages from here on have yet to be taken up. Runs are the first few of them. Its level knows
	// of none from end on.
	open      bool
	from, end uint64
	runs      []postings.Run
	search    search // for what its next message waits for

	standing  standing
	turn      *linked.Element // in its level's rotation
	refusedAt uint64          // orders those that a limit has refused since their last delivery; otherwise zero

	stored, changed bool // it has a record in the store; that record is out of date
}

// standing says what a class waits for.
type standing uint8

const (
	idle      standing = iota // a message
	rotating                  // its turn
	throttled                 // its tenant's limit
	resting                   // the subscription to look ahead again
)

// level is the classes of one priority.
type level struct {
	rotation  linked.List
	classes   int
	throttled int // of those
	// The numbers of its last delivery, and of the last for which it has looked for more classes while others went first.
	servedAt, soughtFor uint64
	// Below this sequence number, all of its messages have been taken up, but for those that an open class has left.
	to uint64
}

// classes is the state of delivering by priority and tenant.
type classes struct {
	byTerm         map[string]*class
	levels         *[record.MaxPriority + 1]level // nil until it is needed
	changedClasses []*class
	anyResting     bool
	throttled      int64
	lined          int   // active entries that are in a line
	queued         int64 // deferred ones that are; Retrying counts these too
	tookClassed    bool  // A pending message may have a priority or tenant.

	served     uint64 // deliveries
	activated  bool   // Retries have been loaded since the last of those.
	passedOver int    // deliveries that have gone before a lower priority since its last
}

func (c *class) priority() int  { return int(c.term[0]) }
func (c *class) tenant() string { return c.term[1:] }

func (s *State) level(priority int) *level {
	if s.levels == nil {
		s.levels = new([record.MaxPriority + 1]level)
	}
	return &s.levels[priority]
}

// byClass reports whether priorities, tenants or their limits may decide what goes out next.
func (s *State) byClass() bool {
	if s.tookClassed && len(s.byTerm) == 0 && s.Pending() == 0 {
		s.tookClassed = false
	}
	return s.tookClassed || len(s.byTerm) > 0 || s.log.Extent(record.Class) > s.cursor || s.limits.perTenant()
}

// class returns the class with a term, which it makes if need be.
func (s *State) class(term []byte) *class {
	c := s.byTerm[string(term)]
	if c == nil {
		if s.byTerm == nil {
			s.byTerm = map[string]*class{}
		}
		c = &class{term: string(term), state: s}
		s.byTerm[c.term] = c
		s.level(c.priority()).classes++
	}
	return c
}

func (s *State) join(e *entry, c *class) {
	e.class = c
	c.members++
}

// isFull reports whether a level may admit no more classes.
func (s *State) isFull(lv *level) bool {
	return len(s.byTerm) >= maxClasses && lv.classes >= minClasses
}

// mayHaveWork is false once a class is known to have nothing that could go out.
func (c *class) mayHaveWork() bool {
	return c.open || !c.lines[fresh].empty() || !c.lines[retry].empty()
}

// release forgets a class that is of no more use.
func (s *State) release(c *class) {
	if c.members == 0 && c.standing == idle && !c.changed && !c.mayHaveWork() {
		delete(s.byTerm, c.term)
		s.level(c.priority()).classes--
	}
}

// rotate lets a class wait for its turn behind the others, unless it has a place already or is throttled.
func (s *State) rotate(c *class) {
	if c.standing == idle || c.standing == resting {
		c.standing, c.turn = rotating, s.level(c.priority()).rotation.PushBack(c)
	}
}

// suspend takes a class out of the rotation.
func (s *State) suspend(c *class, waitsFor standing) {
	s.level(c.priority()).rotation.Remove(c.turn)
	c.standing, c.turn = waitsFor, nil
	switch waitsFor {
	case throttled:
		s.throttled++
		s.level(c.priority()).throttled++
	case resting:
		s.anyResting = true
	default:
		s.release(c)
	}
}

func (s *State) unthrottle(c *class) {
	s.throttled--
	s.level(c.priority()).throttled--
	c.standing = idle
	s.rotate(c)
}

// Tenants counts the tenants that may have a message ready, once for each priority, and those among them that are at a limit.
func (s *State) Tenants() (waiting, throttled int64) {
	for priority := 0; s.levels != nil && priority <= record.MaxPriority; priority++ {
		waiting += int64(s.levels[priority].rotation.Len())
	}
	return waiting + s.throttled, s.throttled
}

func (s *State) classKey(term string) keys.Key { return append(keys.In(s.id, keys.Classes), term...) }

// classChanged notes that a class's record is out of date.
func (s *State) classChanged(c *class) {
	if !c.changed {
		c.changed = true
		s.changedClasses = append(s.changedClasses, c)
	}
}

func (s *State) saveClasses() {
	for _, c := range s.changedClasses {
		needed := c.open || c.lines[fresh].queued+c.lines[retry].queued > 0
		if needed {
			s.journal.Set(s.classKey(c.term), codec.Writer(nil).Bool(c.open).Uint(c.from).Int(c.lines[fresh].queued).Int(c.lines[retry].queued))
		} else if c.stored {
			s.journal.Delete(s.classKey(c.term))
		}
		c.stored, c.changed = needed, false
		s.release(c)
	}
	clear(s.changedClasses)
	s.changedClasses = s.changedClasses[:0]
	if len(s.byTerm) == 0 {
		s.unmixed.Trim(s.cursor)
	}
}

func (s *State) loadClasses() {
	table := keys.In(s.id, keys.Classes)
	s.journal.ScanPrefix(table, func(key, value []byte) bool {
		term := key[len(table):]
		if !postings.ValidTerm(term) || !s.class(term).decode(value) {
			s.journal.Corrupt(key)
			return false
		}
		s.rotate(s.class(term))
		return true
	})
	s.tookClassed = s.log.Extent(record.Class) > 0
}

func (c *class) decode(value []byte) bool {
	r := codec.Read(value)
	c.stored, c.open, c.from, c.end = true, r.Bool(), r.Uint(), Never // Storing end would cost a write for each block.
	c.lines[fresh].queued, c.lines[retry].queued = r.Int(), r.Int()
	return r.OK()
}
