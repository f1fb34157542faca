package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

var broadcasting = mq.PushOptions{Broadcast: true, Concurrency: 1}

func TestEachBroadcastConsumerGetsEveryMessageFromItsOwnStart(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.sendTagged("old")
		sharing := r.simple()
		plain := r.push(broadcasting, nil)
		replaying := r.pushIn(group, mq.Subscription{Topic: topic, Start: mq.Earliest()}, broadcasting, nil)
		filtering := r.pushIn(group, tagged("b"), broadcasting, nil)
		r.sendTagged("a", "b")
		require.Equal(t, []string{"a#1", "b#1"}, plain.calls())
		require.Equal(t, []string{"old#1", "a#1", "b#1"}, replaying.calls())
		require.Equal(t, []string{"b#1"}, filtering.calls())
		require.Equal(t, []string{"old", "a", "b"}, bodies(sharing.drain()))
	})
}

func TestBroadcastCursorEndsWithItsConsumer(t *testing.T) {
	suiteEach(t, map[string]func(*rig, *pusher){
		"stop":    func(r *rig, p *pusher) { require.NoError(r.t, p.stop()) },
		"restart": func(r *rig, _ *pusher) { r.restart() },
		"crash":   func(r *rig, _ *pusher) { r.crash() },
	}, func(t *testing.T, r *rig, end func(*rig, *pusher)) {
		p := r.push(broadcasting, failing("a#1"))
		r.send("a")
		require.Equal(t, []string{"a#1"}, p.calls())
		require.True(t, r.groupCounts().Broadcast)
		end(r, p)
		require.Empty(t, r.brokerStats().Subscriptions)
		r.send("missed")
		p = r.push(broadcasting, nil)
		r.send("b")
		pass(time.Hour)
		require.Equal(t, []string{"b#1"}, p.calls())
	})
}

func TestBroadcastFollowsTheGroupsRetriesAndOrder(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2, Backoff: []time.Duration{time.Minute}})
		healthy, broken := r.push(broadcasting, nil), r.push(broadcasting, failing("A:1#1", "A:1#2"))
		r.send("A:1", "A:2")
		require.Equal(t, []string{"A:1#1"}, broken.calls())
		pass(time.Minute)
		require.Equal(t, []string{"A:1#1", "A:1#2", "A:2#1"}, broken.calls())
		require.Equal(t, []string{"A:1#1", "A:2#1"}, healthy.calls())
		require.Equal(t, []string{"A:1"}, bodies(r.deadLetters()))
	})
}

func TestRetentionWaitsForABroadcastConsumerWhileItIsOpen(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		idle, err := r.NewPushConsumer(t.Context(), "cache", everything, &broadcasting)
		require.NoError(t, err)
		r.send("a")
		r.simple().drain()
		pass(time.Hour)
		require.EqualValues(t, 1, r.topicCounts().Messages)
		require.NoError(t, idle.Close())
		pass(time.Hour)
		require.Zero(t, r.topicCounts().Messages)
	})
}
