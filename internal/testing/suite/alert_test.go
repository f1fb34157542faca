package suite_test

import (
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// alertsAt restarts the broker with a threshold. The function that it returns gives the broker time, and
// takes the alerts so far.
func (r *rig) alertsAt(threshold int64) func() []mq.BacklogAlert {
	alerts := make(chan mq.BacklogAlert, 100)
	r.opts.BacklogAlert, r.opts.OnBacklogAlert = threshold, func(a mq.BacklogAlert) { alerts <- a }
	r.restart()
	return func() (heard []mq.BacklogAlert) {
		for pass(5 * time.Second); len(alerts) > 0; {
			heard = append(heard, <-alerts)
		}
		return heard
	}
}

func TestBacklogAlertRepeatsOnlyAfterTheBacklogHasHalved(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		heard := r.alertsAt(10)
		c := r.simple()
		grow := func(n int) int { return r.send(series("A:%d", n)...)[0].QueueID }
		shrink := func(n int) {
			c.ack(c.receive(mq.ReceiveOptions{Max: n, PerGroup: n})...)
			require.Empty(t, heard())
		}
		want := []mq.BacklogAlert{{ConsumerGroup: group, Topic: topic, QueueID: grow(9), Messages: 10}}
		require.Empty(t, heard())
		grow(1)
		require.Equal(t, want, heard())
		shrink(4)
		grow(4)
		require.Empty(t, heard())
		shrink(5)
		grow(5)
		require.Equal(t, want, heard())
	})
}

func TestBacklogAlertCountsOneQueueAndOnlyWantedMessages(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		heard := r.alertsAt(10)
		r.simpleIn(group, tagged("a"))
		r.sendTagged(slices.Repeat([]string{"a"}, 36)...)
		r.sendTagged(slices.Repeat([]string{"b"}, 100)...)
		require.Empty(t, heard())
		r.sendTagged("a")
		require.Equal(t, []mq.BacklogAlert{{ConsumerGroup: group, Topic: topic, Messages: 10}}, heard())
	})
}

func TestBacklogAlertCoversATopicWithoutSubscribers(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		heard := r.alertsAt(-1)
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send(series("%d", 12)...)
		require.Empty(t, heard())
		require.Equal(t, []mq.BacklogAlert{{Topic: topic, Messages: 12}}, r.alertsAt(10)(), "a backlog from the last run")
	})
}

func TestOneBatchCanRaiseABacklogAlert(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		heard := r.alertsAt(10)
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.simple()
		r.send(series("%d", 12)...)
		require.Equal(t, []mq.BacklogAlert{{ConsumerGroup: group, Topic: topic, Messages: 12}}, heard())
	})
}

func TestBacklogAlertsComeOneAtATimeAndSurviveAPanic(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		var calls atomic.Int32
		var log strings.Builder
		r.opts = mq.Options{BacklogAlert: 1, Logger: slog.New(slog.NewTextHandler(&log, nil)), OnBacklogAlert: func(mq.BacklogAlert) {
			calls.Add(1)
			time.Sleep(time.Minute)
			panic(errBoom)
		}}
		r.restart()
		r.simple()
		r.simpleIn("shipping", everything)
		r.send("secret")
		pass(30 * time.Second)
		require.EqualValues(t, 1, calls.Load())
		r.send("a slow callback holds nothing up")
		pass(time.Hour)
		require.EqualValues(t, 2, calls.Load())
		require.NoError(t, r.Err())
		require.Equal(t, 2, strings.Count(log.String(), `level=WARN msg="a queue has a large backlog" topic=orders`))
		require.NotContains(t, log.String(), "secret")
	})
}
