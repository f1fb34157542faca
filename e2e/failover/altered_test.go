package failover

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pocketmq/mq"
)

// soundHistory has one message group: a, the batch b and c, d of unknown outcome, and e from a transaction. Neither
// the refused x nor the rolled-back y is stored. The push consumer repeats b and c. The acks of a and b send replies, and a is sent again.
func soundHistory() *history {
	at := func(second int) span {
		return span{time.Duration(second) * time.Second, time.Duration(second+1) * time.Second}
	}
	told := func(o outcome, places ...mq.SendResult) answer { return answer{result{Outcome: o}, places} }
	h := &history{Copies: make([]replica, 3), Sends: []send{
		{span: at(0), Keys: []key{"a"}, answer: told(confirmed, mq.SendResult{ID: "a"})},
		{span: at(2), Keys: []key{"b", "c"}, answer: told(confirmed, mq.SendResult{ID: "b", Offset: 1}, mq.SendResult{ID: "c", Offset: 2})},
		{span: at(4), Keys: []key{"d"}, answer: told(unknown)},
		{span: at(6), Keys: []key{"e"}, answer: told(confirmed), Tx: true, Committed: true},
		{span: at(8), Keys: []key{"x"}, answer: told(refused)},
		{span: at(8), Keys: []key{"y"}, answer: told(confirmed), Tx: true},
	}}
	for i, k := range []key{"a", "b", "c", "d", "e"} {
		for c := range h.Copies {
			h.Copies[c].Records = append(h.Copies[c].Records, record{Key: k, ID: mq.MessageID(k), Group: "g", Offset: int64(i)})
		}
		call := 10 + 4*i
		h.Leases = append(h.Leases, lease{k, 1, at(call), at(call + 2), result{Outcome: confirmed}, ""})
	}
	h.Resends = []resend{{Key: "a", answer: told(confirmed, mq.SendResult{ID: "a", Duplicate: true})}}
	h.Answered = map[key]bool{"a": true, "b": true}
	for i, k := range []key{"a", "b"} {
		h.Leases[i].Reply = replyKey(simpleGroup, k, 1)
		for c := range h.Copies {
			for _, group := range []string{simpleGroup, pushGroup} {
				for part := range replyParts {
					reply := record{Key: replyKey(group, k, 1), Group: mq.MessageGroup(group + strconv.Itoa(part))}
					h.Copies[c].Replies = append(h.Copies[c].Replies, reply)
				}
			}
		}
	}
	for _, k := range []key{"a", "b", "c", "b", "c", "d", "e"} {
		h.Pushes = append(h.Pushes, push{k, 1, 10 * time.Second})
	}
	return h
}

func TestChecksPassASoundHistory(t *testing.T) {
	for name, c := range checks {
		assert.Empty(t, c.violations(soundHistory()), name)
	}
}

func TestChecksFailAnAlteredHistory(t *testing.T) {
	type doctor = func(*history)
	erase := func(i int) doctor {
		return func(h *history) { h.Copies[0].Records = slices.Delete(h.Copies[0].Records, i, i+1) }
	}
	store := func(k key) doctor {
		return func(h *history) { h.Copies[0].Records = append(h.Copies[0].Records, record{Key: k, Offset: 5}) }
	}
	swap := func(i, j int) doctor {
		return func(h *history) {
			records := h.Copies[0].Records
			records[i], records[j] = records[j], records[i]
		}
	}
	reply := func(to key) doctor {
		return func(h *history) {
			h.Copies[0].Replies = append(h.Copies[0].Replies, record{Key: replyKey(pushGroup, to, 2)})
		}
	}
	leaseAgain := func(attempt int, call time.Duration, o outcome) doctor {
		return func(h *history) {
			h.Leases = append(h.Leases, lease{Key: "a", Attempt: attempt, Receive: span{call, time.Hour}, result: result{Outcome: o}})
		}
	}
	doctors := map[string][]doctor{
		"NothingLost":          {erase(0), erase(4), func(h *history) { h.Copies[0].Records[0].ID = "other" }},
		"StoredOnce":           {store("a"), store("d"), store("never sent")},
		"RefusalsStoreNothing": {store("x")},
		"BatchesAreWhole":      {erase(1), erase(2)},
		"RollbacksStayUnseen":  {store("y"), func(h *history) { h.Pushes[0].Key = "y" }, func(h *history) { h.Leases[0].Key = "y" }},
		"AllDelivered":         {erase(3), func(h *history) { h.Leases = h.Leases[:4] }, func(h *history) { h.Pushes = h.Pushes[:6] }},
		"NeverEarly":           {func(h *history) { h.Sends[0].Delay = time.Minute }},
		"AcksAreFinal":         {leaseAgain(1, time.Minute, unknown), leaseAgain(2, 0, unknown), leaseAgain(1, 0, confirmed)},
		"RefusedAcksDoNothing": {func(h *history) { h.Leases[0].Outcome = refused }},
		"GroupsStoredInOrder":  {func(h *history) { h.Copies[0].Records[4].Queue = 1 }, swap(1, 2), swap(0, 4)},
		"ResendsAreDuplicates": {
			func(h *history) { h.Resends[0].Places[0].Duplicate = false }, func(h *history) { h.Resends[0].Places[0].ID = "other" },
		},
		"RepliesGoWithAcks": {
			func(h *history) { h.Copies[0].Replies = h.Copies[0].Replies[:7] }, // half of an ack's
			func(h *history) { h.Copies[0].Replies = h.Copies[0].Replies[:6] }, // all of an ack's
			func(h *history) { h.Copies[0].Replies[3].Key = replyKey(pushGroup, "a", 2) },
			func(h *history) { h.Leases[0].Outcome = refused }, func(h *history) { h.Leases[0].Reply = replyKey(simpleGroup, "a", 2) },
			reply("a"), reply("x"),
		},
		"RepliesStoredInOrder": {func(h *history) { slices.Reverse(h.Copies[0].Replies) }},
		"GroupsLeasedInOrder":  {func(h *history) { h.Leases[1].Receive = h.Leases[0].Receive }},
		"GroupsPushedInOrder": {
			func(h *history) { h.Pushes[0], h.Pushes[1] = h.Pushes[1], h.Pushes[0] },
			func(h *history) { h.Pushes = slices.Delete(h.Pushes, 4, 5) },
			func(h *history) {
				for i := range maxRepeat {
					k := key(strconv.Itoa(i))
					h.Copies[0].Records = append(h.Copies[0].Records, record{Key: k, Group: "g"})
					h.Pushes = append(h.Pushes, push{Key: k})
				}
				h.Pushes = append(h.Pushes, push{Key: "a"})
			},
		},
		"CopiesAgree": {
			erase(4), func(h *history) { h.Copies[2].Records[1].Sum++ }, reply("c"),
			func(h *history) { h.Copies[1].Verified.Marks++ }, func(h *history) { h.Copies[1].VerifyError = "corrupt" },
		},
		"AppendsAreLinearizable": {
			erase(3), // leaves a gap
			func(h *history) { h.Sends[0].span, h.Sends[1].span = h.Sends[1].span, h.Sends[0].span },
			func(h *history) { h.Sends[2].span = span{time.Minute, time.Hour} },
			func(h *history) { h.Sends[1].Places[0].Offset, h.Copies[0].Records[1].Offset = 0, 0 },
			func(h *history) { h.Copies[0].Records[0].Offset = 7 },
		},
	}
	for name, c := range checks {
		assert.NotEmpty(t, doctors[name], name)
		for i, doctor := range doctors[name] {
			h := soundHistory()
			doctor(h)
			assert.NotEmpty(t, c.violations(h), "%s, case %d", name, i)
		}
	}
}
