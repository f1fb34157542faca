package concurrent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

// certainty says whether something has happened, as far as the callers can know.
type certainty int

const (
	no certainty = iota
	maybe
	yes
)

// certaintyOf returns what a call's error says about its effect.
func certaintyOf(err error) certainty {
	switch {
	case err == nil:
		return yes
	case errors.Is(err, mq.ErrOutcomeUnknown):
		return maybe
	}
	return no
}

// tick orders what the callers observe. Zero is never.
type tick int

// send is messages that are stored together or not at all.
type send struct {
	messages []*message
	stored   certainty
	began    tick
	// entered is when the messages were known to be in their queues. It stays zero for delayed and half ones.
	entered tick
	// verdict is decided before a transaction is prepared, and is TxUnknown for any other send.
	verdict mq.TxState
	decided bool // the broker may have been told the verdict
}

type message struct {
	*send
	number      int
	topic, size int
	lane        *lane // nil without a message group
	id          mq.MessageID
	notBefore   time.Time

	recalled, purged certainty
	purgedAt         time.Time
	progress         [len(groups)]progress
	events           []event
}

// event is a line of a history, which is put into words only for a failure.
type event struct {
	at        time.Time
	who, what string
	err       error
}

// ledger is all that the callers have been told. It knows no state of the broker, only what that has promised.
// Its lock also makes a crash atomic: nothing that a process observes afterwards gets in.
type ledger struct {
	mu       sync.Mutex
	clock    tick
	messages []*message
	lanes    [len(topics)][laneCount]lane
	faults   []event
	failure  string // the first

	// async says that a power cut may undo the newest confirmed calls.
	async bool
	// replicated says that the consumers are clients of a cluster's leader.
	replicated bool
	// clockWrong says that a wall clock has been stepped in this run.
	clockWrong bool

	unsynced []promise // confirmed under FlushAsync
	unstored []promise // of push handlers, whose verdicts are stored just after they return
	// faultSince is when a fault began from which the broker has yet to recover, or zero.
	faultSince time.Time
	calmSince  tick
}

// promise is something that the ledger relies on, and that a fault which comes soon enough may undo.
type promise struct {
	at   time.Time
	undo func()
}

func (l *ledger) now() tick {
	l.clock++
	return l.clock
}

// with runs f under the lock.
func (l *ledger) with(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

// confirmed notes how to undo what a call has just confirmed.
func (l *ledger) confirmed(undo func()) {
	if l.async {
		l.unsynced = append(l.unsynced, promise{time.Now(), undo})
	}
}

// calm reports whether no fault has been at work since a moment.
func (l *ledger) calm(since tick) bool { return l.faultSince.IsZero() && since > l.calmSince }

// storeTime bounds how long a healthy broker takes to store an ack or to sync, on the simulated disks and network.
const storeTime = 50 * time.Millisecond

// undo takes back the promises that were made within a time before now, or before the trouble began.
func (l *ledger) undo(promises []promise, within time.Duration) {
	from := time.Now()
	if !l.faultSince.IsZero() {
		from = l.faultSince
	}
	for _, p := range slices.Backward(promises) {
		if p.at.Before(from.Add(-within)) {
			return
		}
		p.undo()
	}
}

// crashed takes back what a crash of a single broker is allowed to undo.
func (l *ledger) crashed(kind crashKind) {
	if kind == kill {
		l.undo(l.unstored, storeTime)
	} else {
		l.undo(l.unstored, flushInterval+storeTime)
		l.undo(l.unsynced, flushInterval+storeTime)
	}
	l.unsynced, l.unstored = nil, nil
	l.recovered()
}

// noteFault notes a fault after which leases may end, and verdicts that were on their way may be lost.
func (l *ledger) noteFault() {
	l.undo(l.unstored, storeTime)
	if l.faultSince.IsZero() {
		l.faultSince = time.Now()
	}
}

// recovered notes that the trouble is over, and that all which was confirmed before it has been synced.
func (l *ledger) recovered() {
	l.faultSince = time.Time{}
	l.calmSince = l.now()
}

func (l *ledger) logFault(who, what string) {
	l.faults = append(l.faults, event{at: time.Now(), who: who, what: what})
}

func (m *message) log(who, what string, err error) {
	m.events = append(m.events, event{time.Now(), who, what, err})
}

// failf records a broken promise, unless one came before.
func (l *ledger) failf(format string, args ...any) {
	if l.failure == "" {
		l.failure = fmt.Sprintf(format, args...) + "\n\nThe last faults:\n" + describe(l.faults[max(len(l.faults)-*shownFlag, 0):])
	}
}

func describe(events []event) string {
	var text strings.Builder
	for _, e := range events {
		fmt.Fprintf(&text, "  %s  %s: %s", e.at.UTC().Format("15:04:05.000000"), e.who, e.what)
		if e.err != nil {
			fmt.Fprintf(&text, ": %v", e.err)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// String gives the message's history.
func (m *message) String() string {
	return fmt.Sprintf("\nmessage %d of topic %s (ID %s, message group %q)\n%s", m.number, topics[m.topic], m.id, m.group(), describe(m.events))
}

func (m *message) group() mq.MessageGroup {
	if m.lane == nil {
		return ""
	}
	return m.lane.name
}

// A body is its message's number, and then a piece of filler that the number chooses.
const numberBytes = 4

var filler = func() []byte {
	b := make([]byte, 1<<17)
	for i := range b {
		b[i] = byte(i * i >> 3)
	}
	return b
}()

func (m *message) filler() []byte { return filler[m.number%251:][:m.size] }

func (m *message) body() []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, numberBytes+m.size), uint32(m.number)), m.filler()...)
}

// identify returns the message that a record is, or nil after a failure.
func (l *ledger) identify(r *mq.Record) *message {
	if len(r.Body) < numberBytes || int(binary.BigEndian.Uint32(r.Body)) >= len(l.messages) {
		l.failf("message %s was never sent", r.ID)
		return nil
	}
	m := l.messages[binary.BigEndian.Uint32(r.Body)]
	if !bytes.Equal(r.Body[numberBytes:], m.filler()) || r.Group != m.group() {
		l.failf("a message has changed: %v", m)
	}
	l.name(m, r.ID)
	return m
}

func (l *ledger) name(m *message, id mq.MessageID) {
	if m.id != "" && m.id != id {
		l.failf("a message is stored twice, also as %s: %v", id, m)
	}
	m.id = id
}

// store notes that a send is known to have been stored.
func (l *ledger) store(s *send) {
	if s.stored != yes {
		s.stored = yes
		l.confirmed(func() { s.stored = maybe })
	}
}

// sent notes the outcome of a send or a prepare.
func (l *ledger) sent(who string, s *send, ids []mq.MessageID, err error) {
	for _, m := range s.messages {
		m.log(who, "the send returns", err)
	}
	switch certaintyOf(err) {
	case yes:
		l.store(s)
		for i, id := range ids {
			l.name(s.messages[i], id)
		}
		if s.verdict == mq.TxUnknown && s.messages[0].notBefore.IsZero() {
			s.entered = l.now()
		}
	case no:
		if s.stored == yes {
			l.failf("a send was refused after it had been delivered: %v", s.messages[0])
		}
		s.stored = no
	}
}

// withdrawn notes the outcome of a recall or a purge, in the message's field for it.
func (l *ledger) withdrawn(field *certainty, outcome certainty) {
	*field = outcome
	if outcome == yes {
		l.confirmed(func() { *field = maybe })
	}
}
