package suite_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// delayed returns a message that is due after d; see msg.
func delayed(body string, d time.Duration) mq.Message {
	m := msg(body)
	m.Delay = d
	return m
}

func (r *rig) recall(id mq.MessageID) error {
	return r.NewProducer(nil).Recall(r.t.Context(), topic, id)
}

func (r *rig) reschedule(id mq.MessageID, after time.Duration) error {
	return r.NewProducer(nil).Reschedule(r.t.Context(), topic, id, time.Now().Add(after))
}

// getsAfter requires that exactly these bodies become ready after d, and nothing sooner.
func (c simple) getsAfter(d time.Duration, want ...string) {
	c.rig.t.Helper()
	pass(d - 1)
	require.Empty(c.rig.t, bodies(c.ready()), "too early")
	pass(1)
	require.Equal(c.rig.t, want, bodies(c.drain()))
}

func TestDelayedMessageWakesAReceiveWhenItIsDue(t *testing.T) {
	suiteEach(t, map[string]time.Duration{"millisecond": time.Millisecond, "odd": 1234 * time.Millisecond, "days": 50 * time.Hour},
		func(t *testing.T, r *rig, d time.Duration) {
			due, at := time.Now().Add(d), msg("at")
			at.DeliverAt = due
			poll := r.simple().longPoll(mq.ReceiveOptions{Max: 2})
			for _, sent := range r.sendMessages(delayed("after", d), at) {
				require.EqualValues(t, -1, sent.Offset)
			}
			pass(d - 1)
			require.True(t, poll.waiting())
			require.Zero(t, r.backlog())
			pass(1)
			require.ElementsMatch(t, []string{"after#1", "at#1"}, poll.tries())
			for _, got := range poll.ds {
				require.WithinDuration(t, due, got.DeliverAt, 0)
				require.WithinDuration(t, due, got.StoredAt, 0)
			}
		})
}

func TestPastTimeIsDueNow(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		past, ancient := msg("A:past"), msg("A:ancient")
		past.DeliverAt = time.Now().Add(-time.Hour)
		ancient.DeliverAt = time.Date(1, 2, 3, 0, 0, 0, 0, time.UTC)
		r.sendMessages(past, ancient)
		require.Equal(t, []string{"A:past", "A:ancient"}, bodies(r.simple().drain()))
	})
}

func TestDelayReachesACenturyAndNoFurther(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2001)
		r.sendMessages(delayed("capsule", century))
		far := msg("far")
		far.DeliverAt = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		for _, m := range []mq.Message{delayed("over", century+time.Second), delayed("most", 1<<63-1), far} {
			require.ErrorIs(t, errorOf(r.NewProducer(nil).Send(t.Context(), m)), mq.ErrInvalid)
		}
		fake.StepWall(century - time.Hour)
		r.restart()
		c := r.simple()
		fake.Advance(time.Hour-1, synctest.Wait)
		require.Empty(t, c.ready())
		fake.Advance(1, synctest.Wait)
		require.Equal(t, []string{"capsule"}, bodies(c.drain()))
	})
}

func TestDelaysOutlastTheBroker(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendMessages(delayed("hour", time.Hour), delayed("soon", 5*time.Minute))
		pass(time.Minute)
		interrupt()
		require.NoError(t, r.Close())
		pass(9 * time.Minute)
		r.open()
		synctest.Wait()
		require.Equal(t, []string{"soon"}, bodies(r.simple().drain()))
		interrupt()
		r.simple().getsAfter(50*time.Minute, "hour")
	})
}

func TestEqualDueTimesKeepTheOrderOfSending(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		want := series("A:%d", 3000)
		for part := range slices.Chunk(want, 1500) {
			r.sendMessages(each(part, func(body string) mq.Message { return delayed(body, time.Second) })...)
			interrupt()
		}
		r.send("A:overtaking")
		pass(time.Second)
		requireSameSequence(t, append([]string{"A:overtaking"}, want...), bodies(r.simple().drain()))
	})
}

func TestRecalledMessageIsNeverDelivered(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		sent := r.sendMessages(delayed("recalled", time.Minute), delayed("kept", time.Minute), msg("plain"))
		require.Len(t, r.simple().drain(), 1)
		require.NoError(t, r.recall(sent[0].ID))
		interrupt()
		require.ErrorIs(t, r.reschedule(sent[0].ID, 0), mq.ErrConflict)
		r.simple().getsAfter(time.Minute, "kept")
		for _, due := range sent[1:] {
			require.ErrorIs(t, r.recall(due.ID), mq.ErrConflict)
			require.ErrorIs(t, r.reschedule(due.ID, time.Hour), mq.ErrConflict)
		}
		pass(24*time.Hour - 2*time.Minute)
		require.NoError(t, r.recall(sent[0].ID))
		pass(3 * time.Minute)
		require.ErrorIs(t, r.recall(sent[0].ID), mq.ErrNotFound)
	})
}

func TestRecallAndRescheduleNeedAMessageOfTheTopic(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		deleted := r.sendMessages(delayed("deleted", time.Minute))[0]
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		foreign := r.sendMessages(mq.Message{Topic: "refunds", Delay: time.Minute}, delayed("kept", time.Hour))
		for _, id := range []mq.MessageID{deleted.ID, foreign[0].ID, "", "nonsense"} {
			require.ErrorIs(t, r.recall(id), mq.ErrNotFound)
			require.ErrorIs(t, r.reschedule(id, 0), mq.ErrNotFound)
		}
		require.ErrorIs(t, r.reschedule(foreign[1].ID, 2*century), mq.ErrInvalid)
		r.simple().getsAfter(time.Hour, "kept")
		require.Len(t, r.stored("refunds"), 1)
	})
}

func TestRescheduleMovesTheDueTimeEitherWay(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		sent := r.sendMessages(delayed("now", time.Hour), delayed("sooner", time.Hour), delayed("later", time.Hour))
		for i, after := range []time.Duration{-time.Hour, time.Minute, 2 * time.Hour} {
			require.NoError(t, r.reschedule(sent[i].ID, after))
		}
		synctest.Wait()
		require.Equal(t, []string{"now"}, bodies(r.simple().drain()))
		r.simple().getsAfter(time.Minute, "sooner")
		interrupt()
		found, err := r.FindByID(t.Context(), topic, sent[2].ID)
		require.NoError(t, err)
		require.WithinDuration(t, time.Now().Add(119*time.Minute), found.DeliverAt, 0)
		r.simple().getsAfter(119*time.Minute, "later")
	})
}

func TestRecallThatRacesTheTimerTellsWhoWon(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		var want []string
		for _, body := range series("A:%d", 30) {
			id := r.sendMessages(delayed(body, time.Second))[0].ID
			time.Sleep(time.Second)
			if err := r.recall(id); err != nil {
				require.ErrorIs(t, err, mq.ErrConflict)
				want = append(want, body)
			}
		}
		synctest.Wait()
		require.Equal(t, want, bodies(r.simple().drain()))
	})
}

func TestPowerCutDuringAReleaseDeliversOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		r.sendMessages(delayed("A:1", time.Second), delayed("A:2", time.Second))
		for _, disk := range r.aftermaths(func() { pass(time.Second) }) {
			after := newRig(t, simSite{disk}, mq.Options{})
			synctest.Wait()
			require.Equal(t, []string{"A:1", "A:2"}, bodies(after.stored(topic)))
		}
	})
}

func TestDelayIsNotStrandedWhenTheClockStepsBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2030)
		r.sendMessages(delayed("A:released", time.Second))
		fake.Advance(time.Second, synctest.Wait)
		require.Len(t, r.simple().drain(), 1)
		fake.StepWall(-time.Hour)
		for range 2 {
			r.sendMessages(delayed("A:behind", 10*time.Second))
			c := r.simple()
			fake.Advance(10*time.Second-1, synctest.Wait)
			require.Empty(t, c.ready())
			fake.Advance(1, synctest.Wait)
			require.Equal(t, []string{"A:behind"}, bodies(c.drain()))
			r.restart()
		}
	})
}

func TestDelayLevelsAreRocketMQs(t *testing.T) {
	t.Parallel()
	for i, text := range strings.Fields("0s 0s 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h 2h") {
		want, err := time.ParseDuration(text)
		require.NoError(t, err)
		require.Equal(t, want, mq.DelayLevel(i-1), "level %d", i-1)
	}
}
