package suite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// The topic and the consumer group that helpers use.
const topic, group = "orders", "billing"

var (
	everything = mq.Subscription{Topic: topic}
	errBoom    = errors.New("boom")
)

// pass lets virtual time go by, and then all that it set off come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// msg returns a message with the given body. A body such as "A:1" puts it in message group "A".
func msg(body string) mq.Message {
	m := mq.Message{Topic: topic, Body: []byte(body)}
	if name, _, ok := strings.Cut(body, ":"); ok {
		m.Group = mq.MessageGroup(name)
	}
	return m
}

// series returns format applied to the numbers from 0 to n-1.
func series(format string, n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i)
	}
	return texts
}

func each[From, To any](items []From, f func(From) To) (mapped []To) {
	for _, item := range items {
		mapped = append(mapped, f(item))
	}
	return mapped
}

func bodies(ds []*mq.Delivery) []string {
	return each(ds, func(d *mq.Delivery) string { return string(d.Body) })
}

// try describes a delivery by body and attempt, as in "A:1#2".
func try(d *mq.Delivery) string { return fmt.Sprintf("%s#%d", d.Body, d.Attempt) }

func tries(ds []*mq.Delivery) []string { return each(ds, try) }

// withPrefix returns the texts that start with prefix, in order.
func withPrefix(texts []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(texts), func(s string) bool { return !strings.HasPrefix(s, prefix) })
}

// send stores one message for each body; see msg.
func (r *rig) send(bodies ...string) []mq.SendResult {
	r.t.Helper()
	return r.sendMessages(each(bodies, msg)...)
}

func (r *rig) sendMessages(ms ...mq.Message) (results []mq.SendResult) {
	r.t.Helper()
	for batch := range slices.Chunk(ms, 1<<16) {
		sent, err := r.NewProducer(nil).SendBatch(r.t.Context(), batch)
		require.NoError(r.t, err)
		results = append(results, sent...)
	}
	return results
}

func (r *rig) declareTopic(cfg mq.TopicConfig) {
	r.t.Helper()
	_, err := r.DeclareTopic(r.t.Context(), topic, &cfg)
	require.NoError(r.t, err)
}

func (r *rig) declareGroup(cfg mq.ConsumerGroupConfig) {
	r.t.Helper()
	_, err := r.DeclareConsumerGroup(r.t.Context(), group, &cfg)
	require.NoError(r.t, err)
}

func (r *rig) queues() []mq.Queue {
	r.t.Helper()
	snapshot, err := r.Topic(r.t.Context(), topic)
	require.NoError(r.t, err)
	for i := range snapshot.Queues { // Any shard may have the topic.
		snapshot.Queues[i].Shard = 0
	}
	return snapshot.Queues
}

// backlog returns the group's backlog, without its age.
func (r *rig) backlog() mq.Backlog {
	r.t.Helper()
	b, err := r.Backlog(r.t.Context(), group, topic)
	require.NoError(r.t, err)
	b.OldestAge = 0
	return b
}

// stored returns all that a topic still holds, and leaves no subscription behind.
func (r *rig) stored(topic string) []*mq.Delivery {
	r.t.Helper()
	ds := r.simpleIn("inspector", mq.Subscription{Topic: topic}).drain()
	require.NoError(r.t, r.DeleteConsumerGroup(r.t.Context(), "inspector"))
	return ds
}

func (r *rig) deadLetters() []*mq.Delivery {
	r.t.Helper()
	return r.stored(mq.DeadLetterTopic(group))
}

// simple is a simple consumer, with helpers that fail the test on an error.
type simple struct {
	*mq.SimpleConsumer
	rig *rig
}

func (r *rig) simple() simple {
	r.t.Helper()
	return r.simpleIn(group, everything)
}

func (r *rig) simpleIn(group string, sub mq.Subscription) simple {
	r.t.Helper()
	c, err := r.NewSimpleConsumer(r.t.Context(), group, sub, nil)
	require.NoError(r.t, err)
	return simple{c, r}
}

func (c simple) receive(opts mq.ReceiveOptions) []*mq.Delivery {
	c.rig.t.Helper()
	ds, err := c.Receive(c.rig.t.Context(), &opts)
	require.NoError(c.rig.t, err)
	return ds
}

// ready leases all that is ready now.
func (c simple) ready() []*mq.Delivery {
	c.rig.t.Helper()
	return c.receive(mq.ReceiveOptions{Max: 1 << 20, Wait: -1})
}

// next leases one message, which must be ready now.
func (c simple) next() *mq.Delivery {
	c.rig.t.Helper()
	ds := c.receive(mq.ReceiveOptions{Wait: -1})
	require.Len(c.rig.t, ds, 1, "a message should be ready")
	return ds[0]
}

func (c simple) ack(ds ...*mq.Delivery) {
	c.rig.t.Helper()
	require.NoError(c.rig.t, c.Ack(c.rig.t.Context(), ds...))
}

func (c simple) nack(d *mq.Delivery, cause error) {
	c.rig.t.Helper()
	require.NoError(c.rig.t, c.Nack(c.rig.t.Context(), d, cause))
}

// drain receives and acks until nothing is ready.
func (c simple) drain() (all []*mq.Delivery) {
	c.rig.t.Helper()
	for {
		ds := c.receive(mq.ReceiveOptions{Max: 4096, PerGroup: 4096, Wait: -1})
		if len(ds) == 0 {
			return all
		}
		c.ack(ds...)
		all = append(all, ds...)
	}
}

// pusher is a running push consumer that notes its handler's calls.
type pusher struct {
	*mq.PushConsumer
	cancel context.CancelFunc
	done   chan struct{}
	result error

	mu    sync.Mutex
	began []string
}

// push runs a push consumer until the test ends. A nil handler acks everything.
func (r *rig) push(opts mq.PushOptions, h mq.Handler) *pusher {
	r.t.Helper()
	return r.pushIn(group, everything, opts, h)
}

func (r *rig) pushIn(group string, sub mq.Subscription, opts mq.PushOptions, h mq.Handler) *pusher {
	r.t.Helper()
	return r.startPusher(group, sub, opts, func(ctx context.Context, p *pusher) error {
		return p.Run(ctx, func(ctx context.Context, d *mq.Delivery) error {
			p.note(try(d))
			if h == nil {
				return nil
			}
			return h(ctx, d)
		})
	})
}

// startPusher opens a push consumer, and calls run in the background with a context that ends with the test.
func (r *rig) startPusher(group string, sub mq.Subscription, opts mq.PushOptions, run func(context.Context, *pusher) error) *pusher {
	r.t.Helper()
	c, err := r.NewPushConsumer(r.t.Context(), group, sub, &opts)
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	p := &pusher{PushConsumer: c, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.result = run(ctx, p)
	}()
	r.t.Cleanup(func() { <-p.done })
	synctest.Wait()
	return p
}

func (p *pusher) note(call string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began = append(p.began, call)
}

// calls waits until all is at rest, and returns the deliveries so far, in order; see try.
func (p *pusher) calls() []string {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.began)
}

// wait returns Run's result.
func (p *pusher) wait() error {
	<-p.done
	return p.result
}

// stop ends Run gracefully, and returns its result.
func (p *pusher) stop() error {
	p.cancel()
	return p.wait()
}

// failing returns a handler that fails the given deliveries and acks the rest; see try.
func failing(tries ...string) mq.Handler {
	return func(_ context.Context, d *mq.Delivery) error {
		if slices.Contains(tries, try(d)) {
			return errBoom
		}
		return nil
	}
}

// working returns a handler that takes a while, unless it is cancelled.
func working(d time.Duration) mq.Handler {
	return func(ctx context.Context, _ *mq.Delivery) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// suiteEach is suite, once for each of the named cases.
func suiteEach[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, *rig, Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) { test(t, r, c) })
		})
	}
}

// century is the longest lease or backoff.
const century = 100 * 365 * 24 * time.Hour

// errorOf drops a call's result.
func errorOf[Result any](_ Result, err error) error { return err }

// sendTo stores one message for each body in another topic.
func (r *rig) sendTo(topic string, bodies ...string) {
	r.t.Helper()
	for _, m := range each(bodies, msg) {
		m.Topic = topic
		r.sendMessages(m)
	}
}

func (r *rig) topicNames() []string {
	r.t.Helper()
	topics, err := r.Topics(r.t.Context())
	require.NoError(r.t, err)
	return each(topics, func(t mq.Topic) string { return t.Name })
}

func (r *rig) groupNames() []string {
	r.t.Helper()
	groups, err := r.ConsumerGroups(r.t.Context())
	require.NoError(r.t, err)
	return each(groups, func(g mq.ConsumerGroup) string { return g.Name })
}

func (r *rig) groupSnapshot() mq.ConsumerGroup {
	r.t.Helper()
	g, err := r.ConsumerGroup(r.t.Context(), group)
	require.NoError(r.t, err)
	return g
}

// longPoll is a Receive that runs in the background.
type longPoll struct {
	t    *testing.T
	done chan struct{}
	ds   []*mq.Delivery
	err  error
}

// longPoll starts a Receive, which must find nothing ready.
func (c simple) longPoll(opts mq.ReceiveOptions) *longPoll {
	c.rig.t.Helper()
	p := &longPoll{t: c.rig.t, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.ds, p.err = c.Receive(p.t.Context(), &opts)
	}()
	require.True(p.t, p.waiting(), "Receive should wait")
	return p
}

// waiting reports whether the Receive still waits once all is at rest.
func (p *longPoll) waiting() bool {
	synctest.Wait()
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// result returns what the Receive did, which must end without any time passing.
func (p *longPoll) result() ([]*mq.Delivery, error) {
	p.t.Helper()
	require.False(p.t, p.waiting(), "Receive should have returned")
	return p.ds, p.err
}

// tries is result for a Receive that must succeed; see try.
func (p *longPoll) tries() []string {
	p.t.Helper()
	ds, err := p.result()
	require.NoError(p.t, err)
	return tries(ds)
}

// must and check are for goroutines and helpers that have no test at hand.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
