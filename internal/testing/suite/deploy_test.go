package suite_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

var narrow, wide = tagged("paid"), tagged("paid || refund")

func inGroup(group mq.MessageGroup, tag, body string) mq.Message {
	return mq.Message{Topic: topic, Group: group, Tag: tag, Body: []byte(body)}
}

func TestTwoVersionsShareAGroupAndEachGetsWhatItWants(t *testing.T) {
	suiteEach(t, map[string][2]mq.Subscription{"adding a tag": {narrow, wide}, "removing one": {wide, narrow}},
		func(t *testing.T, r *rig, versions [2]mq.Subscription) {
			consumers := map[mq.Subscription]simple{}
			for _, sub := range versions {
				consumers[sub] = r.simpleIn(group, sub)
			}
			r.sendTagged(slices.Repeat([]string{"paid", "refund", "other"}, 100)...)
			require.Equal(t, slices.Repeat([]string{"paid"}, 100), bodies(consumers[narrow].drain()))
			require.Equal(t, mq.Backlog{Ready: 100}, r.backlog())
			require.NoError(t, errorOf(r.Verify(t.Context())))
			require.Equal(t, slices.Repeat([]string{"refund"}, 100), bodies(consumers[wide].drain()))
			require.Zero(t, r.backlog())
		})
}

func TestPushConsumersOfThreeVersionsLoseNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		pushers := map[string]*pusher{}
		for _, tag := range []string{"a", "b", "c"} {
			pushers[tag] = r.pushIn(group, tagged("all || "+tag), mq.PushOptions{Concurrency: 2}, working(time.Millisecond))
		}
		for range 50 {
			r.sendTagged("a", "b", "all", "c")
		}
		pass(time.Second)
		shared := 0
		for tag, p := range pushers {
			require.Len(t, withPrefix(p.calls(), tag+"#"), 50)
			require.Len(t, p.calls(), 50+len(withPrefix(p.calls(), "all#")))
			shared += len(p.calls()) - 50
		}
		require.Equal(t, 50, shared)
	})
}

func TestMessageGroupKeepsItsOrderAcrossVersions(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		old := r.simpleIn(group, narrow)
		r.simpleIn(group, wide)
		r.sendMessages(inGroup("A", "paid", "1"), inGroup("A", "refund", "2"), inGroup("A", "paid", "3"))
		require.Equal(t, []string{"1"}, bodies(old.drain()))
		r.crash()
		old = r.simpleIn(group, narrow)
		r.sendTagged("refund")
		require.Empty(t, old.ready(), "the new version is only late in coming back")
		updated := r.simpleIn(group, wide)
		ds := updated.ready()
		require.Equal(t, []string{"2", "refund"}, bodies(ds))
		updated.ack(ds...)
		require.Equal(t, []string{"3"}, bodies(old.drain()))
	})
}

func TestNewVersionMayCrashButARollbackEnds(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		old := r.simpleIn(group, narrow)
		require.NoError(t, r.simpleIn(group, wide).Close())
		r.sendTagged("refund")
		require.Empty(t, old.ready())
		pass(9 * time.Minute)
		updated := r.simpleIn(group, wide)
		require.Equal(t, []string{"refund"}, bodies(updated.drain()))

		require.NoError(t, updated.Close())
		r.sendMessages(inGroup("A", "refund", "1"), inGroup("A", "paid", "2"))
		require.Empty(t, old.ready())
		pass(10 * time.Minute)
		require.Equal(t, []string{"2"}, bodies(old.drain()))
		require.Equal(t, []string{"1"}, bodies(r.deadLetters()))
		require.Equal(t, "paid", r.groupSnapshot().Subscriptions[0].Filter.String())
	})
}

func TestRemovedTagEndsWithItsLastConsumer(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		old := r.simpleIn(group, wide)
		updated := r.simpleIn(group, narrow)
		require.NoError(t, old.Close())
		r.sendMessages(inGroup("A", "refund", "1"), inGroup("A", "paid", "2"))
		require.Equal(t, []string{"2"}, bodies(updated.drain()))
		require.Zero(t, r.backlog())
		require.Empty(t, r.deadLetters())
	})
}

func TestPullQueuesGoToTheVersionThatWantsAll(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		old, updated := r.puller(narrow), r.puller(wide)
		r.sendTagged("paid", "refund", "refund", "paid")
		require.Empty(t, old.poll(10))
		require.Len(t, updated.poll(10), 4)

		require.NoError(t, updated.Close())
		require.Len(t, old.poll(10), 1, "it stops at a message for the new version")
		require.NoError(t, old.CommitPolled(t.Context()))
		require.Len(t, r.puller(wide).poll(10), 3)
	})
}

func TestGroupWithoutAConsumerPassesOverNothingWithinRetention(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Retention: 10 * time.Minute})
		require.NoError(t, r.simpleIn(group, narrow).Close())
		r.sendMessages(inGroup("", "refund", "old"))
		pass(8 * time.Minute)
		r.sendMessages(inGroup("", "refund", "recent"))
		pass(time.Minute)
		r.sendTagged("paid")
		interrupt()
		pass(3 * time.Minute)
		backlog := must(r.Backlog(t.Context(), group, topic))
		require.EqualValues(t, 1, backlog.Ready)
		require.InDelta(t, 3*time.Minute, backlog.OldestAge, float64(30*time.Second))
		require.Equal(t, []string{"recent", "paid"}, bodies(r.simpleIn(group, wide).drain()))
	})
}

func TestConsumerGoesOnWhenItsTopicIsMadeAgain(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := r.captureLog()
		p := r.pushIn(group, wide, mq.PushOptions{}, failing())
		require.NoError(t, p.Subscribe(t.Context(), mq.Subscription{Topic: "audit"}))
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		r.sendTagged("other", "paid")
		pass(time.Second)
		require.Equal(t, []string{"paid#1"}, p.calls())
		require.Contains(t, log.String(), "subscription has been deleted")
	})
}

func TestVersionsKeepTheirAgeWhenTheyRestart(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		old, updated := r.simpleIn(group, narrow), r.simpleIn(group, wide)
		require.NoError(t, old.Close())
		old = r.simpleIn(group, narrow)
		require.NoError(t, updated.Close())
		r.sendTagged("refund")
		require.Empty(t, old.ready())
		require.Equal(t, []string{"refund"}, bodies(r.simpleIn(group, wide).drain()))
	})
}

func TestBacklogOfARemovedTagBecomesDeadLetters(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		old := r.simpleIn(group, wide)
		r.sendTagged("refund", "paid", "refund")
		r.simpleIn(group, narrow)
		require.NoError(t, old.Close())
		r.sendTagged("refund")
		interrupt()
		require.Equal(t, []string{"paid"}, bodies(r.simpleIn(group, narrow).drain()))
		require.Len(t, r.deadLetters(), 2)
	})
}

func TestRollbackEndsUnderShortLivedConsumersToo(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		old := r.simpleIn(group, narrow)
		require.NoError(t, r.simpleIn(group, wide).Close())
		r.sendMessages(inGroup("A", "refund", "1"), inGroup("A", "paid", "2"))
		for range 3 {
			pass(3 * time.Minute)
			require.Empty(t, old.ready())
			require.NoError(t, old.Close())
			r.restart()
			old = r.simpleIn(group, narrow)
		}
		pass(time.Minute)
		require.Equal(t, []string{"2"}, bodies(old.drain()))
	})
}

func TestPullConsumersWithOverlappingFiltersTakeTurnsWithAQueue(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		old := r.puller(tagged("paid || old"))
		r.sendTagged("paid", "new")
		got := old.rest()
		updated := r.puller(tagged("paid || new"))
		r.sendTagged("old", "paid", "new", "old")
		for range 6 {
			for _, c := range []puller{old, updated} {
				c.commitPolled()
				got = append(got, c.rest()...)
			}
		}
		require.Equal(t, []string{"paid", "new", "old", "paid", "new", "old"}, got)
	})
}

func TestConsumerThatMakesATopicAgainGoesBeforeOneThatHadIt(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := r.captureLog()
		r.simple()
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		c := r.puller(everything)
		r.send("a")
		require.Equal(t, []string{"a"}, c.rest())
		require.Len(t, log.lines("cannot read a topic"), 1)
	})
}

func TestUnwantedMessageDoesNotHoldItsGroup(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, newMemorySite(t), mq.Options{})
		r.declareGroup(mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup, Backoff: []time.Duration{time.Hour}})
		a, b := msg("A:1"), msg("A:2")
		a.Tag, b.Tag = "x", "y"
		r.sendMessages(a, b)
		c := r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("x || y")})
		c.nack(c.next(), errBoom)
		require.Empty(t, c.ready())
		require.NoError(t, c.Close())
		r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("y")})
		r.restart()
		c = r.simpleIn(group, mq.Subscription{Topic: topic, Filter: mq.Tags("y")})
		pass(2 * time.Hour)
		require.Equal(t, []string{"A:2"}, bodies(c.drain()))
		require.Equal(t, []string{"A:1"}, bodies(r.deadLetters()))
	})
}
