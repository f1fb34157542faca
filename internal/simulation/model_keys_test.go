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
		t.keys[msg.DedupKey] = mark{of: msg, until: m.now + t.config.DedupWindow, orUntil: m.opened + t.config.DedupWindow}
	}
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
				late.topics[i].keys[key] = mark{of: first.of, until: first.orUntil}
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
