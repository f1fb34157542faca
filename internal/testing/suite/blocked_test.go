package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/format/record"
)

func TestBlockedGroupsAreListedAndCounted(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup})
		r.send(series("loose%d", 40)...)
		sent := r.send("A:1", "B:1", "C:1", "A:2", "A:3", "C:2")
		c := r.simple()
		for _, d := range c.ready() {
			switch d.Group {
			case "B":
				c.nack(d, mq.DeadLetter(errBoom))
			case "A", "":
				c.nack(d, errBoom)
			}
		}
		interrupt()

		var blocked []mq.BlockedGroup
		for g, err := range r.BlockedGroups(t.Context(), group, topic) {
			require.NoError(t, err)
			blocked = append(blocked, g)
		}
		failed := mq.MessageStatus{ConsumerGroup: group, State: mq.StateDeadLettered, Attempts: 1, Reason: "boom"}
		retrying := failed
		retrying.State = mq.StateRetrying
		retrying.Until = r.Now().Add(10 * time.Second)
		require.Equal(t, []mq.BlockedGroup{
			{Group: "A", Messages: 3, Head: sent[0].ID, Status: retrying},
			{Group: "B", Messages: 1, Head: sent[1].ID, Status: failed},
		}, blocked)
		for name, want := range map[mq.MessageGroup]int64{"A": 3, "B": 1, "C": 2, "D": 0, "": 0} {
			n, err := r.GroupBacklog(t.Context(), group, topic, name)
			require.NoError(t, err)
			require.Equal(t, want, n, name)
		}
	})
}

func TestPurgeTakesOneMessageGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1", "B:1", "A:2", "c")
		n, err := r.Purge(t.Context(), topic, &mq.PurgeOptions{Group: "A"})
		require.NoError(t, err)
		require.Equal(t, 2, n)
		require.Equal(t, []string{"B:1", "c"}, bodies(r.simple().drain()))
	})
}

func TestBlockedHeadHasItsClientsID(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		m := fromClient(clientID, "stuck")
		m.Topic = topic
		m.Head = m.Head.With(record.Group, []byte("A"))
		r.sendAsClient(m)
		c, err := r.NewSimpleConsumer(t.Context(), group, mq.Subscription{Topic: topic}, nil)
		require.NoError(t, err)
		ds, err := c.Receive(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, c.Nack(t.Context(), ds[0], nil))

		var heads []mq.MessageID
		for g, err := range r.BlockedGroups(t.Context(), group, topic) {
			require.NoError(t, err)
			heads = append(heads, g.Head)
		}
		require.Equal(t, []mq.MessageID{clientID}, heads)
	})
}
