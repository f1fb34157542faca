package grpc_test

import (
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

func TestARouteHasABrokerForEachShard(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	n, err := cluster.Open(t.TempDir(), cluster.Config{
		ID: "a", Peers: map[string]string{"a": l.Addr().String()}, Shards: 2, ElectionTimeout: 100 * time.Millisecond,
		Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler)},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	topic, err := n.Broker().DeclareTopic(t.Context(), orders.Name, &mq.TopicConfig{Queues: 2, Shards: 2})
	require.NoError(t, err)
	_, err = n.Broker().DeclareConsumerGroup(t.Context(), billing.Name, &mq.ConsumerGroupConfig{Order: mq.OrderByGroup})
	require.NoError(t, err)
	r := connectTo(t, gatewaytest.Start(t, n.Broker(), nil))

	var names []string
	queues := call[pb.QueryRouteResponse](r, "QueryRoute", &pb.QueryRouteRequest{Topic: orders}).MessageQueues
	for _, q := range queues {
		names = append(names, fmt.Sprint(q.Broker.Name, " ", q.Id))
		at := q.Broker.Endpoints.Addresses[0]
		require.Equal(t, r.addr, fmt.Sprint(at.Host, ":", at.Port))
	}
	second := fmt.Sprint("pocketmq-", topic.Queues[2].Shard)
	require.Equal(t, []string{"pocketmq 0", "pocketmq 1", second + " 0", second + " 1"}, names)
	require.Len(t, call[pb.QueryAssignmentResponse](r, "QueryAssignment", &pb.QueryAssignmentRequest{Topic: orders, Group: billing}).Assignments, 2)

	// A poll at one broker serves both shards.
	r.is(pb.Code_OK, r.send(message("a")).Status)
	r.is(pb.Code_OK, r.send(message("b")).Status)
	var shards []int
	for range 2 {
		poll := simplePoll()
		poll.MessageQueue, poll.BatchSize = queues[3], 1
		m := r.receiveOne(poll)
		shards = append(shards, topic.Queues[m.QueueId].Shard)
		r.is(pb.Code_OK, r.ack(m.ReceiptHandle).Status)
	}
	require.ElementsMatch(t, []int{0, 1}, shards)
}
