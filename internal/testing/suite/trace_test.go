package suite_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// history describes a message's trace, with times that count from start.
func (r *rig) history(id mq.MessageID, start time.Time) []string {
	r.t.Helper()
	events, err := r.Trace(r.t.Context(), topic, id)
	require.NoError(r.t, err)
	return each(events, func(e mq.TraceEvent) string {
		text := fmt.Sprint(e.At.Sub(start), " ", e.Kind, " ", e.ConsumerGroup, " ", e.Consumer, " #", e.Attempt, " ", e.Reason)
		return strings.Join(strings.Fields(strings.Replace(text, "#0", "", 1)), " ")
	})
}

func TestStatusTellsWhereAMessageStandsInEachGroup(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		sent := r.sendMessages(msg("A:1"), msg("A:2"), delayed("later", time.Hour))
		join := func(name string) simple {
			c, err := r.NewSimpleConsumer(t.Context(), name, everything, &mq.SimpleOptions{Name: "worker"})
			require.NoError(t, err)
			return simple{c, r}
		}
		status := func(i int) []mq.MessageStatus {
			statuses, err := r.Status(t.Context(), topic, sent[i].ID)
			require.NoError(t, err)
			return statuses
		}
		in := func(d time.Duration) time.Time { return time.Unix(0, time.Now().Add(d).UnixNano()) }
		require.Empty(t, status(0))
		join("ready")
		join("leased").next()
		for name, cause := range map[string]error{"retrying": errBoom, "dead": mq.DeadLetter(errBoom)} {
			c := join(name)
			c.nack(c.next(), cause)
		}
		join("acked").drain()
		r.simpleIn("filtered", mq.Subscription{Topic: topic, Filter: mq.Tags("paid")})
		r.simpleIn("skipped", mq.Subscription{Topic: topic, Start: mq.Latest()})
		want := []mq.MessageStatus{
			{ConsumerGroup: "acked", State: mq.StateCommitted},
			{ConsumerGroup: "dead", State: mq.StateDeadLettered, Attempts: 1, Reason: "boom"},
			{ConsumerGroup: "filtered", State: mq.StateFiltered},
			{ConsumerGroup: "leased", State: mq.StateInFlight, Consumer: "worker", Until: in(30 * time.Second)},
			{ConsumerGroup: "ready", State: mq.StateReady},
			{ConsumerGroup: "retrying", State: mq.StateRetrying, Attempts: 1, Reason: "boom", Until: in(10 * time.Second)},
			{ConsumerGroup: "skipped", State: mq.StateSkipped},
		}
		require.Equal(t, want, status(0))
		interrupt()
		got := status(0)
		got[3].Consumer = "worker" // the consumer itself has gone
		require.Equal(t, want, got)
		states := each(status(1), func(s mq.MessageStatus) mq.MessageState { return s.State })
		require.Equal(t, "[committed ready filtered blocked]", fmt.Sprint(states[:4]))
		require.Equal(t, mq.StateBlocked, states[5])
		require.Equal(t, mq.MessageStatus{ConsumerGroup: "acked", State: mq.StateDelayed, Until: in(time.Hour)}, status(2)[0])
	})
}

func TestTraceTellsAMessagesWholeHistory(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Trace: true})
		start, tx := time.Now(), r.undecided(delayed("a", 2*time.Second))
		pass(time.Second)
		require.NoError(t, tx.Commit(t.Context()))
		interrupt()
		verdicts := []error{errBoom, mq.Postpone(time.Second), mq.DeadLetter(errBoom), nil}
		r.push(mq.PushOptions{Name: "w", Concurrency: 1}, func(context.Context, *mq.Delivery) (err error) {
			err = verdicts[0]
			verdicts = verdicts[1:]
			return err
		})
		pass(19 * time.Second)
		require.NoError(t, errorOf(r.Redrive(t.Context(), group, nil)))
		pass(time.Second)
		interrupt()
		require.Equal(t, []string{
			"0s prepared", "1s committed", "2s released",
			"2s delivered billing w #1", "2s failed billing #1 boom",
			"12s delivered billing w #2", "12s postponed billing #2",
			"13s delivered billing w #2", "13s failed billing #2 boom", "13s dead-lettered billing #2 boom",
			"20s redriven billing", "20s delivered billing w #1", "20s acked billing #1",
		}, r.history(tx.MessageIDs()[0], start))
	})
}

func TestTraceHasOnlyWhatHappenedWhileItWasOn(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		start, first := time.Now(), r.sendMessages(duplicate("a"))[0]
		require.Empty(t, r.history(first.ID, start))
		r.declareTopic(mq.TopicConfig{Trace: true, Retention: time.Minute})
		require.NoError(t, r.push(mq.PushOptions{Name: "stopped"}, working(time.Hour)).stop())
		second := r.sendMessages(duplicate("a"))[0]
		r.push(mq.PushOptions{Name: "w"}, nil)
		pass(time.Second)
		require.Equal(t, []string{
			"0s delivered billing stopped #1", "10s returned billing #1", "10s delivered billing w #1", "10s acked billing #1",
		}, r.history(first.ID, start))
		require.Equal(t, []string{"10s stored", "10s deduplicated billing"}, r.history(second.ID, start))
		pass(time.Hour)
		require.ErrorIs(t, errorOf(r.Trace(t.Context(), topic, first.ID)), mq.ErrNotFound)
	})
}
