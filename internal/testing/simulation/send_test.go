package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/pocketmq/mq"
)

// overhead is the most that a message counts toward MaxBytes beyond its body.
const overhead = 100

// draft is messages on their way in.
type draft struct {
	timers   []timer // each with its due time
	messages []mq.Message
}

func (s *sim) compose(n int) (d draft) {
	topic := s.pickTopic()
	for range n {
		if s.oneIn(4) {
			topic = s.pickTopic()
		}
		msg := &message{serial: len(s.sent), topic: topic, Message: mq.Message{
			Topic: topicNames[topic], Body: bytes.Repeat([]byte{'x'}, pick(s, 0, 300, 300, 700)),
			Tag: pick(s, "", "a", "b"), Group: pick[mq.MessageGroup](s, "", "p", "p", "q", "r"),
			Properties: map[string]string{"serial": strconv.Itoa(len(s.sent))},
		}}
		if s.classed && !s.oneIn(3) {
			msg.Priority, msg.Tenant = pick(s, 0, 0, 4, 9), pick(s, "", "x", "y")
		}
		if s.oneIn(2) {
			msg.Keys = []string{"k"} // makes duplicates of those with the same tag and body
		} else {
			msg.Body = strconv.AppendInt(msg.Body, int64(msg.serial), 10)
		}
		if msg.Keys == nil && topic != droppingTopic && s.oneIn(2) { // Whether a duplicate still waits is left open.
			msg.DedupKey = pick(s, "d", "e", "f", "u", "v")
		}
		if msg.DedupKey == "u" || msg.DedupKey == "v" {
			msg.DedupMode = pick(s, mq.DedupUntilDone, mq.DedupReplace)
		}
		due := s.now()
		switch s.rng.IntN(8) {
		case 0:
			msg.Delay = s.span()
			due += msg.Delay
		case 1:
			due += pick(s, s.span(), s.span(), -s.span())
			msg.DeliverAt = s.wallAt(due)
		}
		s.sent = append(s.sent, msg)
		d.timers = append(d.timers, timer{msg, due})
		d.messages = append(d.messages, msg.Message)
	}
	return d
}

// pickTopic prefers a topic that exists.
func (s *sim) pickTopic() int {
	i := s.rng.IntN(len(topicNames))
	for try := 0; try < 3 && s.world().topics[i] == nil; try++ {
		i = s.rng.IntN(len(topicNames))
	}
	return i
}

func (d draft) String() string {
	var text []byte
	for _, t := range d.timers {
		text = fmt.Appendf(text, "[%v %s group=%s class=%d/%s tag=%s keys=%v dedup=%s/%v size=%d due=%v]",
			t.message, t.Topic, t.Group, t.Priority, t.Tenant, t.Tag, t.Keys, t.DedupKey, t.DedupMode, len(t.Body), t.due)
	}
	return string(text)
}

func (s *sim) send() {
	d := s.compose(pick(s, 1, 1, 2, 5))
	var results []mq.SendResult
	var err error
	if len(d.messages) > 1 {
		results, err = s.producer.SendBatch(s.ctx, d.messages)
	} else {
		results = make([]mq.SendResult, 1)
		results[0], err = s.producer.Send(s.ctx, d.messages[0])
	}
	s.confirmIf(err == nil)
	s.logf("send %v: %v", d, err)
	for i, r := range results {
		if err == nil && !r.Duplicate {
			s.identify(d.timers[i].message, r.ID)
		}
	}
	s.expect(func(m *model) {
		if !m.admit(d, err, nil) {
			return
		}
		for i, tm := range d.timers {
			t, r := m.topics[tm.topic], results[i]
			original := m.accept(tm)
			must(r.Duplicate == (original != nil), "%v has the result %+v, and its original is %v", tm.message, r, original)
			switch {
			case r.Duplicate:
				must(original.id == "" || original.id == r.ID, "%v is a duplicate of %v, not of %s", tm.message, original, r.ID)
			case tm.due > m.now:
				must(r.Offset == -1, "%v is delayed, and has offset %d", tm.message, r.Offset)
			default:
				t.place(&t.entries[len(t.entries)-1], r.QueueID, r.Offset)
			}
		}
	})
}

// accept stores a message, or returns the one of which it is a duplicate.
func (m *model) accept(tm timer) (original *message) {
	t := m.topics[tm.topic]
	m.noteConsumed() // The ack that this rides on may have ended a wait.
	if tm.DedupMode != mq.DedupWithinWindow {
		return m.acceptUnique(t, tm)
	}
	if first, ok := t.keys[tm.DedupKey]; ok && m.keyHolds(t, first) && !m.recurs(t, first, tm) {
		return first.of
	}
	if tm.DedupKey != "" {
		t.keys[tm.DedupKey] = mark{of: tm.message, sentAt: m.now, entry: len(t.entries), until: m.now + t.config.DedupWindow}
	}
	m.schedule(t, tm.message, tm.due)
	return nil
}

// rejections returns the errors with which the broker may turn messages away, and whether it has to. The
// message that is acked with them, if any, makes room.
func (m *model) rejections(d draft, acked *message) (kinds []error, certain bool) {
	for i, t := range m.topics {
		var least, most int64
		for _, tm := range d.timers {
			if tm.topic == i {
				most += int64(len(tm.Body)) + overhead
				if tm.DedupKey == "" {
					least += int64(len(tm.Body))
				}
			}
		}
		switch {
		case most == 0:
		case t == nil:
			kinds = append(kinds, mq.ErrNotFound)
			certain = true
		case t.config.Perm == mq.ReadOnly:
			kinds = append(kinds, mq.ErrDenied)
			certain = true
		case t.config.MaxBytes > 0:
			limit, load := t.config.MaxBytes, m.load(t, acked)
			t.crowded = load.all+most > limit
			if load.most+most > limit {
				kinds = append(kinds, mq.ErrFull)
			}
			if most > limit {
				kinds = append(kinds, mq.ErrTooLarge)
			}
			certain = certain || least > 0 && load.least+least > limit
		}
	}
	return kinds, certain
}

// load bounds the size of all that a topic holds, and of the part that it cannot delete to make room.
type load struct{ all, least, most int64 }

func (m *model) load(t *topic, acked *message) (l load) {
	add := func(msg *message, pinned, certainly bool) {
		size := int64(len(msg.Body))
		l.all += size + overhead
		if pinned {
			l.most += size + overhead
		}
		if pinned && certainly && msg != acked {
			l.least += size
		}
	}
	for i, e := range t.entries {
		if e.presence == kept {
			unfinished := slices.ContainsFunc(t.subscriptions(), func(sub *subscription) bool { return sub.progress[i].state != done || !m.hasReached(sub, i) })
			add(e.message, (unfinished || !e.consumed) && t.config.WhenFull == mq.RejectWhenFull || e.message == acked, !e.consumed && e.onlyFor != noGroup)
		}
	}
	for _, tm := range t.timers {
		add(tm.message, true, true)
	}
	for _, tx := range m.txs {
		for _, half := range tx.halves {
			if m.topics[half.topic] == t {
				add(half.message, true, true)
			}
		}
	}
	return l
}

// admit checks the error of a call that sends, and reports whether it has succeeded.
func (m *model) admit(d draft, err error, acked *message) bool {
	kinds, certain := m.rejections(d, acked)
	allowed := err == nil && !certain || slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
	must(allowed, "the send returned %v; the reasons to refuse it are %v", err, kinds)
	return err == nil
}

// pickDelayed prefers a message that is still delayed. It returns nil if it finds none with an ID.
func (s *sim) pickDelayed() *message {
	if len(s.sent) == 0 {
		return nil
	}
	msg := pickRecent(s, s.sent, 20)
	if t := s.world().topics[msg.topic]; t != nil && len(t.timers) > 0 && !s.oneIn(4) {
		msg = pick(s, t.timers...).message
	}
	if msg.id == "" {
		return nil
	}
	return msg
}

func (t *topic) timerOf(msg *message) int {
	return slices.IndexFunc(t.timers, func(tm timer) bool { return tm.message == msg })
}

// takeTimer checks the error of a recall or a reschedule, and removes the timer if there is one. Repeated is
// the error for a message that has been recalled.
func (m *model) takeTimer(msg *message, err, repeated error) bool {
	t := m.topics[msg.topic]
	switch {
	case t == nil:
		wantErr(err, mq.ErrNotFound)
	case t.timerOf(msg) >= 0:
		wantErr(err, nil)
		i := t.timerOf(msg)
		t.timers = slices.Delete(t.timers, i, i+1)
		return true
	case t.replaced[msg] > m.now:
		wantErr(err, mq.ErrConflict)
	case t.recalled[msg] > m.now:
		wantErr(err, repeated)
	case slices.ContainsFunc(t.entries, func(e entry) bool { return e.message == msg && e.presence == kept }):
		wantErr(err, mq.ErrConflict)
	case !errors.Is(err, mq.ErrConflict): // the broker may still know that it has been there
		wantErr(err, mq.ErrNotFound)
	}
	return false
}

func (s *sim) recall() {
	msg := s.pickDelayed()
	if msg == nil {
		return
	}
	err := s.producer.Recall(s.ctx, msg.Topic, msg.id)
	s.confirmIf(err == nil)
	s.logf("recall %v: %v", msg, err)
	s.expect(func(m *model) {
		if t := m.topics[msg.topic]; m.takeTimer(msg, err, nil) {
			t.recalled[msg] = m.now + memory
			t.freeKey(msg)
		}
	})
}

func (s *sim) reschedule() {
	msg, due := s.pickDelayed(), s.now()+pick(s, s.span(), -s.span())
	if msg == nil {
		return
	}
	err := s.producer.Reschedule(s.ctx, msg.Topic, msg.id, s.wallAt(due))
	s.confirmIf(err == nil)
	s.logf("reschedule %v to %v: %v", msg, due, err)
	s.expect(func(m *model) {
		if m.takeTimer(msg, err, mq.ErrConflict) {
			m.schedule(m.topics[msg.topic], msg, due)
			m.renewKey(m.topics[msg.topic], msg)
		}
	})
}
