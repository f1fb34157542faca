package simulation

import (
	"slices"
	"time"

	"github.com/pocketmq/mq"
)

// progress is where an entry stands in one subscription.
type progress struct {
	state    state
	attempts int     // that have failed
	due      instant // the end of a lease or a wait
	receipt  mq.Receipt
	// skippable is set once the broker has had reason to pass over it, as a duplicate or as the copy of a message that is replayed.
	skippable bool
}

type state int

const (
	done     state = iota
	open           // to be delivered
	leased         // to a simple consumer
	handling       // with a push handler
	polled         // by a pull consumer
	doomed         // out of attempts, and to be held once it heads its lane
	held           // a dead letter that blocks its lane
)

var stateNames = [...]string{"done", "open", "leased", "handling", "polled", "doomed", "held"}

// owed reports whether the subscription certainly has yet to finish the entry.
func (p *progress) owed() bool { return p.state != done && !p.skippable }

func (p *progress) out() bool { return p.state == leased || p.state == handling }

// verdict is what a consumer makes of a delivery.
type verdict struct {
	kind verdictKind
	wait time.Duration
}

type verdictKind string

const (
	ack        verdictKind = "ack"
	retry      verdictKind = "retry"
	retryAfter verdictKind = "retry after"
	postpone   verdictKind = "postpone"
	giveUp     verdictKind = "dead letter"
)

var filters = []struct {
	mq.Filter
	matches func(*message) bool
}{
	{mq.Filter{}, func(*message) bool { return true }},
	{mq.Tags("a || b"), func(msg *message) bool { return msg.Tag == "a" || msg.Tag == "b" }},
	{mq.SQL("TAGS IS NULL OR TAGS <> 'a'"), func(msg *message) bool { return msg.Tag != "a" }},
}

// fresh returns the progress of an entry that a subscription has yet to reach.
func (m *model) fresh(sub *subscription, e *entry) progress {
	if e.presence == kept && (e.onlyFor == m.groups[sub.group].serial || e.onlyFor == 0 && filters[sub.filter].matches(e.message)) {
		return progress{state: open}
	}
	return progress{}
}

// sameLane reports whether two entries must be delivered in order.
func (m *model) sameLane(sub *subscription, i, j int) bool {
	a, b := &m.topics[sub.topic].entries[i], &m.topics[sub.topic].entries[j]
	switch order := m.groups[sub.group].config.Order; {
	case sub.pull || order == mq.OrderByQueue:
		return a.queue == b.queue
	case order == mq.OrderByGroup:
		return a.Group != "" && a.Group == b.Group
	}
	return false
}

// resizedBetween reports whether an entry must wait for an earlier one because the queues have changed since.
func (m *model) resizedBetween(sub *subscription, earlier, i int) bool {
	entries, order := m.topics[sub.topic].entries, m.groups[sub.group].config.Order
	return entries[earlier].era < entries[i].era && (order == mq.OrderByQueue || sub.pull && order != mq.OrderNone)
}

// ahead returns the unfinished entries that one has to wait for.
func (m *model) ahead(sub *subscription, i int) (earlier []int) {
	for j := range i {
		if sub.progress[j].state != done && (m.sameLane(sub, j, i) || m.resizedBetween(sub, j, i)) {
			earlier = append(earlier, j)
		}
	}
	return earlier
}

// hasReached reports whether a subscription has certainly come as far as an entry. Until then it keeps even one
// that it does not want, since its filter may change.
func (m *model) hasReached(sub *subscription, i int) bool {
	for j, p := range sub.progress[:i] {
		untouched := p.state == open && p.attempts == 0 && p.due == 0
		if untouched || p.state == polled || p.state != done && m.resizedBetween(sub, j, i) {
			return false
		}
	}
	return true
}

// fingerprint is what duplicates share. It is empty for an entry that has none.
func (m *model) fingerprint(sub *subscription, i int) string {
	e := &m.topics[sub.topic].entries[i]
	if len(e.Keys) == 0 || sub.pull || m.groups[sub.group].config.DedupWindow <= 0 {
		return ""
	}
	return e.Tag + "|" + e.Keys[0] + "|" + string(e.Body)
}

func (m *model) duplicateAcked(sub *subscription, i int) bool {
	duplicate, ok := sub.acked[m.fingerprint(sub, i)]
	return ok && duplicate.until > m.now && duplicate.of != m.topics[sub.topic].entries[i].message
}

func (m *model) duplicateInFlight(sub *subscription, i int) bool {
	own := m.fingerprint(sub, i)
	for j := range sub.progress {
		if own != "" && sub.progress[j].out() && m.fingerprint(sub, j) == own {
			return true
		}
	}
	return false
}

// ask notes that a consumer has asked for messages, which lets the broker skip duplicates.
func (m *model) ask(sub *subscription) {
	for i := range sub.progress {
		if p := &sub.progress[i]; p.state == open && p.due <= m.now && m.duplicateAcked(sub, i) {
			p.skippable = true
		}
	}
}

// find returns the entry that a record shows.
func (m *model) find(sub *subscription, r sighting) int {
	i := slices.IndexFunc(m.topics[sub.topic].entries, func(e entry) bool {
		return e.presence == kept && e.message == r.message && e.queue == r.queue && e.offset == r.offset
	})
	must(i >= 0, "%v was delivered from %d/%d, where it is not", r.message, r.queue, r.offset)
	return i
}

// deliver checks a delivery, and returns its entry. Those in batch came before it in the same receive.
func (m *model) deliver(sub *subscription, d *delivery, batch []int, perGroup int) int {
	i := m.find(sub, d.sighting)
	p := &sub.progress[i]
	must(!m.halted(sub), "%v was delivered in spite of a pause or Perm", d.message)
	must(p.state == open, "%v was delivered, but is not open: %+v", d.message, *p)
	must(p.due <= m.now, "%v came back at %v, and was due at %v", d.message, m.now, p.due)
	must(d.Attempt == p.attempts+1, "%v came as attempt %d, after %d failures", d.message, d.Attempt, p.attempts)
	must(!m.duplicateAcked(sub, i) && !m.duplicateInFlight(sub, i), "%v was delivered in spite of its twin", d.message)
	must(!m.atLimit(sub, i), "%v was delivered although its tenant is at its limit", d.message)
	m.checkPriority(sub, i)
	for _, j := range m.ahead(sub, i) {
		if sub.progress[j].skippable {
			sub.progress[j] = progress{}
			continue
		}
		perGroup--
		must(perGroup > 0 && slices.Contains(batch, j) && !m.resizedBetween(sub, j, i),
			"%v has overtaken %v", d.message, m.topics[sub.topic].entries[j].message)
	}
	*p = progress{state: handling, attempts: p.attempts}
	return i
}

func (m *model) halted(sub *subscription) bool {
	return sub.paused || m.topics[sub.topic].config.Perm == mq.WriteOnly
}

// exhausted checks that nothing was ready for a consumer that got less than it asked for.
func (m *model) exhausted(sub *subscription) {
	free := func(i int) bool {
		return sub.progress[i].state == open && sub.progress[i].due <= m.now && !m.duplicateInFlight(sub, i) && !m.atLimit(sub, i)
	}
	for i := range sub.progress {
		if m.halted(sub) || !free(i) || sub.progress[i].skippable {
			continue
		}
		blocked := slices.ContainsFunc(m.ahead(sub, i), func(j int) bool {
			p := &sub.progress[j]
			passed := p.skippable && free(j) || p.state == polled && !m.resizedBetween(sub, j, i)
			return !passed
		})
		must(blocked, "%v is ready, and was not delivered", m.topics[sub.topic].entries[i].message)
	}
}

// settle applies a verdict to an entry that is out.
func (m *model) settle(sub *subscription, i int, v verdict) {
	config, p := m.groups[sub.group].config, &sub.progress[i]
	if v.kind == ack {
		if own := m.fingerprint(sub, i); own != "" {
			sub.acked[own] = mark{of: m.topics[sub.topic].entries[i].message, until: m.now + config.DedupWindow}
		}
		sub.committed[m.topics[sub.topic].entries[i].message] = true
		m.finish(sub, i)
		return
	}
	for j := i + 1; j < len(sub.progress); j++ {
		if behind := &sub.progress[j]; behind.state == leased && m.sameLane(sub, i, j) {
			*behind = progress{state: open, attempts: behind.attempts}
		}
	}
	*p = (progress{state: open, attempts: p.attempts})
	if v.kind != postpone {
		p.attempts++
	}
	switch {
	case v.kind == giveUp || v.kind != postpone && p.attempts >= config.MaxAttempts:
		m.deadLetter(sub, i)
	case v.kind == retry:
		p.due = m.now + config.Backoff[min(p.attempts, len(config.Backoff))-1]
	case v.wait > 0:
		p.due = m.now + v.wait
	}
}

func (m *model) deadLetter(sub *subscription, i int) {
	g, t, p := m.groups[sub.group], m.topics[sub.topic], &sub.progress[i]
	holds := g.config.OnExhausted == mq.HoldGroup && m.sameLane(sub, i, i)
	if holds && len(m.ahead(sub, i)) > 0 {
		p.state = doomed
		return
	}
	if msg := t.entries[i].message; sub.committed[msg] {
		sub.committed[msg] = false
	}
	g.letters = append(g.letters, letter{t.entries[i].message, t.serial, i, p.attempts})
	p.state = held
	if !holds {
		m.finish(sub, i)
	}
}

// finish ends an entry, which gives the turn to the next in its lane.
func (m *model) finish(sub *subscription, i int) {
	sub.progress[i] = progress{}
	for j := range sub.progress {
		if sub.progress[j].state == doomed {
			m.deadLetter(sub, j)
		}
	}
}

// release makes what push and pull consumers hold open again.
func (sub *subscription) release() {
	for i := range sub.progress {
		if p := &sub.progress[i]; p.state == handling || p.state == polled {
			p.state = open
		}
	}
}
