package delivery

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// Audit checks that the stored entries of one subscription agree. The zero value is ready.
type Audit struct {
	stored      State // only what the records of progress and of the classes hold
	hasProgress bool
	visitRef    func(Ref) // may be nil; it is called for each unfinished message
	found       State     // only the counts, as the other entries add them up
	end         uint64    // the unfinished messages have lower sequence numbers

	deferred, due          audit.Sum[duePlace]
	deferredHeads, blocked audit.Sum[string]
	segments, headers      audit.Sum[parkedIn]
	queued, lines          audit.Sum[linePlace]
	open                   parkedIn // the lane whose segments are being visited
	parked, parkedTotal    int64
	lineCounts, classes    audit.Sum[parkedIn]
	openLine               parkedIn // the line that is being visited
}

type linePlace struct {
	key string
	ref Ref
}

type parkedIn struct {
	lane  string
	count int64
}

// Visit takes the subscription's next entry, in key order.
func (a *Audit) Visit(e audit.Entry) error {
	switch e.Table {
	case keys.Progress:
		a.hasProgress = len(e.Key) == 0 && a.stored.decodeProgress(e.Value, func(ref Ref, _ mqtype.Order, _ history) { a.count(ref) })
		if !a.hasProgress {
			return audit.Malformed("the progress record")
		}
	case keys.Active, keys.Deferred:
		h, laneKey, ok := decodeHistory(e.Value)
		if !ok || len(e.Key) != 8 {
			return audit.Malformed("the state of a message")
		}
		ref := Ref(keys.Last(e.Key))
		a.count(ref)
		if e.Table == keys.Deferred {
			a.countDeferred(h.deadline, ref, laneKey)
		}
	case keys.Due:
		if len(e.Key) != 16 || len(e.Value) > 0 {
			return audit.Malformed("the due time of a retry")
		}
		a.due.Add(duePlaceOf(e.Key))
	case keys.Parked:
		return a.visitSegment(e)
	case keys.Lanes:
		var l lane
		if !l.decodeHeader(e.Value) {
			return audit.Malformed("the state of a message group")
		}
		if l.blocked {
			a.blocked.Add(string(e.Key))
		}
		if l.gap != noGap {
			a.found.gaps++
			a.refer(refAt(l.gap - 1))
		}
		a.parkedTotal += l.parked
		if l.parked != 0 {
			a.headers.Add(parkedIn{string(e.Key), l.parked})
		}
	case keys.Classes:
		return a.visitClass(e)
	case keys.Lines:
		return a.visitLine(e)
	default:
		return audit.ErrNoTable
	}
	return nil
}

func (a *Audit) count(ref Ref) {
	a.found.queue(ref.queue()).pending++
	a.refer(ref)
}

func (a *Audit) refer(ref Ref) {
	if a.visitRef != nil {
		a.visitRef(ref)
	}
	a.end = max(a.end, ref.Seq()+1)
}

func (a *Audit) visitClass(e audit.Entry) error {
	if !postings.ValidTerm(e.Key) || !a.stored.class(e.Key).decode(e.Value) {
		return audit.Malformed("the state of a tenant")
	}
	for kind, l := range a.stored.class(e.Key).lines {
		if l.queued != 0 {
			a.classes.Add(parkedIn{string(lineName(string(e.Key), lineKind(kind))), l.queued})
		}
	}
	return nil
}

func (a *Audit) visitLine(e audit.Entry) error {
	r := codec.Read(e.Value)
	ref := Ref(r.Uint())
	term, kind, _, ok := parseLineKey(e.Key)
	if !ok || !r.OK() {
		return audit.Malformed("the place of a message in a tenant's line")
	}
	a.lines.Add(linePlace{string(e.Key), ref})
	name := string(lineName(string(term), kind))
	if name != a.openLine.lane {
		a.closeLine()
	}
	a.openLine = parkedIn{name, a.openLine.count + 1}
	return nil
}

func (a *Audit) closeLine() {
	if a.openLine.count > 0 {
		a.lineCounts.Add(a.openLine)
	}
	a.openLine = parkedIn{}
}

func (a *Audit) countDeferred(d deadline, ref Ref, laneKey string) {
	w := duePlace{d.due, ref}
	if d.due == queued {
		a.queued.Add(linePlace{d.lineKey, ref})
	} else {
		a.deferred.Add(w)
	}
	a.found.countDeferred(w, 1)
	if laneKey != "" {
		a.deferredHeads.Add(laneKey)
	}
}

func (a *Audit) visitSegment(e audit.Entry) error {
	r := codec.Read(e.Key)
	laneKey := r.Text()
	if len(r.Rest()) != 8 {
		return audit.Malformed("a list of parked messages")
	}
	refs, ok := decodeSegment(e.Key, e.Value)
	if !ok {
		return audit.Malformed("a list of parked messages")
	}
	if laneKey != a.open.lane {
		a.closeLane()
	}
	a.open = parkedIn{laneKey, a.open.count + int64(len(refs))}
	for _, ref := range refs {
		a.count(ref)
	}
	return nil
}

func (a *Audit) closeLane() {
	a.parked += a.open.count
	if a.open.count > 0 {
		a.segments.Add(a.open)
	}
	a.open = parkedIn{}
}

// Finish compares the totals after the last entry, given the sequence number at which the log ends.
func (a *Audit) Finish(logEnd uint64) error {
	a.closeLane()
	a.closeLine()
	switch {
	case !a.hasProgress:
		return errors.New("the progress record is missing")
	case a.stored.cursor > logEnd:
		return fmt.Errorf("the cursor is at message %d, but the log ends at %d", a.stored.cursor, logEnd)
	case a.stored.frontier > logEnd:
		return fmt.Errorf("messages up to %d have been taken up, but the log ends at %d", a.stored.frontier, logEnd)
	case a.end > logEnd:
		return fmt.Errorf("message %d is unfinished, but the log ends at %d", a.end-1, logEnd)
	}
	err := cmp.Or(
		audit.Equal("messages that wait for a retry", a.found.retrying, a.stored.retrying),
		audit.Equal("held messages", a.found.held, a.stored.held),
		audit.Equal("messages that wait for another consumer", a.found.unclaimed, a.stored.unclaimed),
		audit.Equal("messages that wait for their tenant's turn", a.found.queued, a.stored.queued),
		audit.Equal("message groups that wait for a message of another priority or tenant", a.found.gaps, a.stored.gaps),
		audit.Equal("parked messages", a.parked, a.parkedTotal),
	)
	for id := range max(len(a.found.queues), len(a.stored.queues)) {
		err = cmp.Or(err, audit.Equal(fmt.Sprintf("unfinished messages of queue %d", id), a.found.queue(id).pending, a.stored.queue(id).pending))
	}
	switch {
	case err != nil:
		return err
	case a.deferred != a.due:
		return errors.New("the messages that wait for a retry disagree with their due times")
	case a.queued != a.lines || a.lineCounts != a.classes:
		return errors.New("the messages that wait for their tenant's turn disagree with the tenants' lines")
	case a.segments != a.headers:
		return errors.New("parked messages lie under other message groups than those that count them")
	case a.deferredHeads != a.blocked:
		return errors.New("the blocked message groups are not those whose first message waits")
	}
	return nil
}

// Count returns the number of active, deferred and parked messages, after Finish.
func (a *Audit) Count() int64 { return a.stored.Pending() }
