package mq

import (
	"context"
)

// Cancel withdraws a message from every group that has not finished it, wherever it waits, and frees its DedupKey. No
// reset and no later group gets it. Groups that had finished it keep their state and their result.
//
// The context of a handler that is running on it ends with the cause [ErrCancelled], in another process too. Cancel does
// not wait for that handler, but its message group does. What it returns is ignored. A simple consumer finds its
// receipt stale, and a pull consumer or a RocketMQ client that already has the message is not told.
//
// Cancel returns [ErrConflict] if all groups have finished the message, or if it is a half message. It returns
// [ErrNotFound] if the topic has no such message. Repeating it succeeds for as long as the topic's retention keeps the
// cancelled message, which has no body any more, and which only its ID finds.
func (b *Broker) Cancel(ctx context.Context, topic string, id MessageID) error {
	parsed, err := parseID(id)
	if err == nil {
		err = b.backend.Cancel(ctx, topic, parsed)
	}
	return during("cancel", err)
}

// Await waits until a consumer group has finished a message, and returns how, once that is stored. A message that has
// failed or was cancelled is no error: look at the result's State. Await does not poll, and waits through a restart of the
// server or a failover.
//
// It also waits for a group that has yet to subscribe. But if the group does not exist while others read the topic, the name
// is taken to be mistyped, and after 5 s of real time Await returns [ErrNotFound]; [Broker.DeclareConsumerGroup] prevents
// that. It returns ErrNotFound too if the topic has no such message, or once the message, the topic or the subscription
// is deleted. Broadcast consumers cannot be awaited.
func (b *Broker) Await(ctx context.Context, group, topic string, id MessageID) (result Result, err error) {
	parsed, err := parseID(id)
	if err == nil {
		result, err = b.backend.Await(ctx, group, topic, parsed)
	}
	return result, during("await", err)
}

// SetResult gives the delivery a result for [Broker.Await], in place of any earlier one. That is stored in the same commit as
// the ack, and kept as long as the message. Without an ack, and from a broadcast consumer, it is dropped.
//
// A result may have 1 MiB. If it is refused, so is the ack: a handler's attempt fails, and [SimpleConsumer.Ack] returns
// the error and leaves the lease in force. SetResult copies the body, and is not safe for concurrent use.
func (d *Delivery) SetResult(body []byte) {
	d.onAck = &withAck{sends: orZero(d.onAck).sends, result: string(body)}
}
