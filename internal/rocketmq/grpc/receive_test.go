package grpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

func TestEmptyPollIsAnErrorOnlyForASimpleConsumer(t *testing.T) {
	r := newRig(t, nil)
	require.Empty(t, r.receive(t.Context(), simplePoll(), pb.Code_MESSAGE_NOT_FOUND))
	require.Empty(t, r.receive(t.Context(), pushPoll(""), pb.Code_OK))
}

func TestPollWithoutATimeEndsByTheSettingsOrBeforeItsDeadline(t *testing.T) {
	t.Parallel()
	r, req := newRig(t, nil), simplePoll()
	req.LongPollingTimeout = nil
	ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	r.receive(ctx, req, pb.Code_MESSAGE_NOT_FOUND)

	r.telemetry(&pb.Settings{ClientType: pb.ClientType_SIMPLE_CONSUMER, Subscription: &pb.Subscription{Group: billing, LongPollingTimeout: durationpb.New(0)}})
	ctx, cancel = context.WithCancel(t.Context()) // a deadline would travel
	defer cancel()
	defer time.AfterFunc(20*time.Second, cancel).Stop()
	r.receive(ctx, req, pb.Code_MESSAGE_NOT_FOUND)
}

func TestEachFaultOfAPollHasItsCode(t *testing.T) {
	r := newRig(t, nil)
	type poll = pb.ReceiveMessageRequest
	for want, spoil := range map[pb.Code]func(*poll){
		pb.Code_BAD_REQUEST:               func(p *poll) { p.BatchSize = 0 },
		pb.Code_ILLEGAL_TOPIC:             func(p *poll) { p.MessageQueue = nil },
		pb.Code_ILLEGAL_CONSUMER_GROUP:    func(p *poll) { p.Group = &pb.Resource{Name: "a b"} },
		pb.Code_ILLEGAL_FILTER_EXPRESSION: func(p *poll) { p.FilterExpression = &pb.FilterExpression{Expression: "||"} },
		pb.Code_ILLEGAL_INVISIBLE_TIME:    func(p *poll) { p.InvisibleDuration = nil },
		pb.Code_ILLEGAL_POLLING_TIME:      func(p *poll) { p.LongPollingTimeout = durationpb.New(-1) },
	} {
		req := simplePoll()
		spoil(req)
		r.receive(t.Context(), req, want)
	}
	r = newRig(t, &gateway.Options{Strict: true})
	r.receive(t.Context(), simplePoll(), pb.Code_TOPIC_NOT_FOUND)
}

func TestFilterChangesWithTheRequestUnlessAnotherClientHasAnUnrelatedOne(t *testing.T) {
	r, paid := newRig(t, nil), simplePoll()
	paid.FilterExpression = &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "paid"}
	r.receive(t.Context(), paid, pb.Code_MESSAGE_NOT_FOUND)
	unrelated := simplePoll()
	unrelated.FilterExpression = &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "shipped"}
	r.as("two").receive(t.Context(), unrelated, pb.Code_BAD_REQUEST)
	r.receive(t.Context(), simplePoll(), pb.Code_MESSAGE_NOT_FOUND)
	r.send(message("untagged"))
	require.Equal(t, "untagged", r.receiveOne(simplePoll()).MessageId)
}

func TestConsumerStartsAnewAfterItsGroupIsDeleted(t *testing.T) {
	r := newRig(t, nil)
	r.send(message("id"))
	r.receiveOne(simplePoll())
	require.NoError(t, r.DeleteConsumerGroup(t.Context(), billing.Name))
	r.receive(t.Context(), simplePoll(), pb.Code_NOT_FOUND)
	require.EqualValues(t, 1, r.receiveOne(simplePoll()).DeliveryAttempt)
}

func TestSimpleLeaseCanBeSettledByAnyClientOfTheGroup(t *testing.T) {
	r := newRig(t, nil)
	r.send(message("id"))
	handle := r.receiveOne(simplePoll()).ReceiptHandle
	refused := r.change(handle, -time.Second)
	r.is(pb.Code_ILLEGAL_INVISIBLE_TIME, refused.Status)
	require.Equal(t, handle, refused.ReceiptHandle)

	res := r.as("two").ack(handle, "")
	r.is(pb.Code_MULTIPLE_RESULTS, res.Status)
	r.is(pb.Code_OK, res.Entries[0].Status)
	r.is(pb.Code_INVALID_RECEIPT_HANDLE, res.Entries[1].Status)
	r.RequireConsumed(billing.Name, orders.Name)
	r.is(pb.Code_INVALID_RECEIPT_HANDLE, r.change(handle, time.Second).Status)
}

func TestStalePushHandleFailsOnlyAnAck(t *testing.T) {
	r := newRig(t, nil)
	r.send(message("id"))
	handle := r.receiveOne(pushPoll("")).ReceiptHandle
	forward := &pb.ForwardMessageToDeadLetterQueueRequest{Group: billing, Topic: orders, ReceiptHandle: handle}
	for range 2 {
		r.is(pb.Code_OK, call[pb.Reply](r, "ForwardMessageToDeadLetterQueue", forward).Status)
	}
	r.is(pb.Code_OK, r.change(handle, time.Second).Status)
	r.is(pb.Code_INVALID_RECEIPT_HANDLE, r.ack(handle).Status)
	require.Len(t, r.DeadLetters(billing.Name), 1)

	poll := simplePoll()
	poll.MessageQueue.Topic = &pb.Resource{Name: mq.DeadLetterTopic(billing.Name)}
	require.Equal(t, orders.Name, r.receiveOne(poll).DeadLetterQueue.Topic)
}

func TestLostAnswerIsRepeatedOnceAndThenCountsAsAFailure(t *testing.T) {
	r, m := newRig(t, nil), message("id")
	r.declare(mq.TopicConfig{}, mq.ConsumerGroupConfig{Order: mq.OrderByGroup, MaxAttempts: 1})
	m.SystemProperties.MessageGroup = "g"
	r.send(m)
	for range 2 {
		require.EqualValues(t, 1, r.receiveOne(pushPoll("same")).DeliveryAttempt)
	}
	require.Empty(t, r.receive(t.Context(), pushPoll("same"), pb.Code_OK))
	require.Len(t, r.DeadLetters(billing.Name), 1)
}

func TestTerminationGivesBackWhatAPushConsumerHolds(t *testing.T) {
	r := newRig(t, nil)
	r.send(message("id"))
	r.receiveOne(pushPoll(""))
	r.is(pb.Code_OK, call[pb.Reply](r, "NotifyClientTermination", &pb.Ignored{}).Status)
	r.receive(t.Context(), pushPoll(""), pb.Code_BAD_REQUEST)
	require.EqualValues(t, 1, r.as("two").receiveOne(pushPoll("")).DeliveryAttempt)
	require.Equal(t, []string{"two"}, r.consumers())
}

func TestClientWhoseSessionBreaksLosesItsLeasesAndGoesOnWithoutOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.send(message("id"))
	stream, _ := r.telemetry(pushSettings())
	first := r.receiveOne(pushPoll(""))
	require.NoError(t, stream.CloseRequest())
	require.Eventually(t, func() bool { return len(r.consumers()) == 0 }, 20*time.Second, 10*time.Millisecond)
	r.is(pb.Code_INVALID_RECEIPT_HANDLE, r.ack(first.ReceiptHandle).Status)
	r.is(pb.Code_OK, r.ack(r.receiveOne(pushPoll("")).ReceiptHandle).Status)
}

// After one break, the Go client has no session for up to 5 minutes. It repeats a poll's ID only after a timeout.
func TestAnswerLostWithAConnectionThatHasNoSessionComesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.send(message("id"))
	r.receiveOne(pushPoll("lost"))
	require.Eventually(t, func() bool {
		r.transport.CloseIdleConnections()
		return len(r.consumers()) == 0
	}, 20*time.Second, 10*time.Millisecond)
	require.Equal(t, "id", r.receiveOne(pushPoll("next")).MessageId)
}

func TestPushLeaseFailsAfterThreeHoursUnlessOthersWaitForIt(t *testing.T) {
	r := newRig(t, nil)
	r.declare(mq.TopicConfig{}, mq.ConsumerGroupConfig{MaxAttempts: 1})
	_, err := r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{{Topic: orders.Name, Tag: "free"}, {Topic: orders.Name, Group: "account"}})
	require.NoError(t, err)
	r.receiveOne(pushPoll(""))
	r.receiveOne(pushPoll(""))
	inFlight := func() int64 {
		backlog, err := r.Backlog(t.Context(), billing.Name, orders.Name)
		require.NoError(t, err)
		return backlog.InFlight
	}
	r.Elapse(3 * time.Hour)
	require.EqualValues(t, 2, inFlight())
	r.Elapse(10 * time.Minute)
	require.EqualValues(t, 1, inFlight())
	dead := r.Sent(mq.DeadLetterTopic(billing.Name))
	require.Equal(t, "free", dead[0].Tag)
	require.Contains(t, dead[0].Dead.Reason, "timed out")
}

func TestPushLeaseCanBeSettledThroughAnotherGateway(t *testing.T) {
	r := newRig(t, nil)
	other := connectTo(t, gatewaytest.Start(t, r.Broker.Broker, nil))
	r.send(message("acked"))
	r.is(pb.Code_OK, other.ack(r.receiveOne(pushPoll("")).ReceiptHandle).Status)
	r.RequireConsumed(billing.Name, orders.Name)

	r.send(message("failed"))
	r.is(pb.Code_OK, other.change(r.receiveOne(pushPoll("")).ReceiptHandle, time.Second).Status)
	r.Advance(10 * time.Second)
	again := r.receiveOne(pushPoll(""))
	require.EqualValues(t, 2, again.DeliveryAttempt)
	forward := &pb.ForwardMessageToDeadLetterQueueRequest{Group: billing, Topic: orders, ReceiptHandle: again.ReceiptHandle}
	r.is(pb.Code_OK, call[pb.Reply](other, "ForwardMessageToDeadLetterQueue", forward).Status)
	require.Len(t, r.DeadLetters(billing.Name), 1)
	require.Equal(t, []string{"one"}, r.consumers(), "the other gateway keeps no consumer")
}
