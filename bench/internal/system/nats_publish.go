package system

import (
	"context"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func (q *natsQueue) Send(ctx context.Context, bodies [][]byte) error {
	switch {
	case len(bodies) == 1:
		_, err := q.publisher.Publish(ctx, natsSubject, bodies[0])
		return err
	case !q.tuned:
		return q.sendPipelined(ctx, bodies)
	case q.cfg.Durable:
		return q.sendAtomic(ctx, bodies)
	default:
		return q.sendConfirmingLast(ctx, bodies)
	}
}

// sendPipelined publishes the whole batch, then collects an ack for each message.
func (q *natsQueue) sendPipelined(ctx context.Context, bodies [][]byte) error {
	futures := make([]jetstream.PubAckFuture, 0, len(bodies))
	for _, body := range bodies {
		future, err := q.publisher.PublishAsync(natsSubject, body)
		if err != nil {
			return err
		}
		futures = append(futures, future)
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// sendConfirmingLast relies on a connection's order: the last ack shows that the server has seen
// the messages before it, though not that it stored them.
func (q *natsQueue) sendConfirmingLast(ctx context.Context, bodies [][]byte) error {
	last := len(bodies) - 1
	for _, body := range bodies[:last] {
		if err := q.publisher.Conn().Publish(natsSubject, body); err != nil {
			return err
		}
	}
	_, err := q.publisher.Publish(ctx, natsSubject, bodies[last])
	return err
}

// sendAtomic speaks the atomic batch protocol, in which the last message commits them all.
func (q *natsQueue) sendAtomic(ctx context.Context, bodies [][]byte) error {
	// Publishing copies the message, so one serves for the whole batch.
	m := nats.NewMsg(natsSubject)
	m.Header.Set(server.JSBatchId, nats.NewInbox())
	for i, body := range bodies {
		m.Data = body
		m.Header.Set(server.JSBatchSeq, strconv.Itoa(i+1))
		if i == len(bodies)-1 {
			break
		}
		if err := q.publisher.Conn().PublishMsg(m); err != nil {
			return err
		}
	}
	m.Header.Set(server.JSBatchCommit, "1")
	_, err := q.publisher.PublishMsg(ctx, m)
	return err
}
