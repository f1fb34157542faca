package simulation

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/pocketmq/mq"
)

// A survey follows every step. It shows the model what the broker is free to choose: the queue of a message,
// when to delete one, and the order of dead letters that fall together.

// sighting is a message as the broker has shown it.
type sighting struct {
	*message
	queue    int
	offset   int64
	storedAt time.Time
	attempts int // of a dead letter
}

// sight returns the message that a record shows, which must have its content and ID.
func (s *sim) sight(r *mq.Record) sighting {
	serial, err := strconv.Atoi(r.Properties["serial"])
	if err != nil || serial >= len(s.sent) {
		s.failf("the broker shows a message that was never sent: %+v", r)
	}
	msg, seen := s.sent[serial], sighting{queue: r.QueueID, offset: r.Offset, storedAt: r.StoredAt}
	origin := r.Topic
	if r.Dead != nil {
		origin = r.Dead.Topic
		seen.attempts = r.Dead.Attempts
	}
	sameBody := bytes.Equal(r.Body, msg.Body) || string(r.Body) == tombstoneBody
	if origin != msg.Topic || !sameBody || r.Tag != msg.Tag || r.Group != msg.Group || !slices.Equal(r.Keys, msg.Keys) {
		s.failf("%v was sent as %+v, and has become %+v", msg, msg.Message, r)
	}
	s.identify(msg, r.ID)
	seen.message = msg
	return seen
}

// identify checks that a message keeps its ID, and that no other has had it, even one that a crash has lost.
func (s *sim) identify(msg *message, id mq.MessageID) {
	if msg.id == id {
		return
	}
	if other := s.ids[id]; other != nil || msg.id != "" {
		s.failf("%v has the ID %s; it had %q, and that one belonged to %v", msg, id, msg.id, other)
	}

	msg.id = id
	s.ids[id] = msg

}

func (s *sim) sightAll(records iter.Seq2[*mq.Record, error]) (seen []sighting) {
	for r, err := range records {
		if errors.Is(err, mq.ErrNotFound) {
			return nil
		}
		s.check(err)
		seen = append(seen, s.sight(r))
	}
	return seen
}

// survey shows the worlds what the topics hold. It reports whether any of that is new.
func (s *sim) survey(afterCrash bool) (news bool) {
	var letters [len(groupNames)][]sighting
	for i, name := range topicNames {
		s.shown[i] = s.sightAll(s.broker.Browse(s.ctx, name, nil))
	}
	for i, name := range groupNames {
		letters[i] = s.sightAll(s.broker.Browse(s.ctx, mq.DeadLetterTopic(name), nil))
	}
	s.expect(func(m *model) {
		for i, t := range m.topics {
			if t == nil {
				must(len(s.shown[i]) == 0, "the deleted topic %s has messages", topicNames[i])
			} else if m.matchEntries(t, s.shown[i], afterCrash) {
				news = true
			}
		}
		for i, g := range m.groups {
			if g == nil {
				must(len(letters[i]) == 0, "the deleted group %s has dead letters", groupNames[i])
			} else {
				m.inferSkips(i, letters[i])
				g.matchLetters(letters[i])
			}
		}
	})
	for i := range letters {
		news = news || len(letters[i]) > s.letters[i]
		s.letters[i] = len(letters[i])
	}
	return news
}

func (m *model) matchEntries(t *topic, seen []sighting, afterCrash bool) (news bool) {
	for i := range t.entries {
		e := &t.entries[i]
		there := len(seen) > 0 && seen[0].message == e.message && (e.offset < 0 || e.queue == seen[0].queue && e.offset == seen[0].offset)
		switch {
		case there && (e.presence == kept || e.presence == trimmed && afterCrash):
			if e.offset < 0 {
				t.place(e, seen[0].queue, seen[0].offset)
				news = true
			}
			e.presence = kept
			seen = seen[1:]
		case e.presence == kept:
			m.vanish(t, i)
		case afterCrash:
			e.presence = removed
		}
	}
	if len(seen) > 0 {
		forbid("%v lies at %d/%d, where it is early, out of order, or back from the dead", seen[0].message, seen[0].queue, seen[0].offset)
	}
	t.crowded = false
	return news
}

// place checks where the broker has put an entry.
func (t *topic) place(e *entry, queue int, offset int64) {
	must(queue >= 0 && queue < t.config.Queues, "%v went to queue %d of %d", e.message, queue, t.config.Queues)
	gap := offset - t.next[queue]
	must(gap >= 0 && gap <= t.unseen, "%v has offset %d of queue %d, and the next was %d", e.message, offset, queue, t.next[queue])
	for i := range t.entries {
		if other := &t.entries[i]; e.Group != "" && other.Group == e.Group && other.era == e.era && other.offset >= 0 {
			must(other.queue == queue, "%v and %v share a message group, but not a queue", e.message, other.message)
		}
	}

	e.queue = queue
	e.offset = offset
	t.next[queue] = offset + 1
	t.unseen -= gap

}

// vanish checks that the broker had the right to delete an entry.
func (m *model) vanish(t *topic, i int) {
	e, config := &t.entries[i], t.config
	if e.offset < 0 {
		t.unseen++
	}
	consumed := e.consumed && (t.crowded || m.now >= e.consumedAt+config.Retention)
	aged := config.MaxAge > 0 && m.now >= e.enteredAt+config.MaxAge
	must(consumed || aged || t.crowded && config.WhenFull == mq.DropOldestWhenFull,
		"%v is gone at %v; consumed: %v, since %v", e.message, m.now, e.consumed, e.consumedAt)
	if !e.consumed && e.onlyFor == 0 {
		t.freeKey(e.message)
	}
	m.remove(t, i)
	if e.consumed {
		e.presence = trimmed
	}
}

// inferSkips finishes the skippable entries ahead of a doomed one whose dead letter has appeared.
func (m *model) inferSkips(group int, seen []sighting) {
	for _, sub := range m.subscriptions() {
		for i := range sub.progress {
			if sub.group != group || sub.progress[i].state != doomed || len(seen) <= len(m.groups[group].letters) {
				continue
			}
			msg, ahead := m.topics[sub.topic].entries[i].message, m.ahead(sub, i)
			appeared := slices.ContainsFunc(seen, func(r sighting) bool { return r.message == msg })
			if appeared && !slices.ContainsFunc(ahead, func(j int) bool { return !sub.progress[j].skippable }) {
				for _, j := range ahead {
					m.finish(sub, j)
				}
			}
		}
	}
}

func (g *group) matchLetters(seen []sighting) {
	for i, r := range seen {
		j := slices.IndexFunc(g.letters[i:], func(l letter) bool { return l.message == r.message && l.attempts == r.attempts })
		must(j >= 0, "%v should not be a dead letter after %d attempts", r.message, r.attempts)
		found := g.letters[i+j]
		copy(g.letters[i+1:], g.letters[i:i+j])
		g.letters[i] = found
	}
	if len(g.letters) > len(seen) {
		forbid("the dead letter %v is missing", g.letters[len(seen)].message)
	}
}
