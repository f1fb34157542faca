package mqpubsub

import (
	"context"
	"errors"
	"time"

	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/batcher"
	"gocloud.dev/pubsub/driver"

	"github.com/pocketmq/mq"
)

// The CDK gives a batch's error to all of its senders, so each message is a batch by itself. The broker still lets
// concurrent sends share a commit and a request.
var sendBatching = batcher.Options{MaxBatchSize: 1, MaxHandlers: 256}

// A send waits out an outage for as long as a dialled broker does by default.
const sendRetryTime, sendRetryPause = 15 * time.Second, 250 * time.Millisecond

// OpenTopic returns a CDK topic that sends to one of b's topics. Its Shutdown leaves b open.
//
// Each send succeeds or fails by itself. It is repeated for up to 15 s while the broker is unavailable, but never once it
// may have been stored: it then returns [mq.ErrOutcomeUnknown].
func OpenTopic(b *mq.Broker, name string) *pubsub.Topic { return newTopic(borrow(b), name).portable() }

type topic struct {
	handle
	producer *mq.Producer
	name     string
}

func newTopic(h handle, name string) *topic { return &topic{h, h.broker.NewProducer(nil), name} }

func (t *topic) portable() *pubsub.Topic { return pubsub.NewTopic(t, &sendBatching) }

func (t *topic) SendBatch(ctx context.Context, ms []*driver.Message) error {
	for _, m := range ms {
		if err := t.send(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (t *topic) send(ctx context.Context, m *driver.Message) error {
	out := mq.Message{Topic: t.name, Body: m.Body, Properties: renamed(m.Metadata, escapeKey)}
	if m.BeforeSend != nil {
		if err := m.BeforeSend(as(&out)); err != nil {
			return err
		}
	}
	result, err := t.store(ctx, out)
	if err != nil || m.AfterSend == nil {
		return err
	}
	return m.AfterSend(as(result))
}

func (t *topic) store(ctx context.Context, m mq.Message) (mq.SendResult, error) {
	for began := time.Now(); ; {
		result, err := t.producer.Send(ctx, m)
		if !t.transient(err) || errors.Is(err, mq.ErrOutcomeUnknown) || time.Since(began) >= sendRetryTime {
			return result, err
		}
		select {
		case <-time.After(sendRetryPause):
		case <-ctx.Done():
			return result, err
		}
	}
}

// IsRetryable leaves retries to store. The CDK's would call BeforeSend again, and go on long after the sender has given up.
func (*topic) IsRetryable(error) bool { return false }

func (t *topic) Close() error { return errors.Join(t.producer.Close(), t.release()) }
