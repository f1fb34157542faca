package engine

import (
	"context"

	"github.com/dgryski/go-sip13"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
)

// The key of the hash that routes message groups. It can never change.
const routingKey0, routingKey1 = 0x0706050403020100, 0x0f0e0d0c0b0a0908

// Send implements backend.Producing.
func (e *Engine) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	checked := e.checkBatch(messages)
	return e.change(ctx, func() error {
		if checked != nil {
			return checked
		}
		// Callers that give up on a stalled disk must not pile their messages up in memory.
		for e.journal.Size() > maxBatchBytes {
			if err := e.await(ctx, e.journal.Confirm()); err != nil {
				return err
			}
		}
		if err := e.admit(messages); err != nil {
			return err
		}
		var t *topic
		for i := range messages {
			m := &messages[i]
			if t == nil || t.Name != m.Topic {
				t = e.useTopic(m.Topic)
			}
			results[i] = t.append(m.Queue, m.Head, m.Body)
		}
		return nil
	})
}

// admit returns why the messages cannot all be stored, or nil.
func (e *Engine) admit(messages []backend.Outgoing) error {
	for i := range messages {
		name := messages[i].Topic
		if i > 0 && name == messages[i-1].Topic || e.topics[name] != nil {
			continue
		}
		if err := e.checkUsable(name); err != nil {
			return inBatch(messages, i, err)
		}
	}
	return nil
}

// append puts a message in one of the topic's queues. Its payload is head followed by body.
func (t *topic) append(queue int, head record.Payload, body []byte) backend.Sent {
	e := t.engine
	switch {
	case head.Has(record.Group):
		queue = int(sip13.Sum64(routingKey0, routingKey1, head.Field(record.Group)) % uint64(t.Config.Queues))
	case queue < 0:
		queue = t.turn % t.Config.Queues
		t.turn = queue + 1
	default:
		queue %= t.Config.Queues // the topic may have shrunk since the sender chose
	}
	seq, offset := t.log.Append(queue, head, body, e.now())
	if !t.appended {
		t.appended, e.appended = true, append(e.appended, t)
		if !t.unconfirmed {
			t.unconfirmed, e.unconfirmed = true, append(e.unconfirmed, t)
		}
		t.stir()
	}
	id, moved := head.MovedID()
	if !moved {
		id = record.NewID(e.epoch, t.ID, seq)
	}
	return backend.Sent{ID: id, Queue: queue, Offset: offset}
}

// QueueCount implements backend.Producing.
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
