package engine

import (
	"context"

	"github.com/dgryski/go-sip13"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// The key of the hash that routes message groups. It can never change.
const routingKey0, routingKey1 = 0x0706050403020100, 0x0f0e0d0c0b0a0908

func (e *Engine) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	checked := e.checkBatch(messages)
	return e.change(ctx, func() error {
		if checked != nil {
			return checked
		}
		if len(messages) > 0 && messages[0].Origin != nil {
			return e.sendOnce(ctx, messages, results)
		}
		if err := e.admit(ctx, messages, admission{}); err != nil {
			return err
		}
		e.accept(messages, results)
		return nil
	})
}

// accept stores messages that have been admitted. Results may be nil.
func (e *Engine) accept(messages []backend.Outgoing, results []backend.Sent) {
	var t *topic
	for i := range messages {
		m := &messages[i]
		if t == nil || t.Name != m.Topic {
			t = e.useTopic(m.Topic)
		}
		if sent := t.accept(m); results != nil {
			results[i] = sent
		}
	}
}

func (t *topic) accept(m *backend.Outgoing) backend.Sent {
	sent, duplicate := t.original(m.Head, t.engine.dueLater(m))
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
	t.mark(m.Head, sent)
	return sent
}

// route returns the queue for a message whose sender has chosen the given one, or any.
func (t *topic) route(queue int, head record.Payload) int {
	switch {
	case head.Has(record.Group) && (queue < 0 || !head.Has(record.Foreign)): // a RocketMQ 4 client routes its groups itself
		return int(sip13.Sum64(routingKey0, routingKey1, head.Field(record.Group)) % uint64(t.Config.Queues))
	case queue < 0:
		queue = t.turn % t.Config.Queues
		t.turn = queue + 1
		return queue
	}
	return queue % t.Config.Queues // the topic may have shrunk since the sender chose
}

// append puts a message in one of the topic's queues. Its payload is head followed by body.
func (t *topic) append(queue int, head record.Payload, body []byte) backend.Sent {
	e := t.engine
	queue = t.route(queue, head)
	seq, offset := t.log.Append(queue, head, body, e.now())
	t.touch()
	t.watchBacklogs() // touch sees only the first message of a batch
	id, moved := head.MovedID()
	if !moved {
		id = record.NewID(e.epoch, t.ID, seq)
	}
	return backend.Sent{ID: id, Queue: queue, Offset: offset}
}

func (e *Engine) QueueCount(ctx context.Context, name string) (n int, err error) {
	err = e.read(ctx, func() error {
		if t := e.topics[name]; t != nil {
			n = t.Config.Queues
			return nil
		}
		n = topicDefaults(name).Queues
		return e.checkUsable(name)
	})
	return n, err
}
