package engine

import (
	"context"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// admission says how messages arrive.
type admission struct {
	half bool
	// origin is that of a send which may have been stored while this one let go of the lock.
	origin *backend.Origin
	hasty  bool
	// With an ack, the message that is acked. Its topic counts it as gone, never drops it to make room,
	// and does not block, since room there may depend on this very ack.
	source *topic
	acked  topiclog.Message
}

// demand is the room that a batch needs in a topic that has a limit.
type demand struct {
	topic  *topic
	bytes  int64
	spared int64 // the size of a message that is acked
}

// admit returns why the messages cannot all be stored, or nil. It may let go of the lock, and if it
// succeeds they have to be stored before that happens again.
func (e *Engine) admit(ctx context.Context, messages []backend.Outgoing, a admission) error {
	for {
		if e.admissionMayRead(messages, a) && !e.previewAdmission(messages, a.origin) {
			err := e.await(ctx, nil)
			if err == nil {
				continue
			}
			if a.source == nil || e.refusal() != nil { // An ack counts even if its consumer is stopping.
				return err
			}
		}
		if a.origin != nil && e.hasSeen(a.origin) {
			return errRepeat
		}
		demands, size, err := e.vet(messages, a)
		settled := false
		switch {
		case err != nil:
		case int64(e.journal.Size()) > max(e.cfg.CacheBytes/2, 4<<20):
			// Messages must not pile up in memory, however many send at once, or give up on a stalled disk.
			err = e.await(ctx, e.journal.Confirm())
		case !e.diskHasRoom(size, e.cfg.MinFreeBytes):
			err = e.freeDisk(ctx)
			e.logRefusedSend(err)
		default:
			settled, err = e.makeRoom(ctx, demands, a)
		}
		if settled || err != nil {
			return err
		}
	}
}

func (e *Engine) admissionMayRead(messages []backend.Outgoing, a admission) bool {
	if a.origin != nil && e.mayHaveSeen(a.origin) {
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
func (e *Engine) previewAdmission(messages []backend.Outgoing, origin *backend.Origin) bool {
	return e.journal.Want(func() {
		if origin != nil {
			e.hasSeen(origin)
		}
		for i := range messages {
			if m := &messages[i]; m.Head.Has(record.DedupKey) && e.topics[m.Topic] != nil {
				e.topics[m.Topic].original(m.Head, e.dueLater(m))
			}
		}
	})
}

// vet checks messages against their topics' configuration, and measures them.
func (e *Engine) vet(messages []backend.Outgoing, a admission) (demands []demand, total int64, err error) {
	var t *topic
	var index map[*topic]int
	var seen map[[2]string]bool // dedup keys, with their topics
	for i := range messages {
		m := &messages[i]
		if i == 0 || m.Topic != messages[i-1].Topic {
			t = e.topics[m.Topic]
			if t == nil {
				err = e.checkUsable(m.Topic)
			}
		}
		if err == nil && m.DeliverAt != 0 {
			err = e.checkDeliverAt(m.DeliverAt)
		}
		if err == nil && t != nil && (t.Config.Type != mqtype.Mixed || t.Config.Perm == mqtype.ReadOnly) {
			err = t.refusal(m, a)
		}
		if err != nil {
			return nil, 0, inBatch(messages, i, err)
		}

		size := int64(len(m.Head) + len(m.Body))
		if a.half || m.Delayed() || m.Head.Has(record.Foreign) {
			size += record.UnplacedBytes
		}
		total += size
		if t == nil || t.Config.MaxBytes == 0 {
			continue
		}
		if index == nil {
			index, seen = map[*topic]int{}, map[[2]string]bool{}
		}
		if key := t.dedupKey(m.Head); key != nil && !a.half {
			name := [2]string{t.Name, string(key)}
			if _, duplicate := t.original(m.Head, e.dueLater(m)); duplicate || seen[name] {
				continue
			}
			seen[name] = true
		}
		if _, ok := index[t]; !ok {
			index[t], demands = len(demands), append(demands, demand{topic: t})
			if t == a.source {
				demands[index[t]].spared = int64(len(a.acked.Payload))
			}
		}
		demands[index[t]].bytes += size
	}
	return demands, total, nil
}

// typeRules says which messages each type of topic but Mixed takes.
var typeRules = map[mqtype.TopicType]struct {
	group, delay, half bool
	text               string
}{
	mqtype.Normal:      {text: "Normal, and takes only messages without a group, delay or transaction"},
	mqtype.FIFO:        {group: true, text: "FIFO, and takes only messages with a Group, and no delay or transaction"},
	mqtype.Delay:       {delay: true, text: "Delay, and takes only delayed messages, without a group or transaction"},
	mqtype.Transaction: {half: true, text: "Transaction, and takes only half messages, without a group or delay"},
}

// refusal returns why the topic's permission or type rules a message out, or nil.
func (t *topic) refusal(m *backend.Outgoing, a admission) error {
	if t.Config.Perm == mqtype.ReadOnly {
		return fmt.Errorf("%w: topic %q is read-only; change its Perm to send to it", errs.ErrDenied, t.Name)
	}
	if rule := typeRules[t.Config.Type]; rule.group != m.Head.Has(record.Group) || rule.delay != m.Delayed() || rule.half != a.half {
		return errs.Invalid("topic %q has the type %s; a Mixed topic takes any", t.Name, rule.text)
	}
	return nil
}
