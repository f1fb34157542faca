package simulation

import (
	"maps"
	"slices"

	"github.com/pocketmq/mq"
)

// keyHolds reports whether a dedup key is within its window, or its message may wait.
func (m *model) keyHolds(t *topic, first mark) bool {
	if first.of.DedupMode != mq.DedupWithinWindow {
		return t.unfinished(first.of)
	}
	return first.until > m.now || t.mayWait(first)
}

// unfinished reports whether a message is delayed, or some group has yet to ack or dead-letter it. No filter has
// looked at one of the present call.
func (t *topic) unfinished(msg *message) bool {
	subs := t.subscriptions()
	for i, e := range t.entries {
		needs := func(sub *subscription) bool { return sub.progress[i].state != done && sub.progress[i].state != held }
		if e.message == msg && e.presence == kept && (i >= t.earlier || len(subs) == 0 || slices.ContainsFunc(subs, needs)) {
			return true
		}
	}
	return t.timerOf(msg) >= 0
}

// acceptUnique is accept for a message with a DedupMode.
func (m *model) acceptUnique(t *topic, tm timer) (original *message) {
	last, ok := t.keys[tm.DedupKey]
	if ok && tm.DedupMode == mq.DedupUntilDone && t.unfinished(last.of) {
		return last.of
	}
	if i := t.timerOf(last.of); i >= 0 {
		t.timers = slices.Delete(t.timers, i, i+1)
		t.replaced[last.of] = m.now + memory
	}
	t.keys[tm.DedupKey] = mark{of: tm.message, entry: len(t.entries)}
	m.schedule(t, tm.message, tm.due)
	return nil
}

// acceptOnAck stores the sends of the ack of an entry, which passes its key on to one of them.
func (m *model) acceptOnAck(t *topic, entry int, sends []timer) {
	for _, tm := range sends {
		last, ok := t.keys[tm.DedupKey]
		if ok && m.topics[tm.topic] == t && tm.DedupMode != mq.DedupWithinWindow && last.of == t.entries[entry].message {
			delete(t.keys, tm.DedupKey)
		}
	}
	for _, tm := range sends {
		m.accept(tm)
	}
}

// retakeKey gives a message with a DedupMode its key again for an entry, unless another that is unfinished has it.
func (t *topic) retakeKey(msg *message, entry int) {
	if last, ok := t.keys[msg.DedupKey]; msg.DedupMode != mq.DedupWithinWindow && (!ok || last.of == msg || !t.unfinished(last.of)) {
		t.keys[msg.DedupKey] = mark{of: msg, entry: entry}
	}
}

func (t *topic) mayWait(first mark) bool {
	subs := t.subscriptions()
	return t.timerOf(first.of) >= 0 || t.entries[first.entry].presence == kept &&
		(len(subs) == 0 || slices.ContainsFunc(subs, func(sub *subscription) bool { return sub.progress[first.entry].state != done }))
}

// recurs reports whether a message is the next run of a job, whose last is done or being handled.
func (m *model) recurs(t *topic, first mark, next timer) bool {
	if next.due <= m.now || t.timerOf(first.of) >= 0 || first.sentAt+t.config.DedupWindow > m.now {
		return false
	}
	return !t.mayWait(first) || slices.ContainsFunc(t.subscriptions(), func(sub *subscription) bool {
		p := &sub.progress[first.entry]
		return p.out() || p.state == polled
	})
}

// renewKey starts the window of a message's key again, unless that has passed to another.
func (m *model) renewKey(t *topic, msg *message) {
	t.retakeKey(msg, len(t.entries)-1)
	first, ok := t.keys[msg.DedupKey]
	if msg.DedupKey == "" || msg.DedupMode != mq.DedupWithinWindow || ok && first.of != msg {
		return
	}
	if !ok {
		first.sentAt = -memory
	}
	window := t.config.DedupWindow
	t.keys[msg.DedupKey] = mark{of: msg, sentAt: first.sentAt, entry: len(t.entries) - 1, until: m.now + window, orUntil: m.opened + window}
}

func (t *topic) freeKey(msg *message) {
	if t.keys[msg.DedupKey].of == msg {
		delete(t.keys, msg.DedupKey)
	}
}

// splitOnKeys returns a world for each choice of when a window ends, and of which lapsed keys hold again.
func (m *model) splitOnKeys() []*model {
	for i, t := range m.topics {
		if t == nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(t.keys)) {
			first := t.keys[key]
			if first.orUntil > first.until {
				late := m.clone()
				late.topics[i].keys[key] = mark{of: first.of, sentAt: first.sentAt, entry: first.entry, until: first.orUntil}
				first.orUntil = 0
				t.keys[key] = first
				return append(m.splitOnKeys(), late.splitOnKeys()...)
			}
			if first.lapsed && m.keyHolds(t, first) {
				forgotten := m.clone()
				delete(forgotten.topics[i].keys, key)
				first.lapsed = false
				t.keys[key] = first
				return append(m.splitOnKeys(), forgotten.splitOnKeys()...)
			}
		}
	}
	return []*model{m}
}
