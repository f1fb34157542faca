package system

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/storage/memstore"
)

const (
	pocketTopic = "bench"
	pocketGroup = "workers"
)

// pocketMQ is PocketMQ as a new user would run it: the public API, with every option at its
// default but for the flush mode.
func pocketMQ() System {
	return System{Name: "pocketmq", Role: Subject, Open: openPocket, Plan: func(cfg queue.Config) (Plan, bool) {
		plan := Plan{Durability: "written to the OS, fsync every 500 ms", Window: defaultWindow}
		switch {
		case cfg.InMemory:
			plan.Durability = inMemory
		case cfg.Replicas > 0:
			plan.Durability = replicated
		case cfg.Durable:
			plan.Durability = fsynced
		}
		return plan, true
	}}
}

type pocketQueue struct {
	handlers int // zero for the default
	broker   *mq.Broker
	producer *mq.Producer
	batches  sync.Pool    // of *[]mq.Message, which a real producer would also reuse
	stop     func() error // ends the consumer and waits for it
}

func openPocket(ctx context.Context, dir string, cfg queue.Config) (queue.Sink, error) {
	if cfg.Replicas > 0 {
		return openPocketCluster(ctx, dir, cfg)
	}
	broker, err := openPocketBroker(dir, cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Loopback {
		return serveOnLoopback(ctx, broker, cfg)
	}
	if cfg.Jobs {
		return newJobQueue(broker), nil
	}
	if cfg.Feature != queue.Plain {
		return newFeatureQueue(broker, cfg), nil
	}
	return newPocketQueue(broker, cfg), nil
}

// OnShards creates the benchmark's topic on some shards of a broker, and returns it as a queue that owns the broker.
func OnShards(ctx context.Context, broker *mq.Broker, shards int, cfg queue.Config) (queue.Queue, error) {
	topic, err := broker.DeclareTopic(ctx, pocketTopic, &mq.TopicConfig{Shards: shards})
	if err != nil {
		return nil, err
	}
	used := map[int]bool{}
	for _, q := range topic.Queues {
		used[q.Shard] = true
	}
	if len(used) != shards {
		return nil, fmt.Errorf("the topic lies on %d shards instead of %d", len(used), shards)
	}
	return newPocketQueue(broker, cfg), nil
}

func newPocketQueue(broker *mq.Broker, cfg queue.Config) *pocketQueue {
	return &pocketQueue{
		handlers: cfg.Handlers,
		broker:   broker,
		producer: broker.NewProducer(nil),
		batches:  sync.Pool{New: func() any { return new([]mq.Message) }},
		stop:     func() error { return nil },
	}
}

func openPocketBroker(dir string, cfg queue.Config) (*mq.Broker, error) {
	switch {
	case cfg.InMemory:
		return mq.OpenStore(memstore.New(), nil)
	case cfg.Durable:
		return mq.Open(dir, &mq.Options{Flush: mq.FlushSync})
	default:
		return mq.Open(dir, &mq.Options{Flush: mq.FlushAsync})
	}
}

func (q *pocketQueue) Send(ctx context.Context, bodies [][]byte) error {
	if len(bodies) == 1 {
		_, err := q.producer.Send(ctx, mq.Message{Topic: pocketTopic, Body: bodies[0]})
		return err
	}
	batch := q.batches.Get().(*[]mq.Message)
	defer q.batches.Put(batch)
	*batch = (*batch)[:0]
	for _, body := range bodies {
		*batch = append(*batch, mq.Message{Topic: pocketTopic, Body: body})
	}
	_, err := q.producer.SendBatch(ctx, *batch)
	return err
}

func (q *pocketQueue) Subscribe(ctx context.Context) error {
	return q.broker.Subscribe(ctx, pocketGroup, mq.Subscription{Topic: pocketTopic})
}

func (q *pocketQueue) Consume(ctx context.Context, handle func([]byte)) error {
	consumer, err := q.broker.NewPushConsumer(ctx, pocketGroup, mq.Subscription{Topic: pocketTopic}, &mq.PushOptions{Concurrency: q.handlers})
	if err != nil {
		return err
	}
	q.stop = background(ctx, func(ctx context.Context) error {
		return consumer.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
			handle(d.Body)
			return nil
		})
	})
	return nil
}

func (q *pocketQueue) Settled(ctx context.Context) (bool, error) {
	b, err := q.broker.Backlog(ctx, pocketGroup, pocketTopic)
	if err != nil {
		return false, err
	}
	return b.Ready == 0 && b.InFlight == 0 && b.Retrying == 0, nil
}

func (q *pocketQueue) Close() error {
	return errors.Join(q.stop(), q.producer.Close(), q.broker.Close())
}
