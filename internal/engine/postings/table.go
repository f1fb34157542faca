package postings

import (
	"sort"

	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// A generation is about four million sequence numbers. No block lies in two.
const generationBits = 22

func generationOf(seq uint64) uint64 { return seq >> generationBits }

// stepCount is the most messages that are read while the lock is held.
const stepCount = 2048

// keyBytes is about what a posting with one run costs to fetch.
const keyBytes = 96

// Run is the sequence numbers from From up to To.
type Run struct{ From, To uint64 }

// posting is the messages that share a term, which is a class or a message group, within one block.
type posting struct {
	term string
	runs []Run
}

// table is the postings of classes, or those of message groups.
type table struct {
	kind   byte
	fields record.Field // Messages without them need not be read.

	// The stored blocks cover from up to stored, and the tail goes on up to to.
	from, stored, to uint64
	used             bool   // The store has blocks, perhaps only such as lie before from.
	erasedTo         uint64 // It has none below this.

	tail        map[string]*posting
	postings    []*posting // those of the tail, by their first message
	read, bytes int        // for the tail
	without     int        // the last messages in a row that lack the fields
}

// restart makes a table begin at a sequence number, which must not lie before any of its stored blocks' end.
func (x *Index) restart(t *table, from uint64) {
	t.from, t.to, t.without = from, from, 0
	x.dropTail(t)
}

func (x *Index) dropTail(t *table) {
	t.stored, t.tail, t.postings, t.read, t.bytes = t.to, nil, nil, 0, 0
	if t == &x.classes {
		x.arrivals = [record.MaxPriority + 1][]arrival{}
	}
}

func (x *Index) covers(t *table, from, to uint64) bool {
	return to <= t.to && (t.from <= from || t.from <= x.log.Oldest())
}

// cover does a bounded share of making a table cover a range, and reports whether it does. It may leave a failed probe.
func (x *Index) cover(t *table, from, to uint64) bool {
	if x.covers(t, from, to) {
		return true
	}
	switch floor := max(min(x.floor(), from), x.log.Oldest()); {
	case floor < t.from:
		x.erase(t)
		x.restart(t, floor)
	case floor >= t.to:
		x.restart(t, floor)
	}
	var m topiclog.Message
	for n := 0; n < stepCount && t.to < to; n++ {
		if x.log.Extent(t.fields) <= t.to || t.without >= x.sizes.Block/2 {
			if !x.skip(t) {
				break
			}
			continue
		}
		if !x.log.Loaded(t.to) {
			break
		}
		if !x.log.ReadNext(t.to, &m) {
			m.Seq = x.log.End().Seq
		}
		if m.Seq > t.to {
			x.advance(t, m.Seq)
			continue
		}
		if full := x.add(t, &m); full {
			x.flush(t)
			break
		}
		x.advance(t, m.Seq+1)
	}
	return t.to >= to
}

// skip passes over messages that lack the table's fields, without reading them. It reports false if data is missing.
func (x *Index) skip(t *table) bool {
	var next uint64
	from := t.to
	if !x.journal.InMemory(func() { next = x.log.SeekField(t.fields, from) }) {
		return false
	}
	t.without = 0
	next = min(next, (generationOf(from)+1)<<generationBits)
	if t == &x.classes && next > from {
		x.addToClass(nil, Run{from, next})
	}
	x.advance(t, next)
	return true
}

// advance moves the end of the tail, but not past that of its generation, where it stores the tail.
func (x *Index) advance(t *table, to uint64) {
	end := (generationOf(t.stored) + 1) << generationBits
	t.to = min(to, end)
	if t.to == end {
		x.flush(t)
	}
}

// add puts the next message in the tail, and reports whether that is full.
func (x *Index) add(t *table, m *topiclog.Message) (full bool) {
	p, run := m.Payload, Run{m.Seq, m.Seq + 1}
	switch {
	case t == &x.classes:
		x.addToClass(p, run)
	case p.Has(record.Group):
		t.post(p.Field(record.Group), run)
	}
	t.without++
	if p.Has(t.fields) {
		t.without = 0
	}
	t.to = run.To
	t.read++
	t.bytes += len(p)
	return t.read >= x.sizes.Block || t.bytes >= blockBytes
}

// post adds a run to a term's posting in the tail.
func (t *table) post(term []byte, run Run) *posting {
	p := t.tail[string(term)]
	if p == nil {
		if t.tail == nil {
			t.tail = map[string]*posting{}
		}
		p = &posting{term: string(term)}
		t.tail[p.term] = p
		t.postings = append(t.postings, p)
	}
	if n := len(p.runs); n > 0 && p.runs[n-1].To == run.From {
		p.runs[n-1].To = run.To
	} else {
		p.runs = append(p.runs, run)
	}
	return p
}

func (p *posting) last() uint64 { return p.runs[len(p.runs)-1].To - 1 }

// flush stores the tail as a block.
func (x *Index) flush(t *table) {
	generation := x.key(t.kind).Uint(generationOf(t.stored))
	for _, p := range t.postings {
		x.journal.Set(generation.Text(p.term).Uint(p.last()), encodeRuns(p.runs))
	}
	if t == &x.classes {
		x.storeDirectory()
	}
	if !t.used {
		t.used, t.erasedTo = true, t.stored
	}
	x.dropTail(t)
	x.saveBounds()
}

func (x *Index) termKey(t *table, generation uint64, term string) keys.Key {
	return x.key(t.kind).Uint(generation).Text(term)
}

func encodeRuns(runs []Run) []byte {
	w, previous := make(codec.Writer, 0, 6+3*len(runs)), uint64(0)
	for _, run := range runs {
		w = w.Uint(run.From - previous).Uint(run.To - run.From)
		previous = run.To
	}
	return w
}

// eachRun visits the runs of a stored posting until visit returns false. It reports whether they were well formed.
func eachRun(value []byte, visit func(Run) bool) bool {
	r, run := codec.Read(value), Run{}
	for more := true; more && len(r.Rest()) > 0; more = visit(run) {
		run.From = run.To + r.Uint()
		run.To = run.From + r.Uint()
	}
	return r.OK() && run.To > run.From
}

// runsFrom appends to runs those of a term that end after from, until it has limit.
func (x *Index) runsFrom(t *table, term string, from uint64, limit int, runs []Run) []Run {
	add := func(run Run) bool {
		if run.To > from {
			runs = append(runs, run)
		}
		return len(runs) < limit
	}
	from = max(from, t.from)
	for g := generationOf(from); from < t.stored && g <= generationOf(t.stored-1) && len(runs) < limit; g++ {
		prefix, found := x.termKey(t, g, term), len(runs)
		x.journal.ScanValues(prefix.Uint(from), prefix.Uint(t.stored), limit*keyBytes, func(key, value []byte) bool {
			if !eachRun(value, add) {
				x.journal.Corrupt(key)
			}
			return len(runs) < limit
		})
		if len(runs) > found {
			return runs
		}
	}
	if p := t.tail[term]; p != nil {
		rest := p.runs[sort.Search(len(p.runs), func(i int) bool { return p.runs[i].To > from }):]
		runs = append(runs, rest[:min(len(rest), limit-len(runs))]...)
	}
	return runs
}
