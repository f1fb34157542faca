package grpc_test

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

func TestRouteNamesTheAddressThatTheClientCanReach(t *testing.T) {
	route := func(r *rig, used *pb.Endpoints) []*pb.MessageQueue {
		res := call[pb.QueryRouteResponse](r, "QueryRoute", &pb.QueryRouteRequest{Topic: orders, Endpoints: used})
		r.is(pb.Code_OK, res.Status)
		return res.MessageQueues
	}
	r := newRig(t, nil)
	r.declare(mq.TopicConfig{Queues: 3, Type: mq.FIFO}, mq.ConsumerGroupConfig{})
	used := &pb.Endpoints{Scheme: pb.AddressScheme_DOMAIN_NAME, Addresses: []*pb.Address{{Host: "localhost", Port: 8081}}}
	queues := route(r, used)
	require.Len(t, queues, 3)
	require.Zero(t, queues[0].Id)
	require.Equal(t, pb.Permission_READ_WRITE, queues[0].Permission)
	require.Equal(t, []pb.MessageType{pb.MessageType_FIFO}, queues[0].AcceptMessageTypes)
	require.Equal(t, used.String(), queues[0].Broker.Endpoints.String())
	require.Equal(t, "127.0.0.1", route(r, nil)[0].Broker.Endpoints.Addresses[0].Host)

	advertised := &pb.Endpoints{Scheme: pb.AddressScheme_IPv6, Addresses: []*pb.Address{{Host: "::1", Port: 99}}}
	require.Equal(t, advertised.String(), route(newRig(t, &gateway.Options{Advertise: "[::1]:99"}), used)[0].Broker.Endpoints.String())
	hostOnly := route(newRig(t, &gateway.Options{Advertise: "::1"}), used)[0].Broker.Endpoints.Addresses[0]
	require.Equal(t, "::1", hostOnly.Host)
	require.NotEqual(t, used.Addresses[0].Port, hostOnly.Port, "it is the listener's")
	r.is(pb.Code_ILLEGAL_TOPIC, call[pb.Reply](r, "QueryRoute", &pb.QueryRouteRequest{Topic: &pb.Resource{Name: "a b"}}).Status)
}

func TestOnlyAnOrderedGroupIsAssignedEachQueue(t *testing.T) {
	r := newRig(t, nil)
	assigned := func() (ids []int32) {
		for _, a := range call[pb.QueryAssignmentResponse](r, "QueryAssignment", &pb.QueryAssignmentRequest{Topic: orders, Group: billing}).Assignments {
			ids = append(ids, a.MessageQueue.Id)
		}
		return ids
	}
	require.Equal(t, []int32{-1}, assigned())
	r.declare(mq.TopicConfig{Queues: 3}, mq.ConsumerGroupConfig{Order: mq.OrderByGroup})
	require.Equal(t, []int32{0, 1, 2}, assigned())
}

func TestProducerGetsWhatItNeedsToStart(t *testing.T) {
	r := newRig(t, nil)
	stream, reply := r.telemetry(producerSettings(orders))
	r.is(pb.Code_OK, reply.Status)
	require.EqualValues(t, 4<<20, reply.Settings.Publishing.MaxBodySize)
	require.True(t, reply.Settings.Publishing.ValidateMessageType)
	require.Equal(t, 10*time.Millisecond, reply.Settings.BackoffPolicy.ExponentialBackoff.Initial.AsDuration())
	require.NoError(t, stream.CloseRequest())
	_, err := stream.Receive()
	require.ErrorIs(t, err, io.EOF)
}

func TestPushConsumerGetsItsGroupsPolicyInAFormThatItReads(t *testing.T) {
	b, err := mq.Open(t.TempDir(), &mq.Options{MinFreeDiskBytes: 1})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	_, err = b.DeclareConsumerGroup(t.Context(), billing.Name, &mq.ConsumerGroupConfig{MaxAttempts: 4, Backoff: []time.Duration{time.Second, 2 * time.Second, 9 * time.Second}})
	require.NoError(t, err)
	r := connectTo(t, gatewaytest.Start(t, b, nil))

	_, reply := r.telemetry(pushSettings())
	sub, policy := reply.Settings.Subscription, reply.Settings.BackoffPolicy
	require.True(t, sub.GetFifo())
	require.EqualValues(t, 32, sub.ReceiveBatchSize)
	require.Equal(t, 2*time.Second, sub.LongPollingTimeout.AsDuration())
	require.EqualValues(t, 4, policy.MaxAttempts)
	require.Equal(t, 9*time.Second, policy.CustomizedBackoff.Next[2].AsDuration())

	for version, seconds := range map[string]int64{"1.0.8": 1000, "2.0.0": 1} {
		settings := pushSettings()
		settings.UserAgent = &pb.UA{Language: pb.Language_NODE_JS, Version: version}
		stream, reply := r.as(version).telemetry(settings)
		curve := reply.Settings.BackoffPolicy.ExponentialBackoff
		require.Equal(t, []int64{seconds, 9 * seconds}, []int64{curve.Initial.Seconds, curve.Max.Seconds})
		require.InDelta(t, 3, curve.Multiplier, 0.001)
		again, err := stream.Receive()
		require.NoError(t, err)
		require.Equal(t, reply.String(), again.String(), "Node may miss the first")
	}
}

func TestSettingsOpenAndClosePushSubscriptions(t *testing.T) {
	r := newRig(t, nil)
	stream, reply := r.telemetry(pushSettings())
	require.False(t, reply.Settings.Subscription.GetFifo())
	require.Equal(t, []string{"one"}, r.consumers())

	reply.Settings.Subscription.Subscriptions = nil
	require.NoError(t, stream.Send(reply))
	_, err := stream.Receive()
	require.NoError(t, err)
	require.Empty(t, r.consumers())
}

func TestJavasClientGetsOnlyTypesThatEachOfItsReleasesKnows(t *testing.T) {
	r := newRig(t, nil)
	r.header.Set("X-Mq-Language", "JAVA")
	route := call[pb.QueryRouteResponse](r, "QueryRoute", &pb.QueryRouteRequest{Topic: orders})
	require.Equal(t, pb.MessageType_TRANSACTION, slices.Max(route.MessageQueues[0].AcceptMessageTypes))
	_, reply := r.telemetry(producerSettings(orders))
	require.False(t, reply.Settings.Publishing.ValidateMessageType, "or a newer one could send no priority")
}
