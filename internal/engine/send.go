package engine

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// sending owns the way into a topic.
//
// A batch is first admitted, which may wait or fail but stores none of it, and then accepted in the same critical
// section, which cannot fail. So it is stored whole or not at all. Consumers see it only once its commit is confirmed.
type sending struct {
	*core
	catalog *catalog
	upkeep  *upkeep

	senders senders
}

func (sn *sending) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	checked := rules.CheckBatch(messages, sn.cfg.MaxBodyBytes)
	return sn.change(ctx, func() error {
		if checked != nil {
			return checked
		}
		if err := sn.helpIndexMayUnlock(ctx, messages); err != nil {
			return err
		}
		if len(messages) > 0 && messages[0].Origin != nil {
			return sn.sendOnceMayUnlock(ctx, messages, results)
		}
		if err := sn.admitMayUnlock(ctx, messages, admission{}); err != nil {
			return err
		}
		sn.accept(messages, results)
		return nil
	})
}

// accept stores messages that have been admitted. Results may be nil.
func (sn *sending) accept(messages []backend.Outgoing, results []backend.Sent) {
	var t *topic
	for i := range messages {
		m := &messages[i]
		if t == nil || t.Name != m.Topic {
			t = sn.catalog.useTopic(m.Topic)
		}
		if sent := t.accept(m); results != nil {
			results[i] = sent
		}
	}
}

func (t *topic) accept(m *backend.Outgoing) backend.Sent {
	sent, duplicate := t.findDuplicate(m.Head, t.engine.dueLater(m))
	switch {
	case duplicate:
		return sent
	case m.Delayed():
		sent = t.schedule(t.unplaced(m))
	default:
		head := m.Head
		if id, chosen := head.ClientID(); chosen {
			head = head.WithID(id)
		}
		sent = t.append(m.Queue, head, m.Body)
		t.noteLast(mqtype.TraceEvent{Kind: mqtype.TraceStored})
	}
	t.takeKey(m.Head, sent)
	return sent
}

// route returns the queue for a message whose sender has chosen the given one, or any.
func (t *topic) route(queue int, head record.Payload) int {
	live := t.liveQueues()
	switch keeps := backend.KeepsQueue(head, queue); {
	case keeps && t.isLive(queue):
		return queue
	case keeps: // The topic has shrunk since the sender chose.
		return live[queue%len(live)]
	case head.Has(record.Group):
		return live[backend.Hash(head.Field(record.Group))%uint64(len(live))]
	}
	next := t.turn % len(live)
	t.turn = next + 1
	return live[next]
}

// append puts a message in one of the topic's queues. Its payload is head followed by body.
func (t *topic) append(queue int, head record.Payload, body []byte) backend.Sent {
	e := t.engine
	queue = t.route(queue, head)
	seq, offset := t.log.Append(queue, head, body, e.now())
	if t.Ungrouped && head.Has(record.Group) {
		t.Ungrouped = false
		t.save()
	}
	t.markDirty()
	t.watchBacklogs() // markDirty sees only the first message of a batch
	id, moved := head.MovedID()
	if !moved {
		id = record.NewID(e.epoch, t.ID, seq)
	}
	return backend.Sent{ID: id, Queue: queue, Offset: offset}
}

func (sn *sending) QueueCount(ctx context.Context, name string) (n int, err error) {
	err = sn.read(ctx, func() error {
		if t := sn.catalog.topics[name]; t != nil {
			n = max(t.Config.Queues, len(t.currentRoute().Queues))
			return nil
		}
		n = rules.TopicDefaults(name).Queues
		return sn.catalog.checkUsable(name)
	})
	return n, err
}
