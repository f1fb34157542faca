package suite_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// retryGaps fails a message until it stays away, and returns how long it took to come back each time.
func retryGaps(c simple, cause error) (gaps []time.Duration) {
	c.rig.t.Helper()
	for d := c.next(); len(gaps) < 100; {
		require.Equal(c.rig.t, len(gaps)+1, d.Attempt)
		c.nack(d, cause)
		failed := time.Now()
		ds := c.receive(mq.ReceiveOptions{Wait: 24 * time.Hour})
		if len(ds) == 0 {
			break
		}
		d = ds[0]
		gaps = append(gaps, time.Since(failed))
	}
	return gaps
}

func TestRetrySchedules(t *testing.T) {
	type durations = []time.Duration
	type schedule struct {
		cfg   mq.ConsumerGroupConfig
		cause error
		want  durations
	}
	three := mq.ConsumerGroupConfig{MaxAttempts: 3}
	suiteEach(t, map[string]schedule{
		"default ladder":      {mq.ConsumerGroupConfig{}, errBoom, defaultLadder},
		"nil cause":           {three, nil, defaultLadder[:2]},
		"one attempt":         {mq.ConsumerGroupConfig{MaxAttempts: 1}, errBoom, nil},
		"last entry repeats":  {mq.ConsumerGroupConfig{MaxAttempts: 5, Backoff: durations{0, 5, time.Hour}}, errBoom, durations{0, 5, time.Hour, time.Hour}},
		"RetryAfter":          {three, mq.RetryAfter(time.Hour, errBoom), durations{time.Hour, time.Hour}},
		"RetryAfter wrapped":  {three, fmt.Errorf("charge: %w", mq.RetryAfter(time.Second, nil)), durations{time.Second, time.Second}},
		"RetryAfter negative": {three, mq.RetryAfter(-time.Hour, errBoom), durations{0, 0}},
		"DeadLetter":          {three, mq.DeadLetter(nil), nil},
		"DeadLetter wrapped":  {three, fmt.Errorf("charge: %w", mq.DeadLetter(errBoom)), nil},
		"DeadLetter joined":   {three, errors.Join(errBoom, mq.DeadLetter(nil)), nil},
	}, func(t *testing.T, r *rig, s schedule) {
		r.declareGroup(s.cfg)
		r.send("a")
		require.Equal(t, s.want, retryGaps(r.simple(), s.cause))
		require.Zero(t, r.backlog())

		dead := r.deadLetters()
		require.Len(t, dead, 1)
		require.Equal(t, len(s.want)+1, dead[0].Dead.Attempts)
		require.NotEmpty(t, dead[0].Dead.Reason)
		if s.cause != nil {
			require.Equal(t, s.cause.Error(), dead[0].Dead.Reason)
		}
	})
}

func TestVerdictsWrapTheirCause(t *testing.T) {
	t.Parallel()
	for _, err := range []error{mq.RetryAfter(time.Second, errBoom), mq.DeadLetter(errBoom)} {
		require.ErrorIs(t, err, errBoom)
		require.EqualError(t, err, "boom")
	}
}

func TestLongestRetryDelayDoesNotOverflow(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a", "b")
		c := r.simple()
		c.nack(c.next(), mq.RetryAfter(math.MaxInt64, errBoom))
		c.nack(c.next(), mq.Postpone(math.MaxInt64))
		pass(time.Hour)
		require.Equal(t, mq.Backlog{Retrying: 2}, r.backlog())
	})
}

func TestPostponeSpendsNoAttemptAndKeepsTheGroupWaiting(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("A:1", "A:2")
		c := r.simple()
		for _, cause := range []error{mq.Postpone(time.Minute), fmt.Errorf("not yet: %w", mq.Postpone(time.Minute))} {
			c.nack(c.next(), cause)
			pass(time.Minute - 1)
			require.Empty(t, c.ready())
			pass(1)
		}
		require.Equal(t, []string{"A:1#1", "A:2#1"}, tries(c.drain()))
		require.Empty(t, r.deadLetters())
	})
}

func TestWaitingRetriesTakeNoDeliverySlot(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{Backoff: []time.Duration{4 * time.Hour}})
		r.send(series("%d", 5)...)
		p := r.push(mq.PushOptions{Concurrency: 2}, failing("0#1", "1#1"))
		require.ElementsMatch(t, series("%d#1", 5), p.calls())
		require.Equal(t, mq.Backlog{Retrying: 2}, r.backlog())
		pass(4 * time.Hour)
		require.ElementsMatch(t, []string{"0#2", "1#2"}, p.calls()[5:])
	})
}

func TestDeadLetterKeepsItsContentAndGainsItsOrigin(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2})
		sent := r.sendMessages(fullMessage())[0]
		c := r.simple()
		c.nack(c.next(), errors.New("first"))
		pass(10 * time.Second)
		c.nack(c.next(), errors.New("last"))

		dead := r.deadLetters()
		require.Len(t, dead, 1)
		want := mq.Record{
			Message: fullMessage(), ID: sent.ID, StoredAt: dead[0].StoredAt, QueueID: r.shardOf(topic),
			Dead: &mq.DeadLetterInfo{Topic: topic, ConsumerGroup: group, Reason: "last", Attempts: 2},
		}
		want.Topic = "%DLQ%billing"
		require.Equal(t, want, dead[0].Record)
		require.Equal(t, 1, dead[0].Attempt)
		require.WithinDuration(t, time.Now(), dead[0].StoredAt, 0)

		other := r.simpleIn("shipping", everything).next()
		require.Equal(t, 1, other.Attempt, "another group is not affected")
		require.Nil(t, other.Dead)
	})
}

func TestDeadLetterReasonIsCutAtACharacter(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a")
		c := r.simple()
		c.nack(c.next(), mq.DeadLetter(errors.New(strings.Repeat("€", 1000))))
		require.Equal(t, strings.Repeat("€", 1024/3), r.deadLetters()[0].Dead.Reason)
	})
}

func TestLastLeaseExpiresIntoADeadLetterTopicThatIsAlreadyWatched(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		poll := r.simpleIn("audit", mq.Subscription{Topic: mq.DeadLetterTopic(group)}).longPoll(mq.ReceiveOptions{})
		dlq, err := r.Topic(t.Context(), mq.DeadLetterTopic(group))
		require.NoError(t, err)
		require.Len(t, dlq.Queues, r.shards())

		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("a")
		c := r.simple()
		c.next()
		require.NoError(t, c.Close())
		pass(30 * time.Second)
		require.Equal(t, []string{"a#1"}, poll.tries())
		require.Contains(t, poll.ds[0].Dead.Reason, "lease")
	})
}

func TestDeadLetterCanDieAgain(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		sent := r.send("a")[0]
		for _, c := range []simple{r.simple(), r.simpleIn("audit", mq.Subscription{Topic: mq.DeadLetterTopic(group)})} {
			c.nack(c.next(), mq.DeadLetter(errBoom))
		}
		dead := r.stored(mq.DeadLetterTopic("audit"))
		require.Equal(t, []string{"a"}, bodies(dead))
		require.Equal(t, sent.ID, dead[0].ID)
		require.Equal(t, "audit", dead[0].Dead.ConsumerGroup)
	})
}
