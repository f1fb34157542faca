package mq

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock/pace"
	"github.com/pocketmq/mq/internal/dispatch"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// Producer sends messages. Sends from many goroutines, on one producer or several, share their writes
// to the disk.
type Producer struct {
	broker  *Broker
	opts    ProducerOptions
	limiter *pace.Limiter
	checker dispatch.Checker

	open  context.Context // ends with Close
	close context.CancelFunc
}

// ProducerOptions configures a producer.
type ProducerOptions struct {
	// SelectQueue chooses the queue of a message without a Group, from 0 to queues-1. By default
	// such messages go round robin. It runs in the sender's goroutine, and must not change m.
	SelectQueue func(m *Message, queues int) int
	// RateLimit, if positive, is the most messages a second. A send waits for its turn.
	RateLimit float64

	// TxGroup names the producers that answer for one another's transactions, with up to 255 of the
	// characters of a topic's name. Checker is asked about any of them that has no verdict, up to 64 at
	// once and also after a restart, until the producer is closed. Transactions need both.
	TxGroup string
	Checker TxChecker
	// A transaction of this producer is first checked FirstCheck after it was prepared, and then every
	// CheckInterval. After MaxChecks answers of TxUnknown it is parked, and checked once an hour. The defaults
	// are 6 s, 30 s and 15. A negative FirstCheck is at once; for the other two, a prepare returns [ErrInvalid].
	FirstCheck, CheckInterval time.Duration
	MaxChecks                 int
}

// SendResult says where a message went.
type SendResult struct {
	ID      MessageID
	QueueID int
	// Offset is -1 if the message has yet to enter its queue.
	Offset int64
	// Duplicate reports that the DedupKey was known. Nothing was stored, and the other fields are those
	// of the original.
	Duplicate bool
}

var errProducerClosed = fmt.Errorf("the producer is %w", ErrClosed)

// NewProducer returns a producer, which can send to any topic. One with a Checker starts checking.
func (b *Broker) NewProducer(opts *ProducerOptions) *Producer {
	p := &Producer{broker: b, opts: orZero(opts)}
	p.limiter = pace.NewLimiter(b.host.Clock, p.opts.RateLimit)
	p.open, p.close = context.WithCancel(context.Background())
	p.checker = dispatch.Checker{Host: b.host, TxGroup: p.opts.TxGroup, Interval: p.opts.CheckInterval, Callback: p.opts.Checker.callback}
	if p.opts.TxGroup != "" && p.opts.Checker != nil {
		p.checker.Start(p.open)
	}
	return p
}

// Send stores a message and returns once that is confirmed. It keeps no reference to m's slices or map.
func (p *Producer) Send(ctx context.Context, m Message) (SendResult, error) {
	var results [1]SendResult
	err := p.send(ctx, []Message{m}, results[:])
	return results[0], during("send", err)
}

// SendBatch stores all of the messages or none. They may be for different topics. A batch has up to
// 65,536 messages and 128 MiB. If they go to several shards of a cluster, some may become visible a moment before the others.
func (p *Producer) SendBatch(ctx context.Context, ms []Message) ([]SendResult, error) {
	if err := backend.CheckBatchLength(len(ms)); err != nil {
		return nil, during("send batch", err)
	}
	results := make([]SendResult, len(ms))
	if err := p.send(ctx, ms, results); err != nil {
		return nil, during("send batch", err)
	}
	return results, nil
}

func (p *Producer) send(ctx context.Context, ms []Message, results []SendResult) error {
	buffers := sendBuffers.Get().(*sendBuffer)
	out, sent := buffers.size(len(ms))
	defer buffers.release()
	if err := p.encode(ctx, ms, out); err != nil {
		return err
	}
	if err := p.broker.backend.Send(ctx, out, sent); err != nil {
		return err
	}
	var ids strings.Builder // one allocation serves them all
	ids.Grow(len(sent) * record.IDLength)
	for i, s := range sent {
		var buf [record.IDLength]byte
		ids.Write(s.ID.AppendTo(buf[:0]))
		results[i] = SendResult{ID: MessageID(ids.String()[i*record.IDLength:]), QueueID: s.Queue, Offset: s.Offset, Duplicate: s.Duplicate}
	}
	return nil
}

// encode waits for the rate limit, turns messages into what the backend takes, and lets SelectQueue route them.
func (p *Producer) encode(ctx context.Context, ms []Message, out []backend.Outgoing) error {
	if p.limiter != nil {
		if err := p.pace(ctx, len(ms)); err != nil {
			return err
		}
	}
	if p.open.Err() != nil {
		return errProducerClosed
	}
	var queues int
	var topic string
	for i := range ms {
		out[i] = ms[i].outgoing()
		if p.opts.SelectQueue == nil || ms[i].Group != "" {
			continue
		}
		m := ms[i]
		if queues == 0 || topic != m.Topic {
			n, err := p.broker.backend.QueueCount(ctx, m.Topic)
			if err != nil {
				return err
			}
			queues, topic = n, m.Topic
		}
		out[i].Queue = p.opts.SelectQueue(&m, queues)
		if out[i].Queue < 0 || out[i].Queue >= queues {
			return errs.Invalid("SelectQueue chose queue %d, but topic %q has queues 0 to %d", out[i].Queue, topic, queues-1)
		}
	}
	return nil
}

// pace returns once n messages may go, unless ctx, the producer or the broker ends first.
func (p *Producer) pace(ctx context.Context, n int) error {
	return p.limiter.Wait(n, func(event <-chan struct{}) error {
		select {
		case <-event:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-p.open.Done():
			return errProducerClosed
		case <-p.broker.Done():
			return p.broker.closedOrErr()
		}
	})
}

// sendBuffer is what one send needs on its way through the backend.
type sendBuffer struct {
	out  []backend.Outgoing
	sent []backend.Sent
}

var sendBuffers = sync.Pool{New: func() any { return new(sendBuffer) }}

func (b *sendBuffer) size(n int) ([]backend.Outgoing, []backend.Sent) {
	b.out, b.sent = slices.Grow(b.out[:0], n)[:n], slices.Grow(b.sent[:0], n)[:n]
	return b.out, b.sent
}

func (b *sendBuffer) release() {
	clear(b.out)
	sendBuffers.Put(b)
}

// Close makes later calls fail with [ErrClosed]. It ends the producer's checks, and cancels those that are
// running without waiting for them. Repeating it is harmless.
func (p *Producer) Close() error {
	p.close()
	return nil
}

// orClosed returns err, unless the producer is closed.
func (p *Producer) orClosed(err error) error {
	if p.open.Err() != nil {
		return errProducerClosed
	}
	return err
}
