package simulation

import (
	"maps"
	"slices"
)

// keyHolds reports whether a dedup key is within its window, or its message waits.
func (m *model) keyHolds(t *topic, first mark) bool {
	return first.until > m.now || t.timerOf(first.of) >= 0 || slices.ContainsFunc(t.entries, func(e entry) bool {
		return e.message == first.of && e.onlyFor == 0 && e.fate == kept && !e.consumed
	})
}

// renewKey starts the window of a message's key again, unless that has passed to another.
func (m *model) renewKey(t *topic, msg *message) {
	if first, ok := t.keys[msg.DedupKey]; msg.DedupKey != "" && (!ok || first.of == msg) {
		t.keys[msg.DedupKey] = mark{of: msg, until: m.now + t.config.DedupWindow}
	}
}

func (t *topic) freeKey(msg *message) {
	if t.keys[msg.DedupKey].of == msg {
		delete(t.keys, msg.DedupKey)
	}
}

// splitOnKeys returns a world for each choice of which lapsed keys hold again.
func (m *model) splitOnKeys() []*model {
	for i, t := range m.topics {
		if t == nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(t.keys)) {
			if first := t.keys[key]; first.lapsed && m.keyHolds(t, first) {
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
