package suite_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

const day = 24 * time.Hour

func TestMomentInTheWrongYearDoesNoHarm(t *testing.T) {
	t.Parallel()
	for _, wrong := range []time.Duration{365 * day, 20 * day, -20 * 365 * day} {
		for name, between := range map[string]func(*rig){"running": func(*rig) {}, "restart": (*rig).restart, "crash": (*rig).crash} {
			t.Run(fmt.Sprint(wrong, "/", name), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r, fake := newClockRig(t, 2030)
					log, began := r.captureLog(), fake.Now()
					advance := func(d time.Duration) { fake.Advance(d, synctest.Wait) }
					step := func(d time.Duration) {
						r.sendTo("busy", "x") // A crash leaves the time of the last commit.
						fake.StepWall(d)
						between(r)
					}
					r.declareTopic(mq.TopicConfig{MaxAge: 10 * day})
					keyed := mq.Message{Topic: topic, Body: []byte("consumed"), DedupKey: "k"}
					r.sendMessages(keyed)
					r.simple().drain()
					r.send("unconsumed")
					later := func(body string, m mq.Message) {
						m.Topic = "later"
						m.Body = []byte(body)
						r.sendMessages(m)
					}
					later("at", mq.Message{DeliverAt: began.Add(25 * day)})
					later("after", mq.Message{Delay: 26 * day})
					advance(time.Hour)

					step(wrong)
					r.send("during")
					later("during, at", mq.Message{DeliverAt: began.Add(27 * day)})
					later("during, after", mq.Message{Delay: 28*day - time.Hour})
					advance(2 * time.Minute)
					step(-wrong)
					r.send("afterwards")
					advance(time.Hour)

					require.True(t, r.resendIsDuplicate(keyed))
					stored := each(r.stored(topic), func(d *mq.Delivery) string { return fmt.Sprintf("%s %v", d.Body, d.StoredAt.Sub(began)) })
					require.Equal(t, []string{"consumed 0s", "unconsumed 0s", "during 1h0m0s", "afterwards 1h2m0s"}, stored)
					require.Equal(t, 2*time.Hour+2*time.Minute, must(r.Backlog(t.Context(), group, topic)).OldestAge)
					r.resetTo(mq.AtTime(began.Add(time.Hour + time.Minute)))
					require.Equal(t, []string{"afterwards"}, bodies(r.simple().drain()))
					require.GreaterOrEqual(t, len(log.lines("the clock has jumped")), 2)

					advance(began.Add(25 * day).Sub(fake.Now()))
					require.Empty(t, r.stored(topic))
					for i := range 4 {
						require.Len(t, r.stored("later"), i+1)
						advance(day - 1)
						require.Len(t, r.stored("later"), i+1)
						advance(1)
					}
					require.NoError(t, errorOf(r.Verify(t.Context())))
				})
			})
		}
	}
}

func TestLongDowntimeCountsOnceItHasLasted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2030)
		r.declareTopic(mq.TopicConfig{MaxAge: day})
		r.send("aged")
		r.sendMessages(mq.Message{Topic: "later", Delay: 30 * day})
		require.NoError(t, r.Close())
		fake.StepWall(60 * day)
		r.open()
		fake.Advance(4*time.Minute, synctest.Wait)
		require.Len(t, r.stored(topic), 1)
		require.Empty(t, r.stored("later"))
		fake.Advance(2*time.Minute, synctest.Wait)
		require.Empty(t, r.stored(topic))
		require.Len(t, r.stored("later"), 1)
	})
}

func TestDeliverAtFollowsTheWallClockAndDelayDoesNot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2030)
		r.sendMessages(mq.Message{Topic: topic, Body: []byte("at"), DeliverAt: fake.Now().Add(time.Hour)}, delayed("after", time.Hour))
		fake.StepWall(-time.Hour)
		fake.Advance(time.Hour, synctest.Wait)
		require.Equal(t, []string{"after"}, bodies(r.stored(topic)))
		fake.Advance(time.Hour, synctest.Wait)
		require.Equal(t, []string{"after", "at"}, bodies(r.stored(topic)))
	})
}

func TestJumpEndsNoWaitForAConsumer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2030)
		old := r.simpleIn(group, narrow)
		require.NoError(t, r.simpleIn(group, wide).Close())
		spec := backend.ConsumerSpec{Group: "caches", Kind: backend.Push, Broadcast: true, ResumeKey: "k"}
		require.NoError(t, r.backend().AbandonConsumer(must(r.backend().OpenConsumer(t.Context(), spec, backend.Subscription{Topic: topic}))))
		fake.StepWall(20 * day)
		fake.Advance(2*time.Minute, synctest.Wait)
		fake.StepWall(-20 * day)

		r.sendTagged("refund")
		require.Empty(t, old.ready())
		require.Len(t, r.simpleIn(group, wide).drain(), 1)
		require.NoError(t, errorOf(r.backend().OpenConsumer(t.Context(), spec, backend.Subscription{Topic: topic, Resume: true})))
	})
}
