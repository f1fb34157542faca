package suite_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/storage/memstore"
)

// Each kind of deadline is set, the wall clock steps, and each is set again. A step back changes no wait, nor does a
// wild one forward. A step of an hour counts as time gone by, since the machine may have slept, but ends no mark yet.
func TestWallClockStepStrandsNoDeadline(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	waits := map[string]int{"check": 6, "retry": 10, "timer": 20, "lease": 30, "mark": 40}
	stops := map[string]func(*rig){"running": func(*rig) {}, "restart": (*rig).restart, "crash": (*rig).crash}
	for name, steps := range map[string][]time.Duration{
		"back":           {-year},
		"forward":        {year},
		"an hour on":     {time.Hour},
		"forward, back":  {year, -year},
		"back, forward":  {-year, year},
		"back, and back": {-time.Hour, -time.Hour},
	} {
		for stopName, stop := range stops {
			t.Run(name+"/"+stopName, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r, fake := newClockRig(t, 2030)
					producer := func(txGroup string, verdict mq.TxState) *mq.Producer {
						return r.NewProducer(&mq.ProducerOptions{TxGroup: txGroup, Checker: answering(verdict)})
					}
					setDeadlines := func(topic string) {
						_, err := r.DeclareTopic(t.Context(), topic, &mq.TopicConfig{DedupWindow: 40 * time.Second})
						require.NoError(t, err)
						c, p := r.simpleIn(group, mq.Subscription{Topic: topic}), producer(topic, mq.TxUnknown)
						defer p.Close()
						r.sendMessages(mq.Message{Topic: topic, DedupKey: "K"})
						c.ack(c.next())
						r.sendTo(topic, "lease")
						c.next()
						r.sendTo(topic, "retry")
						c.nack(c.next(), errBoom)
						r.sendMessages(mq.Message{Topic: topic, Body: []byte("timer"), Delay: 20 * time.Second})
						r.prepareOn(p, mq.Message{Topic: topic, Body: []byte("check")})
					}
					setDeadlines("before")
					for _, step := range steps {
						fake.StepWall(step)
						stop(r)
						r.send("tick") // the broker looks at the clock
					}
					setDeadlines("after")
					stop(r)

					producer("before", mq.TxCommit)
					producer("after", mq.TxCommit)
					c := r.simpleIn(group, mq.Subscription{Topic: "before"})
					require.NoError(t, c.Subscribe(t.Context(), mq.Subscription{Topic: "after"}))
					got, want := map[string]int{}, map[string]int{}
					for second := range 45 {
						fake.Advance(0, synctest.Wait)
						for _, topic := range []string{"before", "after"} {
							if _, seen := got[topic+" mark"]; !seen {
								r.sendMessages(mq.Message{Topic: topic, Body: []byte("mark"), DedupKey: "K"})
							}
						}
						for _, d := range c.drain() {
							got[fmt.Sprintf("%s %s", d.Topic, d.Body)] = second
						}
						fake.Advance(time.Second, synctest.Wait)
					}
					for kind, seconds := range waits {
						want["before "+kind], want["after "+kind] = seconds, seconds
						if steps[0] == time.Hour && kind != "mark" {
							want["before "+kind] = 0
						}
					}
					require.InDelta(t, want["before check"], got["before check"], 2, "each jump may bring a check a second closer")
					got["before check"] = want["before check"]
					require.Equal(t, want, got)
				})
			})
		}
	}
}

// interruptedClock runs a function, once, just before it is next read.
type interruptedClock struct {
	*clock.Fake
	before atomic.Pointer[func()]
}

func (c *interruptedClock) Read() (int64, time.Duration) {
	if f := c.before.Swap(nil); f != nil {
		(*f)()
	}
	return c.Fake.Read()
}

func TestClosedProducerTakesNoCheckThatFallsDueAfterwards(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := &interruptedClock{Fake: clock.NewFake(time.Now())}
		b, err := openOnClock(memstore.New(), &mq.Options{}, c)
		require.NoError(t, err)
		defer b.Close()
		r, log := &rig{Broker: b, t: t}, newCheckLog(nil)
		p := r.txProducer(log.check)
		r.prepareOn(p, msg("a"))
		require.NoError(t, p.Close())
		synctest.Wait()

		made := make(chan *mq.Producer)
		c.before.Store(new(func() { // as the next producer looks for a check
			_ = (<-made).Close()
			c.StepWall(time.Hour)
		}))
		made <- r.txProducer(log.check)
		require.Empty(t, log.seen())
		require.Zero(t, r.pendingTxs()[0].Checks)
	})
}
