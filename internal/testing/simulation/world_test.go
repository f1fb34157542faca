package simulation

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// violation is what a rule panics with when the broker has done what its world does not allow.
type violation struct {
	format string
	args   []any
}

func (v *violation) Error() string { return fmt.Sprintf(v.format, v.args...) }

func forbid(format string, args ...any) { panic(&violation{format, args}) }

func must(ok bool, format string, args ...any) {
	if !ok {
		forbid(format, args...)
	}
}

// obeys applies a rule, and returns the violation that it has met, if any.
func (m *model) obeys(rule func(*model)) (broken *violation) {
	defer func() {
		if value := recover(); value != nil {
			broken, _ = value.(*violation)
			if broken == nil {
				panic(value)
			}
		}
	}()
	rule(m)
	for _, t := range m.topics {
		if t != nil {
			t.earlier = len(t.entries)
		}
	}
	m.noteConsumed()
	return nil
}

func (m *model) clone() *model {
	c := *m
	c.txs = slices.Clone(m.txs)
	c.cron.ticks = append([]instant(nil), m.cron.ticks...)
	for i, g := range m.groups {
		if g != nil {
			c.groups[i] = &group{g.serial, g.config, append([]letter(nil), g.letters...)}
		}
	}
	for i, t := range m.topics {
		if t != nil {
			c.topics[i] = t.clone()
		}
	}
	return &c
}

func (t *topic) clone() *topic {
	c := *t
	c.entries = slices.Clone(t.entries)
	c.timers = append([]timer(nil), t.timers...)
	c.keys = maps.Clone(t.keys)
	c.recalled = maps.Clone(t.recalled)
	c.replaced = maps.Clone(t.replaced)
	for i, sub := range t.subs {
		if sub != nil {
			own := *sub
			own.progress = slices.Clone(sub.progress)
			own.acked = maps.Clone(sub.acked)
			own.committed = maps.Clone(sub.committed)
			c.subs[i] = &own
		}
	}
	return &c
}

// equal is reflect.DeepEqual for clones, but quick to tell most of them apart.
func (m *model) equal(other *model) bool {
	for i, t := range m.topics {
		u := other.topics[i]
		if t == nil || u == nil {
			continue
		}
		if !slices.Equal(t.entries, u.entries) {
			return false
		}
		for j, sub := range t.subs {
			if sub != nil && u.subs[j] != nil && !slices.Equal(sub.progress, u.subs[j].progress) {
				return false
			}
		}
	}
	return slices.EqualFunc(m.txs, other.txs, func(a, b transaction) bool { return a.notAfter == b.notAfter }) && reflect.DeepEqual(m, other)
}

// String lists the messages that the topics hold, and where each stands in the subscriptions.
func (m *model) String() string {
	var text []byte
	for i, t := range m.topics {
		if t == nil {
			continue
		}
		text = fmt.Appendf(text, "%s %+v\n", topicNames[i], t.config)
		for j, e := range t.entries {
			if e.presence != kept {
				continue
			}
			text = fmt.Appendf(text, "  %v at %d/%d, group=%s tag=%s size=%d", e.message, e.queue, e.offset, e.Group, e.Tag, len(e.Body))
			for _, sub := range t.subscriptions() {
				text = fmt.Appendf(text, "; %s: %s", groupNames[sub.group], stateNames[sub.progress[j].state])
			}
			text = append(text, '\n')
		}
	}
	return string(text)
}
