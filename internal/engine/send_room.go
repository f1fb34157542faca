package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// waitingBytes is the size of the topic's delayed and half messages.
func (t *topic) waitingBytes() int64 {
	return t.timers.Bytes() + t.engine.txs.Totals(t.ID).Bytes
}

// bytes is what counts toward MaxBytes.
func (t *topic) bytes() int64 { return t.log.Bytes() + t.waitingBytes() }

func (d demand) excess() int64 {
	return d.topic.bytes() + d.bytes - d.spared - d.replaced - d.topic.Config.MaxBytes
}

// makeRoomMayUnlock sees to it that every demand fits. If it has had to let go of the lock, or the demands may have changed, it
// reports that the matter is not settled. Nothing unconsumed is dropped for a batch that some other topic refuses.
func (sn *sending) makeRoomMayUnlock(ctx context.Context, demands []demand, a admission) (settled bool, err error) {
	for _, d := range demands {
		t, cfg := d.topic, &d.topic.Config
		if d.bytes > cfg.MaxBytes {
			return false, fmt.Errorf("%w: the send needs %d bytes, and topic %q holds %d at most (MaxBytes)", errs.ErrTooLarge, d.bytes, t.Name, cfg.MaxBytes)
		}
		// A sixteenth more than is needed, so that a topic at its limit does not trim for each send.
		more := d.excess() > 0 && t.reclaim(t.log.Bytes()-d.excess()-cfg.MaxBytes/16)
		if d.excess() > 0 && !more && cfg.WhenFull != mqtype.DropOldestWhenFull {
			more = t.dropAbsent()
		}
		switch {
		case d.excess() <= 0:
		case more:
			return false, sn.await(ctx, sn.backpressure())
		case cfg.WhenFull == mqtype.BlockWhenFull && t != a.source:
			if a.noWait {
				return false, errs.ErrWouldWait
			}
			if err := quota.From(ctx).Park(); err != nil && a.source == nil { // An ack waits where it is.
				return false, err
			}
			return false, sn.awaitSignal(ctx, &t.room)
		case cfg.WhenFull != mqtype.DropOldestWhenFull || d.excess() > t.log.Bytes()-d.spared:
			if !sn.journal.Probe(func() { t.whyFull() }) {
				return false, sn.await(ctx, nil)
			}
			return false, fmt.Errorf("topic %q is %w: it holds %d bytes, and MaxBytes is %d; %s, or raise the limit",
				t.Name, errs.ErrFull, t.bytes(), cfg.MaxBytes, t.whyFull())
		}
	}
	for _, d := range demands {
		excess := d.excess()
		if excess <= 0 {
			continue
		}
		spare, before := uint64(never), d.topic.log.Bytes()
		if d.topic == a.source {
			spare = a.acked.Seq
		}
		dropped, loaded := d.topic.drop("MaxBytes", spare, func(_ topiclog.Message, passed int64) bool { return passed < excess })
		switch {
		case !loaded:
			return false, sn.await(ctx, nil)
		case dropped.passed < excess: // the rest is not confirmed yet, or too much for one step
			return false, sn.await(ctx, sn.journal.Confirm())
		case d.topic.log.Bytes() < before && slices.ContainsFunc(dropped.messages, hasDedupKey):
			return false, nil // A duplicate of what has gone now needs room itself.
		}
	}
	return true, nil
}

// reclaim does a bounded share of the work of removing consumed messages until the log holds at most
// limit bytes. It reports whether to call it again.
func (t *topic) reclaim(limit int64) (more bool) {
	now := t.engine.now().Steady
	more = t.skipUnwanted() <= now
	more = t.log.Reclaim(limit, now) || more
	if !more && t.log.Bytes() > limit {
		more = t.skipAllUnwanted()
		more = t.log.Reclaim(limit, now) || more
	}
	t.erase(false)
	return more
}

// whyFull says, for an error, what keeps the topic's messages from going, and what to do about that.
func (t *topic) whyFull() string {
	var slowest *subscription
	for _, s := range t.subscriptions {
		if !s.absent() && (slowest == nil || s.Oldest() < slowest.Oldest()) {
			slowest = s
		}
	}
	switch {
	case t.waitingBytes() > t.log.Bytes():
		return "most of it is delayed or half messages: let them enter their queues, or recall them"
	case slowest == nil || t.unread(t.log.Start().Seq):
		return "no group subscribes to it: consume or purge it"
	case slowest.def.Paused:
		return fmt.Sprintf("group %q is furthest behind, and is paused: resume or unsubscribe it", slowest.group.Name)
	case len(slowest.members) == 0:
		return fmt.Sprintf("group %q is furthest behind, and has no consumer: start one or unsubscribe it", slowest.group.Name)
	}
	return fmt.Sprintf("group %q is furthest behind: let it catch up", slowest.group.Name)
}

func hasDedupKey(m topiclog.Message) bool { return m.Payload.Has(record.DedupKey) }

// dropping is a step of removing the oldest messages.
type dropping struct {
	messages  []topiclog.Message
	passed    int64 // the size of all that had to go
	more      bool  // The step's bound has stopped it.
	firstKept int64 // the steady time of the first that could stay, or zero
}

// planDrop returns a bounded number of the oldest messages, for as long as mustGo says so. It passes over the one at
// spare. It also leaves such a message whose handler is running, if the next of its message group would otherwise run
// beside that.
func (t *topic) planDrop(spare uint64, mustGo func(m topiclog.Message, passed int64) bool) (d dropping) {
	var step budget
	for m := range t.log.Between(0, never) {
		if m.Seq == spare {
			continue
		}
		if !mustGo(m, d.passed) {
			d.firstKept = m.At().Steady
			break
		}
		d.passed += int64(len(m.Payload))
		if slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return s.HandlerBlocks(m) }) {
			continue
		}
		d.messages = append(d.messages, m)
		d.more = step.spend(m)
		if d.more {
			break
		}
	}
	t.previewRemove(d.messages)
	return d
}

// drop removes those messages, consumed or not, unless it lacks data. Limit names the setting that asks for it.
func (t *topic) drop(limit string, spare uint64, mustGo func(topiclog.Message, int64) bool) (_ dropping, loaded bool) {
	var d dropping
	if !t.engine.journal.InMemory(func() { d = t.planDrop(spare, mustGo) }) {
		return dropping{}, false
	}
	lost := t.remove(d.messages)
	if len(lost) == 0 {
		return d, true
	}
	for _, m := range lost {
		if !m.Payload.Has(record.OnlyFor) { // Other groups may have had the message itself.
			t.freeKey(m.Payload, t.log.ID(m))
		}
	}
	t.log.CountDropped(len(lost))
	t.logDropped(lost, limit)
	return d, true
}

// unconsumed reports whether a message waits for a subscriber, or for the topic's first one.
func (t *topic) unconsumed(m topiclog.Message) bool {
	return t.unread(m.Seq) || slices.ContainsFunc(t.subscriptions, func(s *subscription) bool { return s.Needs(m) })
}

// previewRemove makes the reads of remove, and of freeing the messages' dedup keys.
func (t *topic) previewRemove(ms []topiclog.Message) {
	if len(ms) == 0 {
		return
	}
	for _, s := range t.subscriptions {
		s.PreviewForget(ms)
	}
	for i := range ms {
		t.previewMark(ms[i].Payload)
	}
	t.log.PreviewRemove(ms)
}

// remove takes messages, which are in order, from the topic and its subscribers. It returns those that had not been
// consumed.
func (t *topic) remove(ms []topiclog.Message) (unconsumed []topiclog.Message) {
	if len(ms) == 0 {
		return nil
	}
	for _, m := range ms {
		if len(t.waiting.byID) > 0 {
			t.endWaitsFor(t.log.ID(m))
		}
		needed := t.unread(m.Seq) && !isTombstone(m)
		for _, s := range t.subscriptions {
			needed = s.Forget(m) || needed
		}
		if needed {
			unconsumed = append(unconsumed, m)
		}
	}
	t.log.Remove(ms)
	for _, s := range t.subscriptions {
		s.Removed(ms)
		s.MustSave() // the stored progress must not name what is gone
		s.changed()
	}
	t.erase(false)
	t.scheduleSweep()
	t.room.raise()
	return unconsumed
}

// budget bounds the messages that are looked at while the lock is held.
type budget struct{ count, size int }

// spend reports whether the budget is used up.
func (b *budget) spend(m topiclog.Message) bool { return b.spendBytes(len(m.Payload)) }

func (b *budget) spendBytes(n int) bool {
	b.count, b.size = b.count+1, b.size+n
	return b.count >= stepCount || b.size >= stepBytes
}

const (
	stepCount, stepBytes = 256, 1 << 20
	// scanCount is the bound for messages that are only passed over.
	scanCount = 4096
)
