package grpc_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/mqtest"
)

// These tests play the Go and Java clients, and bad ones. The real Node client runs in e2e/rocketmq5.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var orders, billing = &pb.Resource{Name: "orders"}, &pb.Resource{Name: "billing"}

// rig is a broker, and one client of its gateway.
type rig struct {
	*mqtest.Broker
	t         testing.TB
	addr      string
	header    http.Header
	transport *http.Transport
}

func newRig(t testing.TB, opts *gateway.Options) *rig {
	b := mqtest.New(t, nil)
	r := connectTo(t, gatewaytest.Start(t, b.Broker, opts))
	r.Broker = b
	return r
}

func connectTo(t testing.TB, addr string) *rig {
	r := &rig{t: t, addr: addr, header: http.Header{"X-Mq-Client-Id": {"one"}}, transport: &http.Transport{Protocols: new(http.Protocols)}}
	r.transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(r.transport.CloseIdleConnections)
	return r
}

// as returns another client on the same connection.
func (r rig) as(id string) *rig {
	r.header = http.Header{"X-Mq-Client-Id": {id}}
	return &r
}

func (r *rig) Do(req *http.Request) (*http.Response, error) {
	for name, values := range r.header {
		req.Header[name] = values
	}
	return r.transport.RoundTrip(req)
}

func stub[Res, Req any](r *rig, method string, opts ...connect.ClientOption) *connect.Client[Req, Res] {
	return connect.NewClient[Req, Res](r, "http://"+r.addr+pb.ServicePath+method, append(opts, connect.WithGRPC())...)
}

func call[Res, Req any](r *rig, method string, req *Req) *Res {
	r.t.Helper()
	res, err := stub[Res, Req](r, method).CallUnary(r.t.Context(), connect.NewRequest(req))
	require.NoError(r.t, err)
	return res.Msg
}

func (r *rig) is(want pb.Code, got *pb.Status) {
	r.t.Helper()
	require.Equal(r.t, want.String(), got.GetCode().String(), got.GetMessage())
}

func message(id string) *pb.Message {
	return &pb.Message{Topic: &pb.Resource{Name: orders.Name}, Body: []byte("body"), SystemProperties: &pb.SystemProperties{MessageId: id}}
}

func (r *rig) send(ms ...*pb.Message) *pb.SendMessageResponse {
	r.t.Helper()
	return call[pb.SendMessageResponse](r, "SendMessage", &pb.SendMessageRequest{Messages: ms})
}

func simplePoll() *pb.ReceiveMessageRequest {
	return &pb.ReceiveMessageRequest{
		Group: billing, MessageQueue: &pb.MessageQueue{Topic: orders}, BatchSize: 32,
		InvisibleDuration: durationpb.New(time.Minute), LongPollingTimeout: durationpb.New(0),
	}
}

func pushPoll(attemptID string) *pb.ReceiveMessageRequest {
	req := simplePoll()
	req.AutoRenew, req.InvisibleDuration, req.AttemptId, req.MessageQueue.Id = true, nil, attemptID, -1
	return req
}

// receive requires a status with that code, then messages, and then a time.
func (r *rig) receive(ctx context.Context, req *pb.ReceiveMessageRequest, want pb.Code) (ms []*pb.Message) {
	r.t.Helper()
	stream, err := stub[pb.ReceiveMessageResponse, pb.ReceiveMessageRequest](r, "ReceiveMessage").CallServerStream(ctx, connect.NewRequest(req))
	require.NoError(r.t, err)
	defer stream.Close()
	require.True(r.t, stream.Receive(), stream.Err())
	r.is(want, stream.Msg().Status)
	for stream.Receive() && stream.Msg().Message != nil {
		ms = append(ms, stream.Msg().Message)
	}
	require.NotNil(r.t, stream.Msg().DeliveryTimestamp)
	require.False(r.t, stream.Receive())
	require.NoError(r.t, stream.Err())
	return ms
}

// receiveOne polls until there is a message.
func (r *rig) receiveOne(req *pb.ReceiveMessageRequest) *pb.SystemProperties {
	r.t.Helper()
	req.LongPollingTimeout = durationpb.New(20 * time.Second)
	ms := r.receive(r.t.Context(), req, pb.Code_OK)
	require.Len(r.t, ms, 1)
	return ms[0].SystemProperties
}

func (r *rig) ack(handles ...string) *pb.AckMessageResponse {
	req := &pb.AckMessageRequest{Group: billing, Topic: orders}
	for _, handle := range handles {
		req.Entries = append(req.Entries, &pb.AckMessageEntry{ReceiptHandle: handle})
	}
	return call[pb.AckMessageResponse](r, "AckMessage", req)
}

func (r *rig) change(handle string, d time.Duration) *pb.ChangeInvisibleDurationResponse {
	req := &pb.ChangeInvisibleDurationRequest{Group: billing, Topic: orders, ReceiptHandle: handle, InvisibleDuration: durationpb.New(d)}
	return call[pb.ChangeInvisibleDurationResponse](r, "ChangeInvisibleDuration", req)
}

type session = connect.BidiStreamForClient[pb.TelemetryCommand, pb.TelemetryCommand]

// telemetry opens a session, and returns the reply to its settings.
func (r *rig) telemetry(settings *pb.Settings) (*session, *pb.TelemetryCommand) {
	r.t.Helper()
	stream := stub[pb.TelemetryCommand, pb.TelemetryCommand](r, "Telemetry").CallBidiStream(r.t.Context())
	r.t.Cleanup(func() { _, _ = stream.CloseRequest(), stream.CloseResponse() })
	_ = stream.Send(&pb.TelemetryCommand{Settings: settings}) // a refusal may end the stream first
	reply, err := stream.Receive()
	require.NoError(r.t, err)
	return stream, reply
}

func producerSettings(topics ...*pb.Resource) *pb.Settings {
	return &pb.Settings{ClientType: pb.ClientType_PRODUCER, Publishing: &pb.Publishing{Topics: topics}}
}

func pushSettings() *pb.Settings {
	sub := &pb.Subscription{Group: billing, Subscriptions: []*pb.SubscriptionEntry{{Topic: orders}}}
	return &pb.Settings{ClientType: pb.ClientType_PUSH_CONSUMER, Subscription: sub}
}

func (r *rig) consumers() []string {
	stats, err := r.Stats(r.t.Context())
	require.NoError(r.t, err)
	return stats.Subscriptions[0].Consumers
}

func (r *rig) declare(topic mq.TopicConfig, group mq.ConsumerGroupConfig) {
	_, err := r.DeclareTopic(r.t.Context(), orders.Name, &topic)
	require.NoError(r.t, err)
	_, err = r.DeclareConsumerGroup(r.t.Context(), billing.Name, &group)
	require.NoError(r.t, err)
}
