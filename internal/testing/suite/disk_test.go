package suite_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

// simSite is Pebble on a simulated disk.
type simSite struct{ *simdisk.Disk }

func (s simSite) open(o *mq.Options) (*mq.Broker, error) {
	store, err := s.Open()
	if err != nil {
		return nil, err
	}
	b, err := mq.OpenStore(store, o)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return b, nil
}

func (s simSite) image(*testing.T) site { return simSite{s.Kill()} }

// newSimRig returns a rig on a new disk, with so little memory that Pebble soon flushes and compacts.
func newSimRig(t *testing.T, opts mq.Options) *rig {
	t.Helper()
	disk := simdisk.New()
	disk.MemoryBytes = 2 << 20
	return newRig(t, simSite{disk}, opts)
}

func (r *rig) disk() *simdisk.Disk { return r.site.(simSite).Disk }

func (r *rig) cutPower() {
	r.t.Helper()
	r.moveTo(simSite{r.disk().CutPower()})
}

// aftermaths returns what a power cut or a kill would leave at each write of act, and after the last.
func (r *rig) aftermaths(act func()) (disks []*simdisk.Disk) {
	var mu sync.Mutex
	disk, rng := r.disk(), rand.New(rand.NewPCG(1, 2))
	capture := func() {
		mu.Lock()
		defer mu.Unlock()
		disks = append(disks, disk.Kill(), disk.Tear(50, rng), disk.CutPower())
	}
	disk.Intercept(func(op simdisk.Op) error {
		if op.Changes() {
			capture()
		}
		return nil
	})
	act()
	synctest.Wait()
	disk.Intercept(nil)
	capture()
	return disks
}

func TestMessageIsInvisibleUntilItIsOnTheDisk(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		r.declareTopic(mq.TopicConfig{Queues: 1})
		p, c := r.pushIn("pushed", everything, mq.PushOptions{}, nil), r.simple()
		gate := make(chan struct{})
		release := sync.OnceFunc(func() { close(gate) })
		defer release()
		r.disk().Intercept(func(op simdisk.Op) error {
			if op.Syncs() {
				<-gate
			}
			return nil
		})
		sent := make(chan error, 1)
		go func() {
			_, err := r.NewProducer(nil).Send(t.Context(), msg("a"))
			sent <- err
		}()
		pass(time.Second)

		require.Empty(t, sent)
		require.Empty(t, p.calls())
		require.Empty(t, c.ready())
		require.Zero(t, r.backlog())
		require.Equal(t, []mq.Queue{{}}, r.queues())
		require.Empty(t, newRig(t, simSite{r.disk().CutPower()}, mq.Options{}).stored(topic))

		release()
		require.NoError(t, <-sent)
		require.Equal(t, []string{"a#1"}, p.calls())
		r.cutPower()
		require.Equal(t, []string{"a"}, bodies(r.stored(topic)))
	})
}

func TestWhatAHandlerSeesSurvivesAPowerCut(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		const senders = 20
		type sighting struct {
			body string
			disk *simdisk.Disk
		}
		disk, sightings := r.disk(), make(chan sighting, senders)
		r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
			sightings <- sighting{string(d.Body), disk.CutPower()}
			return nil
		})
		sent := make(chan error, senders)
		for _, body := range series("%d", senders) {
			go func() {
				_, err := r.NewProducer(nil).Send(t.Context(), msg(body))
				sent <- err
			}()
		}
		for range senders {
			require.NoError(t, <-sent)
			s := <-sightings
			require.Contains(t, bodies(newRig(t, simSite{s.disk}, mq.Options{}).stored(topic)), s.body)
		}
	})
}

func TestCrashLosesOnlyWhatTheFlushModeAllows(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		flush mq.FlushMode
		crash func(*rig)
		lossy bool
	}{
		"sync, kill":       {mq.FlushSync, (*rig).crash, false},
		"sync, power cut":  {mq.FlushSync, (*rig).cutPower, false},
		"async, kill":      {mq.FlushAsync, (*rig).crash, false},
		"async, power cut": {mq.FlushAsync, (*rig).cutPower, true},
		"async, power cut after the interval": {mq.FlushAsync, func(r *rig) {
			pass(500 * time.Millisecond)
			r.cutPower()
		}, false},
	} {
		for _, idle := range []time.Duration{time.Second, time.Hour} { // the longer lets retention empty the topic
			t.Run(fmt.Sprint(name, "/", idle), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r := newSimRig(t, mq.Options{Flush: tc.flush})
					r.declareTopic(mq.TopicConfig{Queues: 1, Retention: time.Minute})
					c := r.simple()
					sent := r.send(series("old %d", 100)...)
					require.Len(t, c.drain(), 100)
					pass(idle)
					sent = append(sent, r.send(series("recent %d", 100)...)...)
					require.Len(t, c.drain(), 100)
					sent = append(sent, r.send("unread")...)
					tc.crash(r)

					fresh := r.send("new")[0]
					require.NotContains(t, each(sent, func(s mq.SendResult) mq.MessageID { return s.ID }), fresh.ID)
					got := bodies(r.simple().drain())
					if tc.lossy {
						require.GreaterOrEqual(t, fresh.Offset, int64(100))
						require.Empty(t, withPrefix(got, "old"))
						require.Contains(t, got, "new")
					} else {
						require.EqualValues(t, 201, fresh.Offset)
						require.Equal(t, []string{"unread", "new"}, got)
					}
					require.Zero(t, r.backlog())
				})
			})
		}
	}
}

func TestPowerCutDuringTheLastFailureLeavesTheMessageInOnePlace(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 3, Backoff: []time.Duration{time.Second, time.Hour}})
		r.send("A:1", "A:2")
		r.push(mq.PushOptions{}, func(ctx context.Context, d *mq.Delivery) error {
			if string(d.Body) == "A:1" {
				return errBoom
			}
			return working(time.Hour)(ctx, d)
		})
		pass(time.Hour)

		outcomes := map[string]bool{}
		for _, disk := range r.aftermaths(func() { pass(2 * time.Second) }) {
			after := newRig(t, simSite{disk}, mq.Options{})
			dead := bodies(after.deadLetters())
			outcomes[fmt.Sprint("dead ", dead, ", pending ", tries(after.simple().drain()))] = true
		}
		require.Equal(t, map[string]bool{"dead [], pending [A:1#3 A:2#1]": true, "dead [A:1], pending [A:2#1]": true}, outcomes)
	})
}

func TestPowerCutKeepsAllOfABatchOrNone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		ms := incompressible(40, 300)
		for i := range 20 {
			ms[i].Topic = "refunds"
		}
		outcomes := map[[2]int]bool{}
		for _, disk := range r.aftermaths(func() { r.sendMessages(ms...) }) {
			after := newRig(t, simSite{disk}, mq.Options{})
			outcomes[[2]int{len(after.stored(topic)), len(after.stored("refunds"))}] = true
			require.NoError(t, after.Close())
		}
		require.Equal(t, map[[2]int]bool{{0, 0}: true, {20, 20}: true}, outcomes)
	})
}
