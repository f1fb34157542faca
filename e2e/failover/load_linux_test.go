package failover

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

// load keeps producers and consumers at work, and records their history.
type load struct {
	t                    *testing.T
	seed                 uint64
	began                time.Time
	senders              uint64
	producing, consuming workers
	// draft returns a sender's next batch, without the bodies.
	draft func(random *rand.Rand, sender uint64) []mq.Message
	// pause lies between two sends of one producer.
	pause time.Duration
	tries atomic.Int64 // counts the replies

	mu      sync.Mutex
	history history
	// verdicts is the producers' database, by a transaction's first message. The first to write decides.
	verdicts map[key]mq.TxState
}

// workers is a set of goroutines that stop together.
type workers struct {
	sync.WaitGroup
	ctx    context.Context
	cancel context.CancelFunc
}

func (c *workers) stop() {
	c.cancel()
	c.Wait()
}

// newLoad declares the consumer groups, and starts nothing. It returns a broker that knows all nodes.
func newLoad(t *testing.T, all nodes, seed uint64) (*load, *mq.Broker) {
	l := &load{t: t, seed: seed, began: time.Now(), verdicts: map[key]mq.TxState{}, history: history{Answered: map[key]bool{}}}
	for _, c := range []*workers{&l.producing, &l.consuming} {
		c.ctx, c.cancel = context.WithCancel(t.Context())
	}
	everywhere := all.dial(remote.Options{})
	for _, group := range []string{simpleGroup, pushGroup} {
		_, err := everywhere.DeclareConsumerGroup(t.Context(), group, &mq.ConsumerGroupConfig{MaxAttempts: 1000, Backoff: []time.Duration{time.Millisecond}})
		require.NoError(t, err)
	}
	return l, everywhere
}

// startLoad works on one topic of three nodes.
func startLoad(t *testing.T, all nodes, seed uint64) *load {
	l, everywhere := newLoad(t, all, seed)
	l.draft = draftInOneGroup
	l.pause = 15 * time.Millisecond
	l.consumePushed(everywhere, func(*mq.Delivery) {})
	l.consumeSimply(everywhere)
	l.transact(anyNode, everywhere)
	l.produce(anyNode, through(everywhere, time.Hour))
	l.produce(anyNode, through(everywhere, time.Hour))
	l.produce("hasty", through(all.dial(remote.Options{}), 200*time.Millisecond))
	// Those that give up early are the ones that get rejections and unknown outcomes.
	for i, retryFor := range []time.Duration{0, 300 * time.Millisecond, -1} {
		n := all[i]
		b := all[i : i+1].dial(remote.Options{RetryFor: retryFor})
		l.consumeSimply(b)
		l.transact(n.config.ID, b)
		l.produce(n.config.ID, through(b, time.Hour))
		l.produce(n.config.ID, n.send)
	}
	l.stopAtCleanup(all)
	return l
}

func draftInOneGroup(random *rand.Rand, sender uint64) []mq.Message {
	m := mq.Message{Topic: topic}
	if group := random.IntN(5); group > 0 {
		m.Group = mq.MessageGroup(fmt.Sprintf("%d-%d", sender%8, group))
	}
	if random.IntN(10) == 0 {
		m.Delay = time.Duration(1+random.IntN(1500)) * time.Millisecond
	}
	return slices.Repeat([]mq.Message{m}, max(1, random.IntN(10)-5))
}

// stopAtCleanup has to follow the dialling of the load's brokers, so that it runs before they are closed.
func (l *load) stopAtCleanup(all nodes) {
	l.t.Cleanup(func() {
		for _, n := range all {
			if n.cmd != nil {
				_ = n.cmd.Process.Kill() // a stopped node would hold its sender
			}
		}
		l.producing.stop()
		l.consuming.stop()
	})
}

func (l *load) now() time.Duration { return time.Since(l.began) }

func (l *load) record(add func(*history)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	add(&l.history)
}

func keyOf(body []byte) key {
	k, _, _ := bytes.Cut(body, []byte(" "))
	return key(k)
}

// repeat calls do with one new batch after another, and records each send as do has completed it.
func (l *load) repeat(via string, pause time.Duration, do func(*rand.Rand, *send, []mq.Message)) {
	l.senders++
	sender, random := l.senders, rand.New(rand.NewPCG(l.seed, l.senders))
	l.producing.Go(func() {
		for count := 0; l.producing.ctx.Err() == nil; time.Sleep(pause) {
			batch := l.draft(random, sender)
			s := send{Via: via, Delay: batch[0].Delay}
			for i := range batch {
				count++
				batch[i].Body = fmt.Appendf(nil, "%d/%d %*s", sender, count, *padding, "")
				s.Keys = append(s.Keys, keyOf(batch[i].Body))
			}
			s.Call = l.now()
			do(random, &s, batch)
			s.Return = l.now()
			l.record(func(h *history) { h.Sends = append(h.Sends, s) })
		}
	})
}

type sender func(context.Context, []mq.Message) answer

func through(b *mq.Broker, timeout time.Duration) sender {
	p := b.NewProducer(nil)
	return func(ctx context.Context, batch []mq.Message) answer {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return sendBy(ctx, p, batch)
	}
}

func (l *load) produce(via string, by sender) {
	l.repeat(via, l.pause, func(_ *rand.Rand, s *send, batch []mq.Message) { s.answer = by(l.t.Context(), batch) })
}

// decide returns the transaction's verdict, which is the proposed one unless it has one already.
func (l *load) decide(k key, proposed mq.TxState) mq.TxState {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.verdicts[k] == mq.TxUnknown {
		l.verdicts[k] = proposed
	}
	return l.verdicts[k]
}

func (l *load) checkerOptions() *mq.ProducerOptions {
	return &mq.ProducerOptions{
		TxGroup: "shop", FirstCheck: 300 * time.Millisecond, CheckInterval: 500 * time.Millisecond, MaxChecks: 1000,
		Checker: func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			return l.decide(keyOf(tx.Messages[0].Body), mq.TxRollback), nil
		},
	}
}

// transact commits two transactions in three, and leaves one in four to the checkers.
func (l *load) transact(via string, b *mq.Broker) {
	p := b.NewProducer(l.checkerOptions())
	l.repeat(via, max(l.pause, 60*time.Millisecond), func(random *rand.Rand, s *send, batch []mq.Message) {
		proposed, silent := []mq.TxState{mq.TxCommit, mq.TxCommit, mq.TxRollback}[random.IntN(3)], random.IntN(4) == 0
		applied, err := p.SendTx(l.t.Context(), func(context.Context, mq.PendingTx) (mq.TxState, error) {
			if verdict := l.decide(s.Keys[0], proposed); !silent {
				return verdict, nil
			}
			return mq.TxUnknown, nil
		}, batch...)
		assert.NotErrorIs(l.t, err, mq.ErrConflict, "nobody has contradicted the verdict on %s", s.Keys[0])
		s.Tx = true
		s.Committed = l.decide(s.Keys[0], mq.TxRollback) == mq.TxCommit
		s.result = resultOf(err)
		if err == nil && applied == mq.TxUnknown {
			s.Outcome = unknown
		}
	})
}

// wantsReply is the property of a message whose ack is to send replies.
const wantsReply = "reply"

// reply adds to a delivery's ack what its message asks for, and returns the key of that. The parts are of different message groups.
func (l *load) reply(group string, d *mq.Delivery) key {
	if d.Properties[wantsReply] == "" {
		return ""
	}
	k := replyKey(group, keyOf(d.Body), l.tries.Add(1))
	for part := range replyParts {
		d.SendOnAck(mq.Message{Topic: replyTopic, Body: []byte(k), Group: mq.MessageGroup(fmt.Sprint(group, d.Group, "/", part))})
	}
	l.record(func(h *history) { h.Answered[keyOf(d.Body)] = true })
	return k
}

func (l *load) consumeSimply(b *mq.Broker) *mq.SimpleConsumer {
	c, err := b.NewSimpleConsumer(l.t.Context(), simpleGroup, mq.Subscription{Topic: topic}, &mq.SimpleOptions{Invisible: 2 * time.Second})
	require.NoError(l.t, err)
	l.consuming.Go(func() {
		for ; l.consuming.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			call := l.now()
			deliveries, _ := c.Receive(l.consuming.ctx, &mq.ReceiveOptions{Max: 16, Wait: time.Second}) // one that fails holds nothing
			received := span{call, l.now()}
			var acking sync.WaitGroup
			for _, d := range deliveries { // one by one, so that each has an outcome of its own
				acking.Go(func() {
					reply, call := l.reply(simpleGroup, d), l.now()
					acked := resultOf(c.Ack(l.t.Context(), d))
					done := lease{keyOf(d.Body), d.Attempt, received, span{call, l.now()}, acked, reply}
					l.record(func(h *history) { h.Leases = append(h.Leases, done) })
				})
			}
			acking.Wait()
		}
	})
	return c
}

func (l *load) consumePushed(b *mq.Broker, work func(*mq.Delivery)) *mq.PushConsumer {
	c, err := b.NewPushConsumer(l.t.Context(), pushGroup, mq.Subscription{Topic: topic}, nil)
	require.NoError(l.t, err)
	l.consuming.Go(func() {
		err := c.Run(l.consuming.ctx, func(_ context.Context, d *mq.Delivery) error {
			l.record(func(h *history) { h.Pushes = append(h.Pushes, push{keyOf(d.Body), d.Attempt, l.now()}) })
			work(d)
			l.reply(pushGroup, d)
			return nil
		})
		if l.t.Context().Err() == nil {
			assert.NoError(l.t, err, "the push consumer has to outlast every failover")
		}
	})
	return c
}

// awaitSend returns how long after a time the first send that began later was confirmed.
func (l *load) awaitSend(via string, since time.Duration) (took time.Duration) {
	await(l.t, "a send is confirmed via "+via, func() error {
		l.record(func(h *history) {
			for i := len(h.Sends) - 1; i >= 0 && h.Sends[i].Return > since-time.Second; i-- {
				if s := h.Sends[i]; s.Via == via && s.Call > since && s.Outcome == confirmed && !s.Tx {
					took = s.Return - since
				}
			}
		})
		if took == 0 {
			return fmt.Errorf("there is none since %v", since)
		}
		return nil
	})
	return took
}
