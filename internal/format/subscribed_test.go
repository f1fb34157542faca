package format

import (
	"fmt"
	"context"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

// The scenes of what subscriptions remember, from version 2 on.

func (r *rig) requireState(topic, body, group string, state mq.MessageState) {
	r.Helper()
	r.requireStatus(topic, body, mq.MessageStatus{ConsumerGroup: group, State: state})
}

var discarded = scene{
	since: 2,
	first: func(r *rig) {
		r.group("discarding", mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send(mq.Message{Topic: "discards"}, "discarded")
		r.handle("discarding", "discards", "discarded", fail)
		require.Equal(r, 1, must(r.Purge(r.ctx, mq.DeadLetterTopic("discarding"), nil))(r))
	},
	reopened: func(r *rig) {
		r.requireStatus("discards", "discarded", mq.MessageStatus{ConsumerGroup: "discarding", State: mq.StateDiscarded, Attempts: 1, Reason: "no stock"})
	},
	drains: map[string][]string{"discarding discards": nil},
}

// A message that was given up has been acked in a replay, and a reset has skipped the next.
var replayed = scene{
	since: 2,
	first: func(r *rig) {
		r.group("replaying", mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send(mq.Message{Topic: "replays"}, "acked in the replay", "skipped")
		r.handle("replaying", "replays", "acked in the replay", fail)
		require.Equal(r, 1, must(r.Purge(r.ctx, mq.DeadLetterTopic("replaying"), nil))(r))
		require.NoError(r, r.ResetOffset(r.ctx, "replaying", "replays", mq.Earliest()))
		r.handle("replaying", "replays", "acked in the replay", ack)
		require.NoError(r, r.ResetOffset(r.ctx, "replaying", "replays", mq.Latest()))
	},
	reopened: func(r *rig) {
		r.requireState("replays", "acked in the replay", "replaying", mq.StateCommitted)
		r.requireState("replays", "skipped", "replaying", mq.StateSkipped)
	},
	drains: map[string][]string{"replaying replays": nil},
}

func tagged(topic, tags string) mq.Subscription {
	return mq.Subscription{Topic: topic, Filter: mq.Tags(tags), Start: mq.Earliest()}
}

var refiltered = scene{
	since: 2,
	first: func(r *rig) {
		r.send(mq.Message{Topic: "refiltered", Tag: "blue"}, "blue before")
		r.send(mq.Message{Topic: "refiltered", Tag: "red"}, "red before")
		require.Equal(r, []string{"red before"}, r.drain("refiltering", tagged("refiltered", "red")))
		r.subscribe("refiltering", tagged("refiltered", "blue"))
		r.send(mq.Message{Topic: "refiltered", Tag: "blue"}, "blue after")
	},
	reopened: func(r *rig) {
		r.requireState("refiltered", "blue before", "refiltering", mq.StateFiltered)
		r.requireState("refiltered", "red before", "refiltering", mq.StateCommitted)
	},
	drains: map[string][]string{"refiltering refiltered": {"blue after"}},
}

// A deploy that drops a tag is under way, and the new consumer has left a message to the old one.
var rolling = scene{
	since: 2,
	second: func(r *rig) {
		must(r.NewSimpleConsumer(r.ctx, "deploying", tagged("rolling", "red || green"), nil))(r)
		newer := must(r.NewSimpleConsumer(r.ctx, "deploying", tagged("rolling", "red"), nil))(r)
		r.send(mq.Message{Topic: "rolling", Tag: "green"}, "unclaimed")
		r.send(mq.Message{Topic: "rolling", Tag: "red"}, "wanted by both")
		require.NoError(r, newer.Ack(r.ctx, must(newer.Receive(r.ctx, oneNow))(r)...))
	},
	reopened: func(r *rig) {
		require.Equal(r, int64(1), r.statsOf("deploying").Backlog.Ready)
		r.send(mq.Message{Topic: "rolling", Tag: "green"}, "sent meanwhile")
		require.Empty(r, r.drain("deploying", tagged("rolling", "red")))
		require.Equal(r, []string{"unclaimed", "sent meanwhile"}, r.drain("deploying", tagged("rolling", "red || green")))
	},
	drains: map[string][]string{"deploying rolling": nil},
}

var failing = scene{
	since: 2,
	first: func(r *rig) {
		r.group("struggling", patient)
		r.send(mq.Message{Topic: "struggles"}, "s1", "s2", "s3", "s4")
		r.handle("struggling", "struggles", "s1", ack)
		for _, body := range []string{"s2", "s3", "s4"} {
			r.handle("struggling", "struggles", body, fail)
		}
	},
	reopened: func(r *rig) { require.True(r, r.statsOf("struggling").Failing) },
	drains:   map[string][]string{"struggling struggles": {"s2 #2", "s3 #2", "s4 #2"}},
}

// listen opens a broadcast consumer as the network API does.
func (r *rig) listen(resume bool) backend.ConsumerID {
	spec := backend.ConsumerSpec{Group: "returning", Name: "worker", Kind: backend.Push, Broadcast: true, ResumeKey: "key"}
	return must(r.backend().OpenConsumer(r.ctx, spec, backend.Subscription{Topic: "bulletins", Resume: resume}))(r)
}

// The place of a broadcast consumer in another process waits for it.
var absent = scene{
	since: 2,
	second: func(r *rig) {
		r.listen(false)
		r.send(mq.Message{Topic: "bulletins"}, "missed")
	},
	reopened: func(r *rig) {
		c := r.listen(true)
		got := must(r.backend().Next(r.ctx, c, nil, make([]backend.Lease, 0, 1)))(r)
		require.Equal(r, string(r.IDs["missed"]), got[0].ID.String())
		require.NoError(r, r.backend().CloseConsumer(c))
	},
}

// Retention takes what only a broadcast consumer has read, and leaves what came after it.
var broadcastOnly = scene{
	since: 2,
	first: func(r *rig) {
		r.topic("announced", mq.TopicConfig{Retention: long})
		stop := r.push("hearing", "announced", mq.PushOptions{Broadcast: true}, func(context.Context, *mq.Delivery) error { return nil })
		r.send(mq.Message{Topic: "announced"}, "heard")
		synctest.Wait()
		stop()
		r.send(mq.Message{Topic: "announced"}, "unheard")
	},
	drained: func(r *rig) { require.Equal(r, []string{"unheard"}, bodies(r, r.Browse(r.ctx, "announced", nil))) },
}

// Two purges have left a chunk with stubs, and then a note.
var thinned = scene{
	since: 2,
	first: func(r *rig) {
		var batch []mq.Message
		for i, tag := range []string{"keep", "stub", "stub", "stub", "keep", "note", "keep", "keep"} {
			batch = append(batch, mq.Message{Topic: "thinned", Tag: tag, Body: []byte(fmt.Sprint("thinned ", i))})
		}
		r.subscribe("thinning", from("thinned"))
		must(r.NewProducer(nil).SendBatch(r.ctx, batch))(r)
		for _, tag := range []string{"stub", "note"} {
			must(r.Purge(r.ctx, "thinned", &mq.PurgeOptions{Filter: mq.Tags(tag)}))(r)
		}
	},
	drains: map[string][]string{"thinning thinned": {"thinned 0", "thinned 4", "thinned 6", "thinned 7"}},
}
