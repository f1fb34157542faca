package failover

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/e2e/internal/client4"
	"github.com/pocketmq/mq/e2e/internal/nodeclient"
	"github.com/pocketmq/mq/gateway/gatewaytest"
)

// openCluster opens three nodes in this process, and declares a topic of four queues.
func openCluster(t *testing.T) (leader *cluster.Node, followers []*cluster.Node) {
	peers, reserved := map[string]string{}, map[string]net.Listener{}
	for _, id := range []string{"a", "b", "c"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		peers[id] = listener.Addr().String()
		reserved[id] = listener
	}
	opened := map[string]*cluster.Node{}
	for id := range peers {
		require.NoError(t, reserved[id].Close())
		n, err := cluster.Open(t.TempDir(), cluster.Config{ID: id, Peers: peers, Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler)}})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, n.Close()) })
		opened[id] = n
	}
	_, err := opened["a"].Broker().DeclareTopic(t.Context(), topic, &mq.TopicConfig{Queues: 4})
	require.NoError(t, err)
	id := awaitHealth(t, opened["a"].Broker())
	leader = opened[id]
	delete(opened, id)
	return leader, slices.Collect(maps.Values(opened))
}

func TestRemotingConsumersShareQueuesAcrossGateways(t *testing.T) {
	t.Parallel()
	leader, followers := openCluster(t)
	var inboxes [2]client4.Inbox
	var addr string
	for i, n := range followers {
		addr = gatewaytest.Start(t, n.Broker(), nil)
		client4.PushConsumer(t, addr, client4.Subscription{Group: "billing", Topic: topic}, inboxes[i].Accept)
	}
	producer, sent := client4.Producer(t, addr), 0

	// A round sends to each queue, and succeeds if each consumer has had two of them to itself.
	round := func() error {
		var bodies []string
		for range 8 {
			sent++
			bodies = append(bodies, strconv.Itoa(sent))
			result, err := producer.SendSync(t.Context(), primitive.NewMessage(topic, []byte(strconv.Itoa(sent))))
			require.NoError(t, err)
			require.Equal(t, primitive.SendOK, result.Status)
		}
		var queues [2]map[int]bool
		await(t, "the round has arrived", func() error {
			missing := slices.Clone(bodies)
			for i := range inboxes {
				queues[i] = map[int]bool{}
				for _, m := range inboxes[i].Messages() {
					if slices.Contains(bodies, string(m.Body)) {
						queues[i][m.Queue.QueueId] = true
						missing = slices.DeleteFunc(missing, func(body string) bool { return body == string(m.Body) })
					}
				}
			}
			if len(missing) > 0 {
				return fmt.Errorf("%v are missing", missing)
			}
			return nil
		})
		if len(queues[0]) != 2 || len(queues[1]) != 2 {
			return fmt.Errorf("they have read the queues %v", queues)
		}
		return nil
	}
	await(t, "the consumers share the queues", round)
	require.NoError(t, leader.Close())
	await(t, "they share them under the next leader", round)

	await(t, "their offsets are committed", func() error {
		backlog, err := followers[0].Broker().Backlog(t.Context(), "billing", topic)
		if err == nil && backlog.Ready > 0 {
			return fmt.Errorf("the backlog is %+v", backlog)
		}
		return err
	})
}

func TestNodeClientThroughAFollower(t *testing.T) {
	t.Parallel()
	js := nodeclient.Shared(t)
	leader, followers := openCluster(t)
	cfg := nodeclient.Config{Addr: gatewaytest.Start(t, followers[0].Broker(), nil), Topics: []string{topic}, Group: "billing"}
	producer, consumer := js.Producer(t, cfg, nil), js.SimpleConsumer(t, cfg)
	pass := func(body string) (got nodeclient.Message) {
		receipt, err := producer.Send(nodeclient.Message{Topic: topic, Body: body})
		require.NoError(t, err)
		await(t, "it arrives", func() error {
			ms, err := consumer.Receive(1, time.Hour)
			require.NoError(t, err)
			if len(ms) == 0 {
				return errors.New("nothing has")
			}
			got = ms[0]
			return nil
		})
		require.Equal(t, []string{receipt.ID, body}, []string{got.ID, got.Body})
		return got
	}

	held := pass("before")
	require.NoError(t, leader.Close())
	require.NoError(t, consumer.Ack(held), "a lease outlasts its leader")
	require.NoError(t, consumer.Ack(pass("after")))
	backlog, err := followers[1].Broker().Backlog(t.Context(), "billing", topic)
	require.NoError(t, err)
	assert.Zero(t, backlog)
}
