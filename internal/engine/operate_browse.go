package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

const (
	// pageLength is the most records of one page. It is small, since most callers stop early.
	pageLength = 256
	// keyPageLength is smaller still: each of those is a look-up, and may be large.
	keyPageLength = 16
)

// page is one step of a browse.
type page struct {
	backend.Query
	backend.Bookmark
	topic   *topic
	filter  filter.Filter
	records []backend.Record
	budget
}

func (op *operating) Browse(ctx context.Context, name string, q backend.Query, from backend.Bookmark) ([]backend.Record, backend.Bookmark, error) {
	f, filterErr := rules.Compile(q.Filter)
	p := page{Query: q, Bookmark: from, filter: f}
	call := op.read
	if q.Delayed || from.Stage == searchDelayed {
		call = op.inspect
	}
	err := call(ctx, func() (err error) {
		for {
			p.topic, err = op.catalog.findTopic(name)
			err = cmp.Or(err, filterErr)
			if err != nil {
				return err
			}
			if p.Topic != 0 && p.Topic != uint32(p.topic.ID) {
				return fmt.Errorf("topic %q %w: it has been deleted", name, errs.ErrNotFound)
			}
			if filled, err := p.fill(); filled {
				return err
			}
			if err := op.await(ctx, nil); err != nil {
				return err
			}
		}
	})
	return p.records, p.Bookmark, err
}

// fill goes on with the page, and reports false if it has stopped for want of data.
func (p *page) fill() (filled bool, err error) {
	if p.Topic == 0 {
		if begun, err := p.attempt((*page).begin); !begun || err != nil {
			return begun, err
		}
	}
	switch {
	case p.Key != "":
		return p.attempt((*page).search)
	case p.Retrying != "":
		if s, err := p.topic.engine.catalog.findSubscription(p.Retrying, p.topic.Name); err == nil {
			s.expire()
		}
		return p.attempt((*page).retrying)
	case p.Delayed:
		return p.attempt((*page).delayed)
	}
	return p.stored(), nil
}

// attempt runs a step on a copy of the page, which it keeps if the step has found all in memory.
func (p *page) attempt(step func(*page) error) (done bool, err error) {
	var next page
	done = p.topic.engine.journal.InMemory(func() {
		next = *p
		err = step(&next)
	})
	if done {
		*p = next
	}
	return done, err
}

// begin sets the bookmark. A browse ends where the topic did when it began.
func (p *page) begin() error {
	t := p.topic
	p.Topic = uint32(t.ID)
	for _, queue := range p.Queues {
		if err := checkQueue(t.Name, queue, t.queueCount()); err != nil {
			return err
		}
	}
	if p.Key != "" {
		p.beginSearch()
		return nil
	}
	if p.Retrying != "" && (p.Newest || p.Delayed) {
		return errs.Invalid("retrying messages come oldest first; leave out Newest and Delayed")
	}
	if p.Delayed {
		if p.Newest || p.From.Kind == backend.AtOffset || p.Before.Kind == backend.AtOffset {
			return errs.Invalid("delayed messages come in order of due time, and have no offset; leave out Newest and AtOffset")
		}
		p.Low = uint64(t.dueAt(p.From, 0))
		return nil
	}
	if err := cmp.Or(checkPosition(t, t.Name, p.From), checkPosition(t, t.Name, p.Before)); err != nil {
		return err
	}
	p.Low, p.High = t.seek(p.From), t.log.End().Seq
	if p.Before.Kind != 0 {
		p.High = t.seek(p.Before)
	}
	return nil
}

// dueAt returns a position among the delayed messages, as a due time.
func (t *topic) dueAt(p backend.Position, byDefault int64) int64 {
	switch lead := t.engine.steady.Lead(t.engine.now()); p.Kind {
	case backend.Earliest:
		return 0
	case backend.Latest:
		return never
	case backend.AtTime:
		return max(min(p.Time, never-max(lead, 0))+lead, 0)
	default:
		return byDefault
	}
}

// offer adds a record if it is wanted, and reports whether the page has room for more.
func (p *page) offer(r backend.Record) bool {
	inQueue := func(at backend.Position) bool { return at.Kind != backend.AtOffset || at.Queue == r.Queue }
	if inQueue(p.From) && inQueue(p.Before) && (len(p.Queues) == 0 || slices.Contains(p.Queues, r.Queue)) &&
		(!r.Payload.Has(record.OnlyFor) || p.Retrying != "" || p.Copies) && p.filter.Match(r.Payload) {
		p.records = append(p.records, r)
	}
	return !p.spendBytes(len(r.Payload)) && len(p.records) < pageLength
}

// stored reports false if it has stopped for want of data.
func (p *page) stored() bool {
	log, j := p.topic.log, p.topic.engine.journal
	for room := true; room; {
		var m topiclog.Message
		var ok bool
		high := p.High
		switch {
		case p.Newest && (log.Cached(high-1) || j.Probe(func() { log.Previous(high) })):
			m, ok = log.Previous(high)
		case !p.Newest && log.Loaded(p.Low):
			m, ok = log.Next(p.Low)
		default:
			return false
		}
		p.Done = !ok || m.Seq < p.Low || m.Seq >= p.High
		if p.Done {
			break
		}
		room = p.offer(p.topic.record(m))
		if p.Newest {
			p.High = m.Seq
		} else {
			p.Low = m.Seq + 1
		}
	}
	return true
}

func (p *page) retrying() error {
	s, err := p.topic.engine.catalog.findSubscription(p.Retrying, p.topic.Name)
	if err != nil {
		return err
	}
	if retries := s.retryTopic(); retries != nil {
		p.sentBack(retries)
		return nil
	}
	failed := s.Failed(p.Low, keyPageLength)
	p.Done = len(failed) == 0
	for _, m := range failed {
		if m.Seq >= p.High {
			p.Done = true
			break
		}
		p.Low = m.Seq + 1
		if !s.WaitsUntried(m) {
			p.offer(p.topic.record(m))
		}
	}
	return nil
}

// sentBack offers the copies that wait in a group's retry topic, in order of due time. The first page's bookmark has
// sequence numbers, which lie below any due time.
func (p *page) sentBack(retries *topic) {
	p.Done = true
	retries.timers.Scan(timers.Place{Due: int64(p.Low), Serial: p.High}, func(t *timers.Timer) bool {
		p.Low, p.High = uint64(t.Due), t.Place.Serial+1
		if t.Payload.DeadLetter().TopicID == p.topic.ID {
			p.Done = p.offer(p.topic.waitingRecord(&t.Waiting))
		} else {
			p.Done = !p.spendBytes(len(t.Payload))
		}
		return p.Done
	})
}

func (p *page) delayed() error {
	before := p.topic.dueAt(p.Before, never)
	p.Done = true
	p.topic.timers.Scan(timers.Place{Due: int64(p.Low), Serial: p.High}, func(t *timers.Timer) bool {
		if t.Due >= before {
			return false
		}
		p.Low, p.High = uint64(t.Due), t.Place.Serial+1
		p.Done = p.offer(p.topic.waitingRecord(&t.Waiting))
		return p.Done
	})
	return nil
}

func (t *topic) waitingRecord(w *record.Waiting) backend.Record {
	return backend.Record{Topic: t.Name, ID: w.ID(), Queue: w.Queue, Offset: backend.Unplaced, StoredAt: w.SentAt, Payload: w.Payload, Stale: t.engine.stale()}
}
