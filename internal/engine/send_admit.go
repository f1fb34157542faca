package engine

import (
	"context"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// admission says how messages arrive.
type admission struct {
	// With half, they are stored as half messages. Unless plain is set too, they count as such.
	half, plain bool
	// across is set for a part of a span, which waits while the shard is frozen.
	across bool
	// origin is that of a send which may have been stored while this one let go of the lock.
	origin *backend.Origin
	noWait bool
	// background is set for an alarm, which must not wait while the disk's space is freed.
	background bool
	// With an ack, the message that is acked. Its topic counts it as gone, never drops it to make room,
	// and does not block, since room there may depend on this very ack.
	source *topic
	acked  topiclog.Message
}

// demand is the room that a batch needs in a topic that has a limit.
type demand struct {
	topic    *topic
	bytes    int64
	spared   int64 // the size of a message that is acked
	replaced int64 // the size of the stored messages that the batch replaces
}

// admitMayUnlock returns why the messages cannot all be stored, or nil. It may let go of the lock, and if it
// succeeds they have to be stored before that happens again.
func (sn *sending) admitMayUnlock(ctx context.Context, messages []backend.Outgoing, a admission) error {
	routes := sn.layout.Routes
	inherited, err := sn.inheritKeysMayUnlock(ctx, messages, a)
	if err != nil {
		return err
	}
	for {
		if a.across && len(sn.freezes) > 0 {
			if err := sn.awaitThaw(context.WithoutCancel(ctx)); err != nil {
				return err
			}
		}
		if sn.admissionMayRead(messages, a) && !sn.previewAdmission(messages, a) {
			err := sn.await(ctx, nil)
			if err == nil {
				continue
			}
			if a.source == nil || sn.closedOrErr() != nil { // An ack counts even if its consumer is stopping.
				return err
			}
		}
		if routes != sn.layout.Routes { // A part that has come meanwhile has yet to ask its earlier shards.
			routes = sn.layout.Routes
			inherited, err = sn.inheritKeysMayUnlock(ctx, messages, a)
			if err != nil {
				return err
			}
			continue
		}
		sn.inherited = inherited
		if a.origin != nil && sn.hasSeen(a.origin) {
			return errRepeat
		}
		demands, size, err := sn.checkAndMeasure(messages, a)
		settled := false
		switch {
		case err != nil:
		case int64(sn.journal.Size()) > max(sn.cfg.CacheBytes/2, 4<<20):
			// Messages must not pile up in memory, however many send at once, or give up on a stalled disk.
			err = sn.await(ctx, sn.journal.Confirm())
		case a.background && !sn.upkeep.diskHasRoom(size, sn.cfg.MinFreeBytes):
			sn.upkeep.freeDiskSoon()
			err = fmt.Errorf("the disk is %w: sends stop at %d free bytes (Options.MinFreeDiskBytes)", errs.ErrFull, sn.cfg.MinFreeBytes)
		case !sn.upkeep.diskHasRoom(size, sn.cfg.MinFreeBytes):
			err = sn.upkeep.freeDiskMayUnlock(ctx)
			sn.upkeep.logRefusedSend(err)
		default:
			settled, err = sn.makeRoomMayUnlock(ctx, demands, a)
		}
		if settled || err != nil {
			return err
		}
	}
}

func (sn *sending) admissionMayRead(messages []backend.Outgoing, a admission) bool {
	if a.origin != nil && sn.mayHaveSeen(a.origin) {
		return true
	}
	for i := range messages {
		if messages[i].Head.Has(record.DedupKey) {
			return true
		}
	}
	return false
}

// previewAdmission reports whether all is in memory that tells a repeat or a duplicate.
func (sn *sending) previewAdmission(messages []backend.Outgoing, a admission) bool {
	return sn.journal.Probe(func() {
		if a.origin != nil {
			sn.hasSeen(a.origin)
		}
		if a.source != nil && !a.source.deleted {
			a.source.log.Get(a.acked.Seq) // It may pass its key on.
		}
		for i := range messages {
			if m := &messages[i]; m.Head.Has(record.DedupKey) && sn.catalog.topics[m.Topic] != nil {
				sn.catalog.topics[m.Topic].findDuplicate(m.Head, sn.dueLater(m))
			}
		}
	})
}

// checkAndMeasure checks messages against their topics' configuration, and measures them.
func (sn *sending) checkAndMeasure(messages []backend.Outgoing, a admission) (demands []demand, total int64, err error) {
	var t *topic
	var index map[*topic]int
	var seen map[[2]string]int64 // by topic and dedup key, the size of the batch's last message if that is delayed
	for i := range messages {
		m := &messages[i]
		if i == 0 || m.Topic != messages[i-1].Topic {
			t = sn.catalog.topics[m.Topic]
			if t == nil {
				err = sn.catalog.checkUsable(m.Topic)
			}
		}
		if err == nil && t != nil && t.Part != nil && (t.Part.Retired || !t.owns(m.Head, m.Queue)) {
			err = errMoved(t.Name)
		}
		if err == nil && m.DeliverAt != 0 {
			err = sn.checkDeliverAt(m.DeliverAt)
		}
		if err == nil && t != nil && (t.Config.Type != mqtype.Mixed || t.Config.Perm == mqtype.ReadOnly) {
			err = rules.CheckAccepted(t.Name, &t.Config, m, a.half && !a.plain)
		}
		if err != nil {
			return nil, 0, rules.InBatch(messages, i, err)
		}

		size := int64(len(m.Head) + len(m.Body))
		if a.half || m.Delayed() || m.Head.Has(record.FromRocketMQ) {
			size += record.UnplacedBytes
		}
		total += size
		if t == nil || t.Config.MaxBytes == 0 {
			continue
		}
		if index == nil {
			index, seen = map[*topic]int{}, map[[2]string]int64{}
		}
		var replaced replacement
		if !a.half {
			var stored bool
			replaced, stored = t.measureKey(m, size, a, seen)
			if !stored {
				continue
			}
		}
		if _, ok := index[t]; !ok {
			index[t] = len(demands)
			demands = append(demands, demand{topic: t})
			if t == a.source {
				demands[index[t]].spared = int64(len(a.acked.Payload))
			}
		}
		demands[index[t]].bytes += size - replaced.inBatch
		demands[index[t]].replaced += replaced.stored
	}
	return demands, total, nil
}

// replacement is the size of the message that another replaces, which is stored or comes earlier in the same batch.
type replacement struct{ stored, inBatch int64 }

// measureKey returns what a message of a batch replaces, and whether it is stored. It notes that in seen.
func (t *topic) measureKey(m *backend.Outgoing, size int64, a admission, seen map[[2]string]int64) (r replacement, stored bool) {
	key := t.dedupKey(m.Head)
	if key == nil {
		return r, true
	}
	name, later := [2]string{t.Name, string(key)}, t.engine.dueLater(m)
	earlier, repeated := seen[name]
	switch {
	case m.Head.DedupMode() != mqtype.DedupReplace:
		_, duplicate := t.findDuplicate(m.Head, later)
		if repeated || duplicate && (t != a.source || !t.succeeds(m.Head, a.acked.Seq)) {
			return r, false
		}
	case repeated:
		r.inBatch = earlier
	default:
		timer, _ := t.findReplaced(m.Head)
		r.stored = int64(len(timer.Payload))
	}
	seen[name] = 0
	if later {
		seen[name] = size
	}
	return r, true
}
