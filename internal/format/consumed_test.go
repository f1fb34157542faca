package format

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// The scenes of what consumers have left.

var patient = mq.ConsumerGroupConfig{Backoff: []time.Duration{long}}

var leased = scene{
	first: func(r *rig) {
		r.send(mq.Message{Topic: "leases"}, "acked", "lapses", "acked by receipt", "not received")
		r.handle("leasing", "leases", "acked", ack)
		r.handle("leasing", "leases", "lapses", keep)
	},
	second: func(r *rig) { r.handle("leasing", "leases", "acked by receipt", keep) },
	reopened: func(r *rig) {
		r.requireStatus("leases", "acked", mq.MessageStatus{ConsumerGroup: "leasing", State: mq.StateCommitted})
		r.requireStatus("leases", "lapses", mq.MessageStatus{ConsumerGroup: "leasing", State: mq.StateInFlight, Until: at(long)})
		s := r.statsOf("leasing")
		require.Equal(r, mq.Backlog{Ready: 1, InFlight: 2, OldestAge: reopened}, s.Backlog)
		require.Equal(r, []int64{3, 1}, []int64{s.Delivered, s.Acked})
		r.ackKept("leasing", "leases", "acked by receipt")
	},
	drains: map[string][]string{"leasing leases": {"lapses #2", "not received"}},
}

// Messages wait behind a head that is to be retried, behind one that is leased, and behind the head of a queue.
var blocked = scene{
	first: func(r *rig) {
		r.topic("ordered", mq.TopicConfig{Queues: 1})
		r.group("ordering", patient)
		r.send(mq.Message{Topic: "ordered", Group: "a"}, "a1", "a2", "a3")
		r.send(mq.Message{Topic: "ordered", Group: "b"}, "b1", "b2")
		r.send(mq.Message{Topic: "ordered"}, "no group")
		r.handle("ordering", "ordered", "a1", fail)
		r.handle("ordering", "ordered", "b1", keep)
		r.handle("ordering", "ordered", "no group", ack)
		r.handle("by-queue", "ordered", "a1", fail)
		require.Empty(r, r.drain("by-queue", from("ordered")))
	},
	reopened: func(r *rig) {
		retrying := func(group string) mq.MessageStatus {
			return mq.MessageStatus{ConsumerGroup: group, State: mq.StateRetrying, Attempts: 1, Reason: "no stock", Until: at(long)}
		}
		r.requireStatus("ordered", "a1", retrying("ordering"), retrying("by-queue"))
		for _, body := range []string{"a2", "a3", "b2"} {
			r.requireStatus("ordered", body,
				mq.MessageStatus{ConsumerGroup: "ordering", State: mq.StateBlocked}, mq.MessageStatus{ConsumerGroup: "by-queue", State: mq.StateBlocked})
		}
		r.send(mq.Message{Topic: "ordered", Group: "a"}, "a4")
		require.Empty(r, r.drain("by-queue", from("ordered")))
		require.Empty(r, r.drain("ordering", from("ordered")))
		r.ackKept("ordering", "ordered", "b1")
		require.Equal(r, []string{"b2"}, r.drain("ordering", from("ordered")))
	},
	drains: map[string][]string{
		"ordering ordered": {"a1 #2", "a2", "a3", "a4"},
		"by-queue ordered": {"a1 #2", "a2", "a3", "b1", "b2", "no group", "a4"},
	},
}

var held = scene{
	first: func(r *rig) {
		r.group("holding", mq.ConsumerGroupConfig{MaxAttempts: 1, OnExhausted: mq.HoldGroup})
		r.send(mq.Message{Topic: "held", Group: "h"}, "held head", "behind the held")
		r.handle("holding", "held", "held head", fail)
		require.Empty(r, r.drain("holding", from("held")))
	},
	reopened: func(r *rig) {
		require.Equal(r, []mq.BlockedGroup{{
			Group: "h", Messages: 2, Head: r.IDs["held head"],
			Status: mq.MessageStatus{ConsumerGroup: "holding", State: mq.StateDeadLettered, Attempts: 1, Reason: "no stock"},
		}}, collect(r, r.BlockedGroups(r.ctx, "holding", "held")))
		require.Empty(r, r.drain("holding", from("held")))
		require.Equal(r, 1, must(r.Redrive(r.ctx, "holding", nil))(r))
	},
	drains: map[string][]string{"holding held": {"held head", "behind the held"}},
}

// A redrive leaves a hole among the dead letters, and a copy that only its group gets.
var dead = scene{
	first: func(r *rig) {
		r.group("giving-up", mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.subscribe("reading", from("failing"))
		for _, body := range []string{"dead 1", "redriven", "dead 2"} {
			r.send(mq.Message{Topic: "failing"}, body)
			r.handle("giving-up", "failing", body, fail)
		}
	},
	second: func(r *rig) {
		must(r.Redrive(r.ctx, "giving-up", &mq.RedriveOptions{IDs: []mq.MessageID{r.IDs["redriven"]}}))(r)
	},
	reopened: func(r *rig) {
		letters := mq.DeadLetterTopic("giving-up")
		require.Equal(r, []string{"dead 1", "dead 2"}, bodies(r, r.Browse(r.ctx, letters, nil)))
		require.Equal(r, &mq.DeadLetterInfo{Topic: "failing", ConsumerGroup: "giving-up", Reason: "no stock", Attempts: 1},
			must(r.FindByID(r.ctx, letters, r.IDs["dead 2"]))(r).Dead)
		require.Equal(r, int64(3), r.statsOf("giving-up").DeadLettered)
		require.Equal(r, 2, must(r.Redrive(r.ctx, "giving-up", nil))(r))
	},
	drains: map[string][]string{"giving-up failing": {"redriven", "dead 1", "dead 2"}, "reading failing": {"dead 1", "redriven", "dead 2"}},
}

var twin = mq.Message{Topic: "twins", Tag: "paid", Keys: []string{"order-1", "eu"}}

var groupMarks = scene{
	first: func(r *rig) {
		r.topic("twins", mq.TopicConfig{Trace: true})
		r.group("deduplicating", mq.ConsumerGroupConfig{DedupWindow: 2 * drained})
		r.send(twin, "twin", "twin")
		require.Equal(r, []string{"twin"}, r.drain("deduplicating", from("twins")))
	},
	reopened: func(r *rig) {
		r.requireTrace("twins", "twin", "stored 0s", "deduplicated 0s deduplicating")
		require.Equal(r, int64(1), r.statsOf("deduplicating").Deduplicated)
		r.send(twin, "twin", "no twin")
	},
	drains: map[string][]string{"deduplicating twins": {"no twin"}},
}

// With the history in groupMarks, this has every kind of event.
var traced = scene{
	first: func(r *rig) {
		r.topic("traced", mq.TopicConfig{Trace: true})
		r.group("tracing", mq.ConsumerGroupConfig{MaxAttempts: 1, OnExhausted: mq.HoldGroup})
		m := mq.Message{Topic: "traced", Body: []byte("traced"), Group: "t", Delay: time.Minute}
		require.NoError(r, r.prepare(r.shop(mq.TxUnknown), m).Commit(r.ctx))
		r.push("tracing", "traced", mq.PushOptions{}, func(context.Context, *mq.Delivery) error {
			return mq.Postpone(time.Until(at(secondRun)) + 10*time.Second)
		})
	},
	second: func(r *rig) {
		sleepUntil(secondRun + 10*time.Second)
		r.push("tracing", "traced", mq.PushOptions{}, hang)()
		r.handle("tracing", "traced", "traced", fail)
		must(r.Redrive(r.ctx, "tracing", nil))(r)
		r.handle("tracing", "traced", "traced", ack)
	},
	reopened: func(r *rig) {
		r.requireTrace("traced", "traced",
			"prepared 0s", "committed 0s", "released 1m0s",
			"delivered 1m0s tracing worker #1", "postponed 1m0s tracing #1",
			"delivered 1h0m10s tracing worker #1", "returned 1h0m10s tracing #1",
			"delivered 1h0m10s tracing worker #1", "failed 1h0m10s tracing no stock #1", "dead-lettered 1h0m10s tracing no stock #1",
			"redriven 1h0m10s tracing", "delivered 1h0m10s tracing worker #1", "acked 1h0m10s tracing #1")
	},
	drains: map[string][]string{"tracing traced": nil},
}

func (r *rig) requireTrace(topic, body string, want ...string) {
	r.Helper()
	var got []string
	for _, e := range must(r.Trace(r.ctx, topic, r.IDs[body]))(r) {
		text := fmt.Sprint(e.Kind, " ", e.At.Sub(at(0)), " ", e.ConsumerGroup, " ", e.Consumer, " ", e.Reason)
		if e.Attempt > 0 {
			text += fmt.Sprint(" #", e.Attempt)
		}
		got = append(got, strings.Join(strings.Fields(text), " "))
	}
	require.Equal(r, want, got)
}

// A handler was running both times that the process died.
var crashed = scene{
	first: func(r *rig) {
		r.send(mq.Message{Topic: "crashes"}, "suspect")
		r.push("crashing", "crashes", mq.PushOptions{HandlerTimeout: long}, hang)
	},
	second: func(r *rig) { r.push("crashing", "crashes", mq.PushOptions{HandlerTimeout: long}, hang) },
	reopened: func(r *rig) {
		r.requireStatus("crashes", "suspect",
			mq.MessageStatus{ConsumerGroup: "crashing", State: mq.StateReady, Attempts: 1, Reason: "the process died while the handler was running"})
	},
	drains: map[string][]string{"crashing crashes": {"suspect #2"}},
}

func (r *rig) poll(n int) (c *mq.PullConsumer, got []*mq.Record) {
	c = must(r.NewPullConsumer(r.ctx, "pulling", from("pulled"), nil))(r)
	return c, must(c.Poll(r.ctx, &mq.PollOptions{Max: n, Wait: -1}))(r)
}

var pulled = scene{
	first: func(r *rig) {
		r.topic("pulled", mq.TopicConfig{Queues: 2})
		r.send(mq.Message{Topic: "pulled"}, "p1", "p2", "p3", "p4", "p5")
		c, got := r.poll(4)
		require.NoError(r, c.Commit(r.ctx, got[:3]...))
	},
	drained: func(r *rig) {
		c, got := r.poll(10)
		require.Equal(r, []mq.AssignedQueue{{ID: 0, Committed: 2, Polled: 3}, {ID: 1, Committed: 1, Polled: 2}}, must(c.Assignment(r.ctx))(r))
		require.Len(r, got, 2)
		require.Equal(r, []string{"p4", "p5"}, []string{string(got[0].Body), string(got[1].Body)})
		require.NoError(r, c.Commit(r.ctx, got...))
	},
}

// A broadcast cursor ends with its consumer, so opening clears it away.
var broadcast = scene{
	second: func(r *rig) {
		r.push("listening", "news", mq.PushOptions{Broadcast: true, HandlerTimeout: long}, hang)
		r.send(mq.Message{Topic: "news"}, "news")
	},
	reopened: func(r *rig) {
		require.Empty(r, must(r.ConsumerGroup(r.ctx, "listening"))(r).Subscriptions)
		r.requireStatus("news", "news")
	},
}

var paused = scene{
	first: func(r *rig) {
		r.subscribe("pausing", from("paused"))
		require.NoError(r, r.Pause(r.ctx, "pausing", "paused"))
		r.send(mq.Message{Topic: "paused"}, "paused")
	},
	reopened: func(r *rig) {
		require.Empty(r, r.drain("pausing", from("paused")))
		require.NoError(r, r.Resume(r.ctx, "pausing", "paused"))
	},
	drains: map[string][]string{"pausing paused": {"paused"}},
}

// Retention has trimmed the log, and kept two unfinished messages. One of them has been finished since.
var aside = scene{
	first: func(r *rig) {
		r.topic("trimmed", mq.TopicConfig{Queues: 1, Retention: 30 * time.Minute})
		r.group("straggling", patient)
		r.send(mq.Message{Topic: "trimmed", Keys: []string{"k"}}, "stuck", "expired", "finished late")
		r.handle("straggling", "trimmed", "stuck", fail)
		r.handle("straggling", "trimmed", "expired", ack)
		r.handle("straggling", "trimmed", "finished late", keep)
	},
	second: func(r *rig) {
		r.ackKept("straggling", "trimmed", "finished late")
		r.send(mq.Message{Topic: "trimmed", Keys: []string{"k"}}, "retained")
		r.handle("straggling", "trimmed", "retained", ack)
	},
	reopened: func(r *rig) {
		require.Equal(r, []mq.Queue{{FirstOffset: 3, NextOffset: 4}}, must(r.Topic(r.ctx, "trimmed"))(r).Queues)
		require.Equal(r, []string{"stuck", "finished late", "retained"}, bodies(r, r.FindByKey(r.ctx, "trimmed", "k")))
	},
	drains:  map[string][]string{"straggling trimmed": {"stuck #2"}},
	drained: func(r *rig) { require.Equal(r, []string{"stuck"}, bodies(r, r.Browse(r.ctx, "trimmed", nil))) },
}
