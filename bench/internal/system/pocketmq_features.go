package system

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/queue"
)

const manyNames, fanOut, tenants, priorities = 1000, 4, 100, 10

const simpleConsumers, receiveSize = 8, 32

// featureQueue is PocketMQ with one feature in use on every message.
type featureQueue struct {
	feature  queue.Feature
	handlers int // zero for the default
	broker   *mq.Broker
	producer *mq.Producer
	names    []string // of message groups, topics or tenants
	stops    []func() error
	misorder atomic.Int64 // deliveries that overtook another of their message group
}

func newFeatureQueue(b *mq.Broker, cfg queue.Config) *featureQueue {
	q := &featureQueue{feature: cfg.Feature, handlers: cfg.Handlers, broker: b, producer: b.NewProducer(&mq.ProducerOptions{TxGroup: "bench", Checker: commit})}
	for i := range manyNames {
		q.names = append(q.names, "name-"+strconv.Itoa(i))
	}
	return q
}

func commit(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxCommit, nil }

// number returns the sequence number with which every body starts.
func number(body []byte) uint64 { return binary.LittleEndian.Uint64(body) }

func (q *featureQueue) message(body []byte) mq.Message {
	m, n := mq.Message{Topic: pocketTopic, Body: body}, number(body)
	key := func() string { return strconv.FormatUint(n*0x9e3779b97f4a7c15, 16) } // scattered, as random IDs are
	switch q.feature {
	case queue.ManyGroups:
		m.Group = mq.MessageGroup(q.names[n%manyNames])
	case queue.HotGroup:
		m.Group = "hot"
	case queue.Delay:
		m.Delay = 10 * time.Millisecond
	case queue.DedupKey:
		m.DedupKey = key()
	case queue.IndexKey:
		m.Keys = []string{key()}
	case queue.ManyTopics:
		m.Topic = q.names[n%manyNames]
	case queue.Priorities:
		m.Priority = int(n % priorities)
	case queue.Tenants:
		m.Tenant = q.names[n%tenants]
	case queue.TenantGroups:
		m.Tenant, m.Group = q.names[n%tenants], mq.MessageGroup(q.names[n%manyNames])
	case queue.AllFields:
		m.Group, m.Tag, m.Keys = mq.MessageGroup(q.names[n%manyNames]), "paid", []string{key()}
		m.Properties = map[string]string{"region": "eu-west", "version": "7"}
	case queue.UntilDone:
		m.DedupKey, m.DedupMode = key(), mq.DedupUntilDone
	}
	return m
}

func (q *featureQueue) Send(ctx context.Context, bodies [][]byte) (err error) {
	for _, body := range bodies {
		if m := q.message(body); q.feature == queue.Transaction {
			_, err = q.producer.SendTx(ctx, commit, m)
		} else {
			_, err = q.producer.Send(ctx, m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q *featureQueue) Subscribe(context.Context) error { return errors.ErrUnsupported }

func (q *featureQueue) Consume(ctx context.Context, handle func([]byte)) error {
	topics, groups := []string{pocketTopic}, 1
	handler := func(_ context.Context, d *mq.Delivery) error {
		handle(d.Body)
		return nil
	}
	switch q.feature {
	case queue.ManyTopics:
		topics = q.names
	case queue.SimpleConsumers:
		return q.receive(ctx, handle)
	case queue.ManyGroups, queue.HotGroup, queue.TenantGroups, queue.AllFields:
		last := make([]atomic.Int64, manyNames) // a group stays in one queue, so its offsets rise
		handler = func(_ context.Context, d *mq.Delivery) error {
			group := number(d.Body) % manyNames
			if q.feature == queue.HotGroup {
				group = 0
			}
			if last[group].Swap(d.Offset) > d.Offset {
				q.misorder.Add(1)
			}
			handle(d.Body)
			return nil
		}
	case queue.FanOut: // a message has arrived once the last group has it
		groups = fanOut
		seen := make([]atomic.Uint32, 1<<18)
		handler = func(_ context.Context, d *mq.Delivery) error {
			if seen[number(d.Body)%uint64(len(seen))].Add(1)%fanOut == 0 {
				handle(d.Body)
			}
			return nil
		}
	}
	for _, group := range q.names[:groups] {
		c, err := q.broker.NewPushConsumer(ctx, group, mq.Subscription{Topic: topics[0]}, &mq.PushOptions{Concurrency: q.handlers})
		for i := 1; i < len(topics) && err == nil; i++ {
			err = c.Subscribe(ctx, mq.Subscription{Topic: topics[i]})
		}
		if err != nil {
			return err
		}
		q.stops = append(q.stops, background(ctx, func(ctx context.Context) error { return q.run(ctx, c, handler) }))
	}
	return nil
}

// receive starts simple consumers, each of which acks what it has received in one call.
func (q *featureQueue) receive(ctx context.Context, handle func([]byte)) error {
	for range simpleConsumers {
		c, err := q.broker.NewSimpleConsumer(ctx, pocketGroup, mq.Subscription{Topic: pocketTopic}, nil)
		if err != nil {
			return err
		}
		q.stops = append(q.stops, background(ctx, func(ctx context.Context) (err error) {
			for err == nil {
				var ds []*mq.Delivery
				ds, err = c.Receive(ctx, &mq.ReceiveOptions{Max: receiveSize})
				for _, d := range ds {
					handle(d.Body)
				}
				if err == nil {
					err = c.Ack(ctx, ds...)
				}
			}
			if ctx.Err() != nil {
				return nil
			}
			return err
		}))
	}
	return nil
}

func (q *featureQueue) run(ctx context.Context, c *mq.PushConsumer, h mq.Handler) error {
	if q.feature != queue.RunBatch {
		return c.Run(ctx, h)
	}
	// With the default linger, the wait of the last batch would weigh on a short run.
	opts := &mq.BatchOptions{Linger: time.Millisecond}
	return c.RunBatch(ctx, func(ctx context.Context, ds []*mq.Delivery) (err error) {
		for _, d := range ds {
			err = errors.Join(err, h(ctx, d))
		}
		return err
	}, opts)
}

func (q *featureQueue) Settled(ctx context.Context) (bool, error) {
	stats, err := q.broker.Stats(ctx)
	if err != nil || slices.ContainsFunc(stats.Subscriptions, func(s mq.SubscriptionStats) bool { return s.Backlog != mq.Backlog{} }) {
		return false, err
	}
	last := stats.Subscriptions[len(stats.Subscriptions)-1]
	_, err = q.broker.Backlog(ctx, last.ConsumerGroup, last.Topic) // returns once the acks are confirmed
	return true, err
}

func (q *featureQueue) Close() (err error) {
	for _, stop := range q.stops {
		err = errors.Join(err, stop())
	}
	if n := q.misorder.Load(); n > 0 {
		err = errors.Join(err, fmt.Errorf("%d messages arrived out of their group's order", n))
	}
	return errors.Join(err, q.producer.Close(), q.broker.Close())
}
