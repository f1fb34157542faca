package simulation

import (
	"slices"

	"github.com/pocketmq/mq"
)

// position is a place in a topic, and the messages that follow it.
type position struct {
	mq.Position
	queue   int // -1 for all
	follows []sighting
}

func (s *sim) pickPosition(topic int, oneQueue bool) position {
	shown := s.shown[topic]
	if len(shown) == 0 || s.oneIn(2) {
		return position{mq.Earliest(), -1, shown}
	}
	i := s.rng.IntN(len(shown))
	r := shown[i]
	// With one queue reset, a message group that has changed queues has no order to keep.
	if oneQueue && s.world().topics[topic].era == 0 && s.oneIn(2) {
		t, err := s.broker.Topic(s.ctx, topicNames[topic])
		s.check(err)
		if r.offset >= t.Queues[r.queue].FirstOffset {
			return position{mq.AtOffset(r.queue, r.offset), r.queue, shown[i:]}
		}
	}
	if s.oneIn(2) {
		return position{mq.Latest(), -1, nil}
	}
	first := slices.IndexFunc(shown, func(other sighting) bool { return !other.storedAt.Before(r.storedAt) })
	return position{mq.AtTime(r.storedAt), -1, shown[first:]}
}

// move makes all from a position on undelivered, and all before it done.
func (m *model) move(sub *subscription, to position) {
	t := m.topics[sub.topic]
	sub.queueReset = to.queue >= 0
	for i, e := range t.entries {
		if to.queue < 0 {
			sub.progress[i] = progress{}
		} else if e.queue == to.queue {
			m.finish(sub, i)
		}
	}
	for _, r := range to.follows {
		if i := m.find(sub, r); to.queue < 0 || r.queue == to.queue {
			sub.progress[i] = m.fresh(sub, &t.entries[i])
		}
	}
	for i, e := range t.entries { // The replay may deliver a redriven message itself, in place of its copy.
		if p := &sub.progress[i]; e.onlyFor != 0 && (p.state == open || p.state == polled) {
			p.skippable = true
		}
	}
	for msg := range sub.committed {
		sub.committed[msg] = false
	}
}

func (s *sim) reset() {
	sub := s.pickSubscription(nil)
	if sub == nil {
		return
	}
	to := s.pickPosition(sub.topic, true)
	if sub.pull && s.oneIn(2) {
		s.check(s.puller(sub).Seek(s.ctx, to.Position))
	} else {
		s.check(s.broker.ResetOffset(s.ctx, groupNames[sub.group], topicNames[sub.topic], to.Position))
	}
	s.reached(confirmed)
	s.logf("reset %v to %v", sub, to)
	if c := s.pull[sub.String()]; c != nil {
		c.polled = nil
	}
	s.expect(func(m *model) { m.move(m.own(sub), to) })
}

func (s *sim) pause() {
	if sub := s.pickSubscription(func(sub *subscription) bool { return sub.paused }); sub != nil {
		s.setPaused(sub, false)
	} else if sub := s.pickSubscription(nil); sub != nil {
		s.setPaused(sub, true)
	}
}

func (s *sim) setPaused(sub *subscription, paused bool) {
	call := s.broker.Resume
	if paused {
		call = s.broker.Pause
	}
	s.check(call(s.ctx, groupNames[sub.group], topicNames[sub.topic]))
	s.reached(confirmed)
	s.logf("pause %v: %v", sub, paused)
	s.expect(func(m *model) { m.own(sub).paused = paused })
}

// selection is the messages that a redrive or a purge is for. The zero value has all.
type selection struct {
	ids    []mq.MessageID
	filter int
}

func (s *sim) pickSelection(among []*message) selection {
	if len(among) > 0 && !s.oneIn(3) {
		return selection{ids: []mq.MessageID{pick(s, among...).id, pick(s, among...).id}}
	}
	return selection{filter: s.rng.IntN(len(filters))}
}

func (sel selection) isAll() bool { return sel.ids == nil && sel.filter == 0 }

func (sel selection) has(msg *message) bool {
	return (sel.ids == nil || slices.Contains(sel.ids, msg.id)) && filters[sel.filter].matches(msg)
}

// pickLetters returns a group with dead letters and a selection of them, or else -1.
func (s *sim) pickLetters() (int, selection) {
	i := s.rng.IntN(len(groupNames))
	g := s.world().groups[i]
	if g == nil || len(g.letters) == 0 {
		return -1, selection{}
	}
	var among []*message
	for _, l := range g.letters {
		among = append(among, l.message)
	}
	return i, s.pickSelection(among)
}

// origin returns the subscription that a dead letter came from, or nil, and whether that holds it.
func (m *model) origin(group int, l letter) (sub *subscription, holds bool) {
	if t := m.topics[l.topic]; t != nil && t.serial == l.topicSerial {
		sub = t.subs[group]
	}
	return sub, sub != nil && sub.progress[l.index].state == held
}

// takeLetters removes the selected dead letters that take accepts, and returns how many those are.
func (g *group) takeLetters(sel selection, take func(letter) bool) int {
	all := g.letters
	g.letters = nil // taking one may give another
	left := slices.DeleteFunc(slices.Clone(all), func(l letter) bool { return sel.has(l.message) && take(l) })
	g.letters = append(left, g.letters...)
	return len(all) - len(left)
}

func (s *sim) redrive() {
	if group, sel := s.pickLetters(); group >= 0 {
		s.redriveSelected(group, sel)
	}
}

func (s *sim) redriveSelected(group int, sel selection) int {
	var opts *mq.RedriveOptions
	if !sel.isAll() {
		opts = &mq.RedriveOptions{IDs: sel.ids, Filter: filters[sel.filter].Filter}
	}
	n, err := s.broker.Redrive(s.ctx, groupNames[group], opts)
	s.confirmIf(n > 0)
	s.logf("redrive %s %v: %d %v", groupNames[group], sel, n, err)
	redrive := func(m *model, forgets bool) (forgot bool) {
		var kind error
		g := m.groups[group]
		moved := g.takeLetters(sel, func(l letter) bool {
			switch sub, holds := m.origin(group, l); {
			case sub == nil:
				kind = mq.ErrNotFound
				return false
			case holds:
				sub.progress[l.index] = progress{state: open}
				m.topics[l.topic].retakeKey(l.message, l.index)
			default:
				if keys := m.topics[l.topic].keys; forgets && keys[l.DedupKey].lapsed && keys[l.DedupKey].of != l.message {
					delete(keys, l.DedupKey)
					forgot = true
				}
				m.enter(m.topics[l.topic], l.message, g.serial)
				m.renewKey(m.topics[l.topic], l.message)
			}
			return true
		})
		wantErr(err, kind)
		must(n == moved, "it should have moved %d", moved)
		return forgot
	}
	s.expectOneOf( // A key that has lapsed may have been cleared away, and then passes to the message that is redriven.
		func(m *model) { must(redrive(m, true), "no lapsed key was in the way") },
		func(m *model) { redrive(m, false) },
	)
	return n
}

func (s *sim) purge() {
	if group, sel := s.pickLetters(); group >= 0 && s.oneIn(2) {
		s.purgeSelected(mq.DeadLetterTopic(groupNames[group]), sel, func(m *model) int {
			return m.groups[group].takeLetters(sel, func(l letter) bool {
				if sub, holds := m.origin(group, l); holds {
					m.finish(sub, l.index)
				}
				wantedElsewhere := func(sub *subscription) bool { return sub.group != group && filters[sub.filter].matches(l.message) }
				if t := m.topics[l.topic]; t != nil && !slices.ContainsFunc(t.subscriptions(), wantedElsewhere) {
					t.freeKey(l.message)
				}
				return true
			})
		})
		return
	}
	topic := s.pickTopic()
	var among []*message
	for _, r := range s.shown[topic] {
		among = append(among, r.message)
	}
	if len(among) == 0 {
		return
	}
	sel := s.pickSelection(among)
	s.purgeSelected(topicNames[topic], sel, func(m *model) (n int) {
		t := m.topics[topic]
		for i, e := range t.entries {
			if e.presence == kept && sel.has(e.message) {
				m.remove(t, i)
				t.freeKey(e.message)
				n++
			}
		}
		return n
	})
}

func (s *sim) purgeSelected(topic string, sel selection, remove func(*model) int) {
	var opts *mq.PurgeOptions
	if !sel.isAll() {
		opts = &mq.PurgeOptions{IDs: sel.ids, Filter: filters[sel.filter].Filter}
	}
	n, err := s.broker.Purge(s.ctx, topic, opts)
	s.check(err)
	s.confirmIf(n > 0)
	s.logf("purge %s %v: %d", topic, sel, n)
	s.expect(func(m *model) {
		removed := remove(m)
		must(n == removed, "it should have deleted %d", removed)
	})
}
