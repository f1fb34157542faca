package engine

import (
	"cmp"
	"slices"

	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// wait is the calls of Await that wait for one group to finish one message. It lives in memory only, and is over after
// one event. What finishes a message finds the wait by a look-up, and gives it its result. Any rarer change, such as a reset,
// ends the waits that it may concern without a result, and their callers look again.
type wait struct {
	topic        *topic
	group        string
	id           record.ID
	subscription *subscription // nil if the group has none
	message      *messagePlace // set while the subscription watches the message
	callers      int

	over   signal
	result mqtype.Result
	err    error
}

// messagePlace is where a message lies in its topic.
type messagePlace struct {
	seq    uint64
	queue  int
	offset int64
}

func placeOf(m topiclog.Message) *messagePlace { return &messagePlace{m.Seq, m.Queue, m.Offset} }

// waits is those of a topic.
type waits struct {
	byID         map[record.ID][]*wait
	unsubscribed int    // those without a subscription
	removed      uint64 // how many messages the log had lost at the last sweep
}

// joinWait adds a caller to a wait, which it begins if need be. The place is nil if there is nothing to watch yet.
func (t *topic) joinWait(group string, id record.ID, at *messagePlace) *wait {
	if i := slices.IndexFunc(t.waiting.byID[id], func(w *wait) bool { return w.group == group }); i >= 0 {
		t.waiting.byID[id][i].callers++
		return t.waiting.byID[id][i]
	}
	w := &wait{topic: t, group: group, id: id, subscription: t.subscriptionOf(t.engine.catalog.groups[group]), callers: 1}
	if t.waiting.byID == nil {
		t.waiting.byID = map[record.ID][]*wait{}
	}
	t.waiting.byID[id] = append(t.waiting.byID[id], w)
	if w.subscription == nil {
		t.waiting.unsubscribed++
	}
	w.watch(at)
	return w
}

func (w *wait) watch(at *messagePlace) {
	s := w.subscription
	if s == nil || at == nil || w.message != nil {
		return
	}
	w.message = at
	if !s.def.Pull {
		s.Watch(at.seq, w.id)
		return
	}
	if s.uncommitted == nil {
		s.uncommitted = btree.NewG(16, func(a, b *wait) bool {
			return cmp.Or(cmp.Compare(a.message.queue, b.message.queue), cmp.Compare(a.message.offset, b.message.offset)) < 0
		})
	}
	s.uncommitted.ReplaceOrInsert(w)
}

func (w *wait) leave() {
	w.callers--
	if w.callers == 0 {
		w.end()
	}
}

// end wakes the callers. Repeating it is harmless.
func (w *wait) end() {
	all := &w.topic.waiting
	if !slices.Contains(all.byID[w.id], w) {
		return
	}
	all.byID[w.id] = without(all.byID[w.id], w)
	if len(all.byID[w.id]) == 0 {
		delete(all.byID, w.id)
	}
	switch s := w.subscription; {
	case s == nil:
		all.unsubscribed--
	case w.message == nil:
	case s.def.Pull:
		s.uncommitted.Delete(w)
	default:
		s.Unwatch(w.message.seq)
	}
	w.over.raise()
}

// endWait follows the end of a message in the subscription.
func (s *subscription) endWait(e delivery.Ending) {
	for _, w := range s.topic.waiting.byID[e.ID] {
		if w.subscription != s {
			continue
		}
		if e.Stage >= delivery.Held {
			w.result = resultOf(e)
		}
		w.end()
		return
	}
}

// endCommittedWaits follows the commit of a queue's offset.
func (s *subscription) endCommittedWaits(queue int) {
	if s.uncommitted == nil {
		return
	}
	var passed []*wait
	from, to := &wait{message: &messagePlace{queue: queue}}, &wait{message: &messagePlace{queue: queue, offset: s.Floor(queue)}}
	s.uncommitted.AscendRange(from, to, func(w *wait) bool {
		passed = append(passed, w)
		return true
	})
	// A queue consumer commits what has failed too.
	acked := len(s.members) > 0 && s.members[0].consumer.Kind == backend.Pull && s.retryTopic() == nil
	for _, w := range passed {
		if acked {
			w.result = mqtype.Result{State: mqtype.StateCommitted}
		}
		w.end()
	}
}

// placeWaits follows the entry of a delayed or half message into its queue.
func (t *topic) placeWaits(sent backend.Sent) {
	for _, w := range t.waiting.byID[sent.ID] {
		w.watch(&messagePlace{t.log.Appended().Seq - 1, sent.Queue, sent.Offset})
	}
}

// endWaitsFor makes the callers that wait for a message look again.
func (t *topic) endWaitsFor(id record.ID) {
	for len(t.waiting.byID[id]) > 0 {
		t.waiting.byID[id][0].end()
	}
}

// endWaits makes the callers that wait for a subscription look again, and those whose groups have none. It takes nil for
// the latter alone.
func (t *topic) endWaits(s *subscription) {
	if s == nil && t.waiting.unsubscribed == 0 {
		return
	}
	for _, ws := range t.waiting.byID {
		for _, w := range slices.Clone(ws) {
			if w.subscription == s || w.subscription == nil {
				w.end()
			}
		}
	}
}

// failWaits precedes the deletion of the subscription.
func (s *subscription) failWaits() {
	for _, ws := range s.topic.waiting.byID {
		for _, w := range ws {
			if w.subscription == s {
				w.err = s.errDeleted()
			}
		}
	}
	s.topic.endWaits(s)
}

// endExpiredWaits follows a sweep. Retention keeps no message for a group that has yet to subscribe.
func (t *topic) endExpiredWaits() {
	if removed := t.log.End().Seq - uint64(t.log.Count()); removed != t.waiting.removed {
		t.waiting.removed = removed
		t.endWaits(nil)
	}
}
