package suite_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// clockSite is a memorySite whose broker runs on a fake clock.
type clockSite struct {
	store *memstore.Store
	clock *clock.Fake
}

func (s clockSite) open(o *mq.Options) (*mq.Broker, error) {
	return openOnClock(keptOpen{s.store}, o, s.clock)
}

func (s clockSite) image(*testing.T) site { return clockSite{s.store.Clone(), s.clock} }

// newClockRig returns a rig and its clock. The bubble's own time, which stands for real time, stays still.
func newClockRig(t *testing.T, year int) (*rig, *clock.Fake) {
	t.Helper()
	fake := clock.NewFake(time.Date(year, time.June, 1, 0, 0, 0, 0, time.UTC))
	return newRig(t, clockSite{memstore.New(), fake}, mq.Options{}), fake
}

func TestDeliveryGoesOnWhenTheClockStepsBack(t *testing.T) {
	t.Parallel()
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r, fake := newClockRig(t, 2030)
				r.declareTopic(mq.TopicConfig{Queues: 1})
				sent := r.send("leased", "retrying")
				c := r.simple()
				c.next()
				c.nack(c.next(), errBoom)

				fake.StepWall(-time.Hour)
				sent = append(sent, r.send("ordinary")...)
				require.Equal(t, []string{"ordinary#1"}, tries(c.drain()))
				for _, due := range []struct {
					after time.Duration
					try   string
				}{{10 * time.Second, "retrying#2"}, {20 * time.Second, "leased#2"}} {
					fake.Advance(due.after-1, synctest.Wait)
					require.Empty(t, c.ready())
					fake.Advance(1, synctest.Wait)
					require.Equal(t, []string{due.try}, tries(c.drain()))
				}
				sent = append(sent, r.send("held")...)
				c.next()
				interrupt(r)

				sent = append(sent, r.send("reopened")...)
				c = r.simple()
				require.Equal(t, []string{"reopened#1"}, tries(c.drain()))
				fake.Advance(29*time.Second, synctest.Wait)
				require.Empty(t, c.ready())
				fake.Advance(2*time.Second, synctest.Wait)
				require.Equal(t, []string{"held#2"}, tries(c.drain()))

				ids := map[mq.MessageID]bool{}
				for i, s := range sent {
					require.EqualValues(t, i, s.Offset)
					ids[s.ID] = true
				}
				require.Len(t, ids, len(sent))
			})
		})
	}
}

func TestStepForwardReleasesRetriesButTimesOutNoHandler(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2030)
		r.send("running", "retrying")
		p := r.push(mq.PushOptions{}, func(ctx context.Context, d *mq.Delivery) error {
			switch try(d) {
			case "running#1":
				<-ctx.Done()
			case "retrying#1":
				return mq.RetryAfter(5*time.Hour, errBoom)
			}
			return nil
		})
		fake.StepWall(6 * time.Hour)
		fake.Advance(time.Minute, synctest.Wait)

		require.ElementsMatch(t, []string{"running#1", "retrying#1", "retrying#2"}, p.calls())
		require.Equal(t, mq.Backlog{InFlight: 1}, r.backlog())
	})
}

func TestEveryDeadlineFollowsTheBrokersClock(t *testing.T) {
	t.Parallel()
	for _, year := range []int{1991, 2001, 2090} {
		t.Run(fmt.Sprint(year), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r, fake := newClockRig(t, year)
				start, realStart := fake.Now(), time.Now()
				r.declareTopic(mq.TopicConfig{Retention: time.Hour})
				r.send("leased")
				require.WithinDuration(t, start, r.simple().next().StoredAt, 0)
				r.send("failed", "postponed", "hanging")
				events := make(chan string, 100)
				r.push(mq.PushOptions{HandlerTimeout: time.Minute}, func(ctx context.Context, d *mq.Delivery) error {
					if fake.Elapsed() > 0 {
						events <- fmt.Sprint(try(d), " at ", fake.Now().Sub(start))
						return nil
					}
					switch string(d.Body) {
					case "postponed":
						return mq.Postpone(20 * time.Second)
					case "hanging":
						<-ctx.Done()
					}
					return errBoom
				})
				fake.Advance(5*time.Second, synctest.Wait)
				b, err := r.Backlog(t.Context(), group, topic)
				require.NoError(t, err)
				require.Equal(t, 5*time.Second, b.OldestAge)

				fake.Advance(time.Hour-5*time.Second, synctest.Wait)
				var timeline []string
				for len(events) > 0 {
					timeline = append(timeline, <-events)
				}
				require.Equal(t, []string{"failed#2 at 10s", "postponed#1 at 20s", "leased#2 at 30s", "hanging#2 at 1m10s"}, timeline)
				require.EqualValues(t, 4, r.retained())
				fake.Advance(10*time.Minute, synctest.Wait)
				require.Empty(t, r.stored(topic))
				require.Zero(t, time.Since(realStart))
			})
		})
	}
}

func TestWaitingReceiveWakesOnTheBrokersClockButGivesUpInRealTime(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2090)
		r.send("a")
		c, start := r.simple(), time.Now()
		c.next()
		require.Empty(t, c.receive(mq.ReceiveOptions{Wait: time.Hour}), "the lease is still in force")
		require.Equal(t, time.Hour, time.Since(start))

		var advancing sync.WaitGroup
		defer advancing.Wait()
		advancing.Go(func() { fake.Advance(30*time.Second, synctest.Wait) })
		require.Equal(t, []string{"a#2"}, tries(c.receive(mq.ReceiveOptions{Wait: time.Hour})))
		require.Equal(t, time.Hour, time.Since(start))
	})
}

// openOnClock is mq.OpenStore with the time given.
func openOnClock(s storage.Store, o *mq.Options, c clock.Clock) (*mq.Broker, error) {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	cfg, err := hooks.Configure(o)
	if err != nil {
		return nil, err
	}
	cfg.Clock = c
	e, err := engine.Open(s, cfg)
	if err != nil {
		return nil, err
	}
	return hooks.Assemble(bridge.Parts{Backend: e, Clock: c, Logger: cfg.Logger}), nil
}
