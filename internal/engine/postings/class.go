package postings

import (
	"sort"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// AppendTerm appends the term of a message's class: a byte for its priority, and then its tenant.
func AppendTerm(term []byte, p record.Payload) []byte {
	return append(append(term, byte(p.Number(record.Priority))), p.Field(record.Tenant)...)
}

// ValidTerm reports whether a stored term is that of a class.
func ValidTerm(term []byte) bool { return len(term) > 0 && term[0] <= record.MaxPriority }

// directory says which tenants each block has, for each priority.
type directory struct {
	priorities uint16 // a bit for each that has stored blocks
	arrivals   [record.MaxPriority + 1][]arrival
}

// arrival is a tenant's messages in the tail, up to the next of another tenant with that priority.
type arrival struct {
	*posting
	end uint64
}

// HasPriority reports whether any stored block has messages of a priority.
func (d *directory) HasPriority(priority int) bool { return d.priorities&(1<<priority) != 0 }

func (x *Index) directoryKey(priority int, end uint64) keys.Key {
	return append(x.key(directoryKind), byte(priority)).Uint(end)
}

// addToClass adds a run to the class of a message. Nil stands for one without a priority or tenant.
func (x *Index) addToClass(m record.Payload, run Run) {
	var buf [256]byte
	p := x.classes.post(AppendTerm(buf[:0], m), run)
	priority := p.term[0]
	arrivals := x.arrivals[priority]
	if n := len(arrivals); n > 0 && arrivals[n-1].posting == p {
		arrivals[n-1].end = run.To
	} else {
		x.arrivals[priority] = append(arrivals, arrival{p, run.To})
	}
}

func (x *Index) storeDirectory() {
	var values [record.MaxPriority + 1]codec.Writer
	end := x.classes.to
	for _, p := range x.classes.postings {
		var length uint64
		if len(p.runs) == 1 {
			length = p.runs[0].To - p.runs[0].From
		}
		values[p.term[0]] = values[p.term[0]].Text(p.term).Uint(end - p.last()).Uint(length)
	}
	for priority, value := range values {
		if value != nil {
			x.journal.Set(x.directoryKey(priority, end), value)
			x.priorities |= 1 << priority
		}
	}
}

// eachClass visits the classes in an entry of the directory, as Classes does. It reports whether the entry is well formed.
func eachClass(end uint64, value []byte, visit func(term []byte, last Run)) bool {
	r := codec.Read(value)
	for len(r.Rest()) > 0 {
		term, last := r.Bytes(), Run{To: end - r.Uint() + 1}
		last.From = last.To - r.Uint()
		if !ValidTerm(term) {
			return false
		}
		visit(term, last)
	}
	return r.OK()
}

// CoverClasses does a bounded share of what Classes and Runs need for all confirmed messages from a sequence number on. It
// reports whether that is done, and may leave a failed probe.
func (x *Index) CoverClasses(from uint64) bool { return x.cover(&x.classes, from, x.log.End().Seq) }

// InTail reports whether the index needs no store for the classes of the messages from a sequence number on.
func (x *Index) InTail(from uint64) bool { return from >= x.classes.stored }

// Classes visits the classes of one priority that have messages in a range, some of them more than once. The range begins at from,
// and Classes returns its end. That is from itself if data is missing. Last ends behind the messages that a visit stands for, and
// is empty unless it has them all.
func (x *Index) Classes(priority int, from uint64, visit func(term []byte, last Run)) (to uint64) {
	switch {
	case x.InTail(from):
		var buf [256]byte
		arrivals := x.arrivals[priority]
		for _, a := range arrivals[sort.Search(len(arrivals), func(i int) bool { return arrivals[i].end > from }):] {
			visit(append(buf[:0], a.term...), Run{a.end, a.end})
		}
		return x.classes.to
	case !x.HasPriority(priority):
		return x.classes.stored
	}
	return x.storedClasses(priority, from, visit)
}

func (x *Index) storedClasses(priority int, from uint64, visit func(term []byte, last Run)) (to uint64) {
	const stepBytes = 32 << 10
	var ends []uint64
	var values [][]byte
	read := func() {
		ends, values, to = nil, nil, x.classes.stored
		size := 0
		x.journal.ScanValues(x.directoryKey(priority, from+1), x.directoryKey(priority, to+1), stepBytes, func(key, value []byte) bool {
			ends, values = append(ends, keys.Last(key)), append(values, value)
			size += len(key) + len(value)
			if size >= stepBytes {
				to = keys.Last(key)
			}
			return size < stepBytes
		})
	}
	if !x.journal.InMemory(read) {
		return from
	}
	for i, end := range ends {
		ok := eachClass(end, values[i], func(term []byte, last Run) {
			if last.To > from {
				visit(term, last)
			}
		})
		if !ok {
			x.journal.Corrupt(x.directoryKey(priority, end))
		}
	}
	return to
}

// Runs returns the first few runs of a class that end after from, and at most limit. It may read the store.
func (x *Index) Runs(term string, from uint64, limit int) []Run {
	return x.runsFrom(&x.classes, term, from, limit, nil)
}
