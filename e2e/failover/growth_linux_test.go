package failover

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

// maxTopicShards is the size at which a topic makes way for a fresh one.
const maxTopicShards = 4

// growingLoad is a load on topics that grow, whose calls span shards.
type growingLoad struct {
	*load
	broker    *mq.Broker
	consumers []subscriber

	// growth takes the number of shards that a topic may have, whenever the next step of growth can begin.
	growth  chan int
	growing atomic.Bool // A call that raises a topic's Shards has begun, and the topic has yet to have them.

	// The load's lock guards these.
	topics  []string // Sends go to the last two.
	sizes   map[string]int
	keyed   []keyedMessage
	backups []backup
}

type subscriber interface {
	Subscribe(context.Context, mq.Subscription) error
}

// keyedMessage has a dedup key, and was confirmed while its topic had so many shards.
type keyedMessage struct {
	mq.Message
	shards int
}

func startGrowingLoad(t *testing.T, all nodes, seed uint64) *growingLoad {
	base, everywhere := newLoad(t, all, seed)
	l := &growingLoad{load: base, broker: everywhere, growth: make(chan int), topics: []string{topic}, sizes: map[string]int{topic: 1}}
	l.draft = l.draftAcross
	l.pause = 300 * time.Millisecond
	_, err := everywhere.DeclareTopic(t.Context(), replyTopic, &mq.TopicConfig{Queues: 1, Shards: maxShards})
	require.NoError(t, err)
	impatient := all[1:2].dial(remote.Options{RetryFor: 300 * time.Millisecond})
	l.consumers = []subscriber{l.consumePushed(everywhere, dawdle), l.consumeSimply(everywhere), l.consumeSimply(impatient)}
	l.transact(anyNode, everywhere)
	l.transact(all[1].config.ID, impatient)
	l.produce(anyNode, through(everywhere, time.Hour))
	l.produce(all[1].config.ID, through(impatient, time.Hour))
	l.produce("hasty", through(all.dial(remote.Options{}), 200*time.Millisecond))
	l.produce("keyed", l.withKeys(through(all.dial(remote.Options{}), 500*time.Millisecond)))
	for _, n := range all[2:4] {
		l.produce(n.config.ID, n.send)
	}
	l.resend(through(all.dial(remote.Options{}), time.Second))
	l.producing.Go(l.grow)
	l.keepBackingUp()
	l.stopAtCleanup(all)
	return l
}

// dawdle holds up a message group now and then, so that a topic which grows has older messages left to drain.
func dawdle(d *mq.Delivery) {
	if crc32.ChecksumIEEE(d.Body)%8 == 0 {
		time.Sleep(400 * time.Millisecond)
	}
}

// draftAcross mixes topics and message groups. A delayed message has no group, since it enters its queue out of turn.
func (l *growingLoad) draftAcross(random *rand.Rand, _ uint64) []mq.Message {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch := make([]mq.Message, 1+random.IntN(4))
	var delay time.Duration
	if random.IntN(12) == 0 {
		delay = time.Duration(1+random.IntN(1000)) * time.Millisecond
	}
	for i := range batch {
		m := &batch[i]
		m.Topic = l.topics[max(0, len(l.topics)-1-random.IntN(4)/3)]
		m.Delay = delay
		if group := random.IntN(7); group > 0 && delay == 0 {
			m.Group = mq.MessageGroup(fmt.Sprint(m.Topic, "/", group))
		}
		if random.IntN(5) == 0 {
			m.Properties = map[string]string{wantsReply: "yes"}
		}
	}
	return batch
}

// withKeys gives each message a dedup key, and repeats a batch whose outcome is unknown, as a careful program does.
func (l *growingLoad) withKeys(by sender) sender {
	return func(ctx context.Context, batch []mq.Message) answer {
		for i := range batch {
			batch[i].DedupKey = string(keyOf(batch[i].Body))
		}
		a := by(ctx, batch)
		for tries := 1; a.Outcome == unknown && tries < 4; tries++ {
			if again := by(ctx, batch); again.Outcome == confirmed {
				a = again
			}
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		for i := 0; i < len(batch) && a.Outcome == confirmed; i++ {
			l.keyed = append(l.keyed, keyedMessage{batch[i], l.sizes[batch[i].Topic]})
		}
		return a
	}
}

// resend keeps sending one of the last messages with a dedup key again.
func (l *growingLoad) resend(by sender) {
	random := rand.New(rand.NewPCG(l.seed, 1<<32))
	l.producing.Go(func() {
		for ; l.producing.ctx.Err() == nil; time.Sleep(l.pause / 2) {
			l.mu.Lock()
			recent := l.keyed[max(0, len(l.keyed)-20):]
			l.mu.Unlock()
			if len(recent) == 0 {
				continue
			}
			m := recent[random.IntN(len(recent))]
			a := by(l.t.Context(), []mq.Message{m.Message})
			l.record(func(h *history) { h.Resends = append(h.Resends, resend{keyOf(m.Body), a, l.sizes[m.Topic] > m.shards}) })
		}
	})
}

// grow gives the newest topic one more shard each time it is asked to, and begins a fresh topic when that one is full.
func (l *growingLoad) grow() {
	for name, size := topic, 1; ; {
		var limit int
		select {
		case limit = <-l.growth:
		case <-l.producing.ctx.Done():
			return
		}
		if size < limit {
			size++
			l.growing.Store(true)
			l.insist(func(ctx context.Context) error { return declare(ctx, l.broker, name, size) })
			l.growing.Store(false)
		} else if size > 1 {
			name, size = topic+strconv.Itoa(len(l.topics)), 1
			l.insist(func(ctx context.Context) error { return declare(ctx, l.broker, name, size) })
			for _, c := range l.consumers {
				l.insist(func(ctx context.Context) error { return c.Subscribe(ctx, mq.Subscription{Topic: name}) })
			}
		}
		l.mu.Lock()
		l.sizes[name] = size
		if !slices.Contains(l.topics, name) && l.producing.ctx.Err() == nil {
			l.topics = append(l.topics, name)
		}
		l.mu.Unlock()
	}
}

// declare returns an error unless the topic has that many shards afterwards.
func declare(ctx context.Context, b *mq.Broker, name string, shards int) error {
	declared, err := b.DeclareTopic(ctx, name, &mq.TopicConfig{Shards: shards})
	if has := len(index(declared.Queues, func(q mq.Queue) int { return q.Shard })); err == nil && has != shards {
		return fmt.Errorf("topic %s has %d shards of %d", name, has, shards)
	}
	return err
}

// insist repeats a call until it succeeds or the producers stop. It fails the test if that takes too long.
func (l *load) insist(call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(l.producing.ctx, waitLimit)
	defer cancel()
	for err := call(ctx); err != nil && l.producing.ctx.Err() == nil; err = call(ctx) {
		if ctx.Err() != nil {
			l.t.Errorf("a call has failed for %v: %v", waitLimit, err)
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}
