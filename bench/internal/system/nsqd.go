package system

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"math"
	"time"

	"github.com/nsqio/go-nsq"
	"github.com/nsqio/nsq/nsqd"

	"github.com/pocketmq/mq/bench/internal/queue"
)

// nsqDaemon is nsqd with its memory queue off, so that messages go to disk as they do elsewhere.
// Sends call the topic directly. Consuming has no such door, and uses TCP on loopback.
//
// No setting makes nsqd fsync before it confirms, and it holds messages in flight only in memory.
// The durable workloads use the closest, an fsync after every write.
func nsqDaemon() System {
	return System{Name: "nsqd", Role: Peer, Module: "github.com/nsqio/nsq", Open: openNSQ, Plan: func(cfg queue.Config) (Plan, bool) {
		switch {
		case cfg.InMemory:
			return Plan{Durability: inMemory}, true
		case cfg.Durable:
			return Plan{Durability: "fsynced just after it is confirmed", Window: 500}, true
		default:
			return Plan{Durability: "written to the OS, fsync every 2 s", Window: defaultWindow}, true
		}
	}}
}

type nsqQueue struct {
	cfg      queue.Config
	name     string // of both the topic and the channel
	daemon   *nsqd.NSQD
	wait     func() error // for the daemon to end
	topic    *nsqd.Topic
	channel  *nsqd.Channel
	consumer *nsq.Consumer
}

func openNSQ(ctx context.Context, dir string, cfg queue.Config) (queue.Sink, error) {
	q := &nsqQueue{cfg: cfg, name: "bench"}
	opts := nsqd.NewOptions()
	opts.DataPath = dir
	opts.TCPAddress, opts.BroadcastAddress = "127.0.0.1:0", "127.0.0.1"
	opts.HTTPAddress, opts.HTTPSAddress = "", ""
	opts.BroadcastHTTPPort = 1 // never dialled; at 0, nsqd would ask the HTTP listener it does not have
	opts.Logger, opts.LogLevel = log.New(io.Discard, "", 0), nsqd.LOG_FATAL
	switch {
	case cfg.InMemory:
		q.name += "#ephemeral"
		opts.MemQueueSize = 100 // allocated up front, so a test is quicker with a small one
	case cfg.Durable:
		opts.MemQueueSize, opts.SyncEvery = 0, 1
	default:
		opts.MemQueueSize, opts.SyncEvery = 0, math.MaxInt64 // leaves the timer
	}

	var err error
	q.daemon, err = nsqd.New(opts)
	if err != nil {
		return nil, err
	}
	if err := q.daemon.LoadMetadata(); err != nil {
		q.daemon.Exit()
		return nil, err
	}
	q.wait = background(ctx, func(context.Context) error { return q.daemon.Main() })
	q.topic = q.daemon.GetTopic(q.name)
	return q, nil
}

func (q *nsqQueue) Send(_ context.Context, bodies [][]byte) error {
	messages := make([]*nsqd.Message, len(bodies))
	for i, body := range bodies {
		if q.cfg.InMemory {
			body = bytes.Clone(body) // the memory queue keeps the slice; the disk queue does not
		}
		messages[i] = nsqd.NewMessage(q.topic.GenerateID(), body)
	}
	return q.topic.PutMessages(messages)
}

func (q *nsqQueue) Subscribe(context.Context) error {
	q.channel = q.topic.GetChannel(q.name)
	return nil
}

func (q *nsqQueue) Consume(ctx context.Context, handle func([]byte)) (err error) {
	if err := q.Subscribe(ctx); err != nil {
		return err
	}
	cfg := nsq.NewConfig()
	// The most, the largest and the shortest that the daemon allows by default.
	cfg.MaxInFlight, cfg.OutputBufferSize, cfg.OutputBufferTimeout = 2500, 64<<10, 25*time.Millisecond
	if q.cfg.LowLatency {
		cfg.OutputBufferSize = -1 // off
	}
	q.consumer, err = nsq.NewConsumer(q.name, q.name, cfg)
	if err != nil {
		return err
	}
	q.consumer.SetLogger(nil, nsq.LogLevelError)
	q.consumer.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error {
		handle(m.Body)
		return nil
	}), max(q.cfg.Handlers, 1))
	return q.consumer.ConnectToNSQD(q.daemon.RealTCPAddr().String())
}

func (q *nsqQueue) Settled(context.Context) (bool, error) {
	for _, topic := range q.daemon.GetStats(q.name, q.name, false).Topics {
		for _, channel := range topic.Channels {
			return topic.Depth == 0 && channel.Depth == 0 && channel.InFlightCount == 0 && channel.DeferredCount == 0, nil
		}
	}
	return false, errors.New("nsqd has no statistics for the channel")
}

func (q *nsqQueue) Close() error {
	var err error
	if q.consumer != nil {
		q.consumer.Stop() // the daemon closes the connection below, so there is no need to wait
	} else if q.channel != nil {
		// nsqd copies each message from topic to channel. Finishing now keeps that out of a drain.
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		err = queue.Poll(ctx, func() (bool, error) { return q.topic.Depth() == 0, nil })
	}
	q.daemon.Exit()
	return errors.Join(err, q.wait())
}
