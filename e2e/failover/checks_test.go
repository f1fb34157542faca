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

// groupsStoredInOrder leaves the order between calls to appendsAreLinearizable, which covers it within one queue.
func groupsStoredInOrder(h *history, report reporter) {
	for group, records := range h.groups() {
		if records[0].Queue != records[len(records)-1].Queue {
			report("group %s is in several queues", group)
		}
	}
	stored := h.stored()
	for _, s := range h.Sends {
		for i, k := range s.Keys[1:] {
			if a, b := stored[s.Keys[i]], stored[k]; a != nil && b != nil && a[0].Group != "" && a[0].Offset > b[0].Offset {
				report("%+v is stored behind %+v", a[0], b[0])
			}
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
	stored, place := h.stored(), map[key]int{}
	for _, records := range h.groups() {
		for i, r := range records {
			place[r.Key] = i
		}
	}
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

func copiesAgree(h *history, report reporter) {
	for i, c := range h.Copies {
		if first := h.Copies[0]; c.VerifyError != "" {
			report("copy %d: %s", i, c.VerifyError)
		} else if !slices.Equal(c.Records, first.Records) || c.Verified != first.Verified {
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
	stored, queues := h.stored(), map[int][]porcupine.Operation{}
	for _, s := range h.Sends {
		for i, k := range s.Keys {
			op, places := porcupine.Operation{Input: k, Call: int64(s.Call), Return: math.MaxInt64}, stored[k]
			if s.promised() && s.Outcome == confirmed && s.Delay == 0 {
				op.Return = int64(s.Return)
				if !s.Tx {
					places = []record{{Queue: s.Places[i].QueueID, Offset: s.Places[i].Offset}}
				}
			}
			if len(places) > 0 && !s.forbidden() {
				op.Output = places[0].Offset
				queues[places[0].Queue] = append(queues[places[0].Queue], op)
			}
		}
	}
	for queue, ops := range queues {
		if verdict := porcupine.CheckOperationsTimeout(queueModel, ops, time.Minute); verdict != porcupine.Ok {
			report("the %d appends to queue %d are %s", len(ops), queue, verdict)
		}
	}
	for _, s := range h.Sends {
		for i, k := range s.Keys {
			if r := stored[k]; r != nil && s.promised() && !s.Tx && s.Delay == 0 && (r[0].Queue != s.Places[i].QueueID || r[0].Offset != s.Places[i].Offset) {
				report("%s was confirmed at %+v, and is read at %+v", k, s.Places[i], r[0])
			}
		}
	}
}
