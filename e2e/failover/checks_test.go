package failover

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/pocketmq/mq"
)

// A check reports each way in which a history breaks one promise.
type check func(h *history, report reporter)

type reporter func(format string, args ...any)

var checks = map[string]check{
	"NothingLost": nothingLost, "StoredOnce": storedOnce, "RefusalsStoreNothing": rejectedSendsStoreNothing,
	"BatchesAreWhole": batchesAreWhole, "RollbacksStayUnseen": rollbacksStayUnseen, "AllDelivered": allDelivered,
	"NeverEarly": neverEarly, "AcksAreFinal": acksAreFinal, "RefusedAcksDoNothing": refusedAcksDoNothing,
	"GroupsStoredInOrder": groupsStoredInOrder, "GroupsLeasedInOrder": groupsLeasedInOrder, "GroupsPushedInOrder": groupsPushedInOrder,
	"CopiesAgree": copiesAgree, "AppendsAreLinearizable": appendsAreLinearizable,
	"ResendsAreDuplicates": resendsAreDuplicates, "RepliesGoWithAcks": repliesGoWithAcks, "RepliesStoredInOrder": repliesStoredInOrder,
}

func (c check) violations(h *history) (found []string) {
	c(h, func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) })
	return found
}

func nothingLost(h *history, report reporter) {
	stored := h.stored()
	for _, s := range h.Sends {
		for i, k := range s.Keys {
			if !s.promised() {
				continue
			} else if len(stored[k]) == 0 {
				report("%s is lost: %+v", k, s)
			} else if !s.Tx && stored[k][0].ID != s.Places[i].ID {
				report("%s was confirmed as %+v, and is stored as %+v", k, s.Places[i], stored[k][0])
			}
		}
	}
}

func storedOnce(h *history, report reporter) {
	stored := h.stored()
	for _, s := range h.Sends {
		for _, k := range s.Keys {
			if len(stored[k]) > 1 {
				report("%s is stored as %+v: %+v", k, stored[k], s)
			}
			delete(stored, k)
		}
	}
	for k := range stored {
		report("%s is stored, and was never sent", k)
	}
}

func rejectedSendsStoreNothing(h *history, report reporter) { unseen(h, report, false) }
func rollbacksStayUnseen(h *history, report reporter)       { unseen(h, report, true) }

func unseen(h *history, report reporter, tx bool) {
	stored, leased, pushed := h.stored(), h.leased(), h.pushed()
	for _, s := range h.Sends {
		for _, k := range s.Keys {
			if s.Tx == tx && s.forbidden() && len(stored[k])+len(leased[k])+len(pushed[k]) > 0 {
				report("%s is stored %d, leased %d and pushed %d times: %+v", k, len(stored[k]), len(leased[k]), len(pushed[k]), s)
			}
		}
	}
}

func batchesAreWhole(h *history, report reporter) {
	stored := h.stored()
	for _, s := range h.Sends {
		if slices.ContainsFunc(s.Keys, func(k key) bool { return (stored[k] == nil) != (stored[s.Keys[0]] == nil) }) {
			report("a part is stored of %+v", s)
		}
	}
}

// allDelivered holds both ways: each group has had what is stored, and nothing that a failover has erased.
func allDelivered(h *history, report reporter) {
	stored, leased, pushed := h.stored(), h.leased(), h.pushed()
	for _, s := range h.Sends {
		for _, k := range s.Keys {
			if want := stored[k] != nil; (leased[k] != nil) != want || (pushed[k] != nil) != want {
				report("%s is stored %d, leased %d and pushed %d times: %+v", k, len(stored[k]), len(leased[k]), len(pushed[k]), s)
			}
		}
	}
}

func neverEarly(h *history, report reporter) {
	leased, pushed := h.leased(), h.pushed()
	for _, s := range h.Sends {
		due := s.Call + s.Delay - time.Millisecond // the precision of a delay
		for _, k := range s.Keys {
			if slices.ContainsFunc(leased[k], func(l lease) bool { return l.Receive.Return < due }) ||
				slices.ContainsFunc(pushed[k], func(p push) bool { return p.At < due }) {
				report("%s came before %v: %+v, %+v", k, due, leased[k], pushed[k])
			}
		}
	}
}

// acksAreFinal allows for the answer to an earlier receive that arrives after the ack.
func acksAreFinal(h *history, report reporter) {
	for k, leases := range h.leased() {
		for i, acked := range leases {
			for j, l := range leases {
				if i != j && acked.Outcome == confirmed && (l.Receive.Call > acked.Ack.Return || l.Attempt > acked.Attempt || l.Outcome == confirmed) {
					report("%s was acked in %+v, and came again in %+v", k, acked, l)
				}
			}
		}
	}
}

func refusedAcksDoNothing(h *history, report reporter) {
	for k, leases := range h.leased() {
		if !slices.ContainsFunc(leases, func(l lease) bool { return l.Outcome != refused }) {
			report("%s is finished, although each ack was refused: %+v", k, leases)
		}
	}
}

// groupsStoredInOrder lets a group go on in a later queue only if that is on another shard, as it does when its topic grows.
func groupsStoredInOrder(h *history, report reporter) {
	sends := map[key]*send{}
	for i, s := range h.Sends {
		for _, k := range s.Keys {
			sends[k] = &h.Sends[i]
		}
	}
	for group, records := range h.groups() {
		var begun time.Duration // the latest start of a send whose message lies before
		for i, r := range records {
			s, before := sends[r.Key], records[max(i-1, 0)]
			if before.Queue != r.Queue && before.Shard == r.Shard {
				report("group %s is in several queues of shard %d", group, r.Shard)
			}
			if s == nil {
				continue
			}
			if s.Outcome == confirmed && s.Delay == 0 && s.Return < begun {
				report("%+v is stored behind a message that was sent after it was confirmed: %+v", r, s)
			}
			if slices.Index(s.Keys, before.Key) > slices.Index(s.Keys, r.Key) {
				report("%+v is stored behind %+v", r, before)
			}
			begun = max(begun, s.Call)
		}
	}
}

// groupsLeasedInOrder wants a message to be received only after the last ack that may have finished the one before it.
func groupsLeasedInOrder(h *history, report reporter) {
	leased := h.leased()
	for _, records := range h.groups() {
		for i, r := range records[1:] {
			before := leased[records[i].Key]
			for _, l := range leased[r.Key] {
				begun := slices.ContainsFunc(before, func(b lease) bool { return b.Ack.Call < l.Receive.Return })
				if !begun || slices.ContainsFunc(before, func(b lease) bool { return b.Outcome == confirmed && b.Ack.Call > l.Receive.Return }) {
					report("%+v overtook %s: %+v", l, records[i].Key, before)
				}
			}
		}
	}
}

// maxRepeat is how far a group may step back. A subscription's deliveries run up to 768 acks ahead of the commit that is
// under way, which may hold as many, and a leader that is cut off loses both.
const maxRepeat = 2 * 768

// groupsPushedInOrder lets a group step back, and never skip ahead.
func groupsPushedInOrder(h *history, report reporter) {
	stored, place := h.stored(), h.places()
	next := map[mq.MessageGroup]int{}
	for _, p := range h.Pushes {
		if at, grouped := place[p.Key]; grouped {
			group := stored[p.Key][0].Group
			if at > next[group] || at < next[group]-maxRepeat {
				report("%+v is number %d of group %s, whose next was %d", p, at, group, next[group])
			}
			next[group] = at + 1
		}
	}
}

// resendsAreDuplicates leaves it to storedOnce that a resend stores nothing.
func resendsAreDuplicates(h *history, report reporter) {
	stored := h.stored()
	for _, r := range h.Resends {
		if r.Outcome == confirmed && (!r.Places[0].Duplicate || stored[r.Key] == nil || r.Places[0].ID != stored[r.Key][0].ID) {
			report("%+v is no duplicate of %+v", r, stored[r.Key])
		}
	}
}

// repliesGoWithAcks wants all parts of one reply to a message from each consumer group, however often that has had the message.
func repliesGoWithAcks(h *history, report reporter) {
	type ack struct {
		group string
		of    key
	}
	replies := index(h.Copies[0].Replies, func(r record) ack {
		group, to := r.Key.replied()
		return ack{group, to}
	})
	for _, l := range h.Leases {
		sent := slices.ContainsFunc(replies[ack{simpleGroup, l.Key}], func(r record) bool { return r.Key == l.Reply })
		if l.Reply != "" && l.Outcome != unknown && sent != (l.Outcome == confirmed) {
			report("the replies to %+v are %+v", l, replies[ack{simpleGroup, l.Key}])
		}
	}
	for k := range h.stored() {
		for _, group := range []string{simpleGroup, pushGroup} {
			parts := replies[ack{group, k}]
			mixed := slices.ContainsFunc(parts, func(r record) bool { return r.Key != parts[0].Key })
			if h.Answered[k] && (len(parts) != replyParts || mixed) {
				report("the replies of group %s to %s are %+v", group, k, parts)
			}
			delete(replies, ack{group, k})
		}
	}
	for _, parts := range replies {
		report("%+v reply to a message that is not stored", parts)
	}
}

// repliesStoredInOrder wants the replies to one message group in the order of that.
func repliesStoredInOrder(h *history, report reporter) {
	place := h.places()
	for _, replies := range index(h.Copies[0].Replies, func(r record) mq.MessageGroup { return r.Group }) {
		for i, r := range replies[1:] {
			_, earlier := replies[i].Key.replied()
			if _, later := r.Key.replied(); place[later] < place[earlier] {
				report("%+v is stored behind %+v", r, replies[i])
			}
		}
	}
}

func copiesAgree(h *history, report reporter) {
	for i, c := range h.Copies {
		if first := h.Copies[0]; c.VerifyError != "" {
			report("copy %d: %s", i, c.VerifyError)
		} else if !slices.Equal(c.Records, first.Records) || !slices.Equal(c.Replies, first.Replies) || c.Verified != first.Verified {
			report("copy %d has %d records and %+v, and differs from the first, with %d and %+v", i, len(c.Records), c.Verified, len(first.Records), first.Verified)
		}
	}
}

// queueModel is a queue whose state is its length. An operation appends, and its output is the offset.
var queueModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(length, _, offset any) (bool, any) { return offset == length, length.(int64) + 1 },
}

// appendsAreLinearizable takes the offset from the answer where that has one, and otherwise from the final copy, which
// keeps the search short. An append of unknown outcome, or after a delay, has no end. If the copy lacks it, it is left
// out, which is the same as placing it last.
func appendsAreLinearizable(h *history, report reporter) {
	type queue struct {
		topic string
		id    int
	}
	stored, queues := h.stored(), map[queue][]porcupine.Operation{}
	for _, s := range h.Sends {
		for i, k := range s.Keys {
			op, places := porcupine.Operation{Input: k, Call: int64(s.Call), Return: math.MaxInt64}, stored[k]
			if s.promised() && s.Outcome == confirmed && s.Delay == 0 {
				op.Return = int64(s.Return)
			}
			if len(places) > 0 && s.placed(i) {
				places = []record{{Topic: places[0].Topic, Queue: s.Places[i].QueueID, Offset: s.Places[i].Offset}}
			}
			if len(places) > 0 && !s.forbidden() {
				op.Output = places[0].Offset
				q := queue{places[0].Topic, places[0].Queue}
				queues[q] = append(queues[q], op)
			}
		}
	}
	for q, ops := range queues {
		if verdict := porcupine.CheckOperationsTimeout(queueModel, ops, time.Minute); verdict != porcupine.Ok {
			report("the %d appends to queue %v are %s", len(ops), q, verdict)
		}
	}
	for _, s := range h.Sends {
		for i, k := range s.Keys {
			if r := stored[k]; r != nil && s.placed(i) && (r[0].Queue != s.Places[i].QueueID || r[0].Offset != s.Places[i].Offset) {
				report("%s was confirmed at %+v, and is read at %+v", k, s.Places[i], r[0])
			}
		}
	}
}
