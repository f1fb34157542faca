package grpc_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

func gzipped(t *testing.T, m *pb.Message, body []byte) *pb.Message {
	var buffer bytes.Buffer
	w := gzip.NewWriter(&buffer)
	_, err := w.Write(body)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	m.Body, m.SystemProperties.BodyEncoding = buffer.Bytes(), pb.Encoding_GZIP
	return m
}

func TestBatchGetsAnEntryForEachMessageAndKeepsItsFields(t *testing.T) {
	r := newRig(t, nil)
	r.declare(mq.TopicConfig{Queues: 1}, mq.ConsumerGroupConfig{})
	first := gzipped(t, message("id-0"), []byte("abc"))
	first.SystemProperties.BornHost, first.SystemProperties.BornTimestamp = "shop", timestamppb.New(time.UnixMilli(1234))
	res := r.send(first, message("id-1"))
	r.is(pb.Code_OK, res.Status)
	r.is(pb.Code_OK, res.Entries[1].Status)
	require.Equal(t, []string{"id-1", "id-1", ""}, []string{res.Entries[1].MessageId, res.Entries[1].TransactionId, res.Entries[1].RecallHandle})
	require.EqualValues(t, 1, res.Entries[1].Offset)

	got := r.receive(t.Context(), simplePoll(), pb.Code_OK)[0]
	p := got.SystemProperties
	require.Equal(t, []string{"id-0", "shop", "abc"}, []string{p.MessageId, p.BornHost, string(got.Body)})
	require.Equal(t, "900150983CD24FB0D6963F7D28E17F72", p.BodyDigest.Checksum)
	require.Equal(t, pb.Encoding_IDENTITY, p.BodyEncoding)
	require.EqualValues(t, 1234, p.BornTimestamp.AsTime().UnixMilli())
	require.Equal(t, new(int64(0)), p.QueueOffset)
}

func TestPunctuatedNamesAndAnyPropertyValuePassThrough(t *testing.T) {
	r, m, poll := newRig(t, nil), message("id"), simplePoll()
	m.Topic, m.UserProperties = &pb.Resource{Name: "../shop:events.Placed"}, map[string]string{"note": "a\n\t\x00\x01\x02b"}
	poll.Group, poll.MessageQueue = &pb.Resource{Name: "shop/billing.v2"}, &pb.MessageQueue{Topic: m.Topic}
	r.is(pb.Code_OK, r.send(m).Status)
	require.Equal(t, m.UserProperties, r.receive(t.Context(), poll, pb.Code_OK)[0].UserProperties)
}

func TestEachFaultOfAMessageHasItsCode(t *testing.T) {
	r := newRig(t, &gateway.Options{Strict: true})
	r.declare(mq.TopicConfig{Type: mq.Normal}, mq.ConsumerGroupConfig{})
	type props = pb.SystemProperties
	in := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(d)) }
	for _, c := range []struct {
		want  pb.Code
		spoil func(*pb.Message, *props)
	}{
		{pb.Code_OK, func(m *pb.Message, _ *props) { m.UserProperties = map[string]string{"__SHARDINGKEY": "passed on"} }},
		{pb.Code_ILLEGAL_MESSAGE_ID, func(m *pb.Message, _ *props) { m.SystemProperties = nil }},
		{pb.Code_ILLEGAL_MESSAGE_ID, func(_ *pb.Message, p *props) { p.MessageId = "a\n" }},
		{pb.Code_TOPIC_NOT_FOUND, func(m *pb.Message, _ *props) { m.Topic.Name = "undeclared" }},
		{pb.Code_ILLEGAL_MESSAGE_TAG, func(_ *pb.Message, p *props) { p.Tag = "a|b" }},
		{pb.Code_ILLEGAL_MESSAGE_KEY, func(_ *pb.Message, p *props) { p.Keys = []string{" "} }},
		{pb.Code_ILLEGAL_MESSAGE_GROUP, func(_ *pb.Message, p *props) { p.MessageGroup = "\t" }},
		{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, func(m *pb.Message, _ *props) { m.UserProperties = map[string]string{"TAGS": "a"} }},
		{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, func(m *pb.Message, _ *props) { m.UserProperties = map[string]string{"note": "a\nb"} }},
		{pb.Code_ILLEGAL_TOPIC, func(m *pb.Message, _ *props) { m.Topic.Name = "a.b" }},
		{pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, func(_ *pb.Message, p *props) { p.Tag = strings.Repeat("a", 17<<10) }},
		{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, p *props) { p.MessageGroup = "g" }},
		{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, p *props) { p.DeliveryTimestamp = in(time.Hour) }},
		{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, p *props) { p.MessageType = pb.MessageType_TRANSACTION }},
		{pb.Code_ILLEGAL_DELIVERY_TIME, func(_ *pb.Message, p *props) { p.DeliveryTimestamp = &timestamppb.Timestamp{Seconds: 1 << 50} }},
		{pb.Code_NOT_IMPLEMENTED, func(_ *pb.Message, p *props) { p.MessageType = 5 }},
		{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, p *props) { p.Priority = new(int32(1)) }},
		{pb.Code_BAD_REQUEST, func(_ *pb.Message, p *props) { p.Priority = new(int32(-1)) }},
		{pb.Code_MESSAGE_BODY_EMPTY, func(m *pb.Message, _ *props) { m.Body = nil }},
		{pb.Code_MESSAGE_BODY_TOO_LARGE, func(m *pb.Message, _ *props) { m.Body = make([]byte, 4<<20+1) }},
		{pb.Code_MESSAGE_BODY_TOO_LARGE, func(m *pb.Message, _ *props) { gzipped(t, m, make([]byte, 5<<20)) }},
		{pb.Code_MESSAGE_CORRUPTED, func(_ *pb.Message, p *props) { p.BodyEncoding = pb.Encoding_GZIP }},
	} {
		m := message("id")
		c.spoil(m, m.SystemProperties)
		r.is(c.want, r.send(m).Status)
	}
	require.Len(t, r.Sent(orders.Name), 1)
	r.is(pb.Code_BAD_REQUEST, r.send().Status)

	_, err := r.DeclareTopic(t.Context(), orders.Name, &mq.TopicConfig{Type: mq.FIFO, Perm: mq.ReadOnly})
	require.NoError(t, err)
	m := message("id")
	m.SystemProperties.MessageGroup = strings.Repeat("g", 64)
	r.is(pb.Code_ILLEGAL_MESSAGE_GROUP, r.send(m).Status)
	m.SystemProperties.MessageGroup = "g"
	r.is(pb.Code_FORBIDDEN, r.send(m).Status)
}

func TestBodiesOfABatchShareOneLimitAsTheyInflate(t *testing.T) {
	r, m := newRig(t, nil), gzipped(t, message("id"), make([]byte, 4<<20))
	r.is(pb.Code_MESSAGE_BODY_TOO_LARGE, r.send(m, m, m, m, m).Status)
}

func TestRecallHandleIsForItsTopic(t *testing.T) {
	r, m := newRig(t, nil), message("id")
	m.SystemProperties.DeliveryTimestamp = timestamppb.New(time.Now().Add(time.Hour))
	handle := r.send(m).Entries[0].RecallHandle
	recall := func(topic *pb.Resource, handle string) *pb.Status {
		return call[pb.Reply](r, "RecallMessage", &pb.RecallMessageRequest{Topic: topic, RecallHandle: handle}).Status
	}
	r.is(pb.Code_BAD_REQUEST, recall(billing, handle))
	r.is(pb.Code_BAD_REQUEST, recall(orders, "?"))
	require.Len(t, r.Delayed(orders.Name), 1)
	r.is(pb.Code_OK, recall(orders, handle))
	require.Empty(t, r.Delayed(orders.Name))
}

func TestATransactionalMessageMayHaveAllProperties(t *testing.T) {
	r := newRig(t, nil)
	for n, want := range map[int]pb.Code{127: pb.Code_OK, 128: pb.Code_OK, 129: pb.Code_MESSAGE_PROPERTIES_TOO_LARGE} {
		id := strconv.Itoa(n)
		m := message(id)
		m.SystemProperties.MessageType, m.UserProperties = pb.MessageType_TRANSACTION, map[string]string{}
		for i := range n {
			m.UserProperties[strconv.Itoa(i)] = "x"
		}
		r.is(want, r.send(m).Status)
		if want != pb.Code_OK {
			continue
		}
		r.is(pb.Code_OK, call[pb.Reply](r, "EndTransaction", &pb.EndTransactionRequest{TransactionId: id, Resolution: pb.TransactionResolution_COMMIT}).Status)
		got := r.receive(t.Context(), simplePoll(), pb.Code_OK)[0].UserProperties
		require.Subset(t, got, m.UserProperties)
		require.Len(t, got, 128)
	}
}

func TestCheckGoesToAProducerThatSentBeforeItsSettings(t *testing.T) {
	r, m := newRig(t, nil), message("id")
	m.SystemProperties.MessageType, m.SystemProperties.OrphanedTransactionRecoveryDuration = pb.MessageType_TRANSACTION, durationpb.New(time.Second)
	r.is(pb.Code_BAD_REQUEST, r.send(m, m).Status)
	r.is(pb.Code_OK, r.send(m).Status)
	end := func(id string, resolution pb.TransactionResolution) *pb.Status {
		return call[pb.Reply](r, "EndTransaction", &pb.EndTransactionRequest{TransactionId: id, Resolution: resolution}).Status
	}
	r.Advance(time.Second)
	stream, command := r.telemetry(producerSettings())
	for command.RecoverOrphanedTransactionCommand == nil {
		var err error
		command, err = stream.Receive()
		require.NoError(t, err)
	}
	check := command.RecoverOrphanedTransactionCommand
	require.Equal(t, "id", check.TransactionId)
	require.NotEmpty(t, check.Message.SystemProperties.BodyDigest.Checksum)

	r.is(pb.Code_OK, end("id", pb.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED))
	require.Len(t, r.Half(orders.Name), 1)
	r.is(pb.Code_INVALID_TRANSACTION_ID, end("other", pb.TransactionResolution_COMMIT))
	r.is(pb.Code_OK, end("id", pb.TransactionResolution_COMMIT))
	require.Equal(t, pb.MessageType_TRANSACTION, r.receiveOne(simplePoll()).MessageType)
}

func TestABatchsPrioritiesAreStoredAndComeBack(t *testing.T) {
	for _, kind := range []mq.TopicType{mq.Mixed, mq.Priority} {
		r := newRig(t, &gateway.Options{Strict: kind == mq.Priority})
		r.declare(mq.TopicConfig{Type: kind}, mq.ConsumerGroupConfig{})
		var batch []*pb.Message
		for _, priority := range []int32{0, 3, 9} {
			m := message(strconv.Itoa(int(priority)))
			m.SystemProperties.MessageType, m.SystemProperties.Priority = pb.MessageType_PRIORITY, &priority
			batch = append(batch, m)
		}
		r.is(pb.Code_OK, r.send(batch...).Status)
		r.RequireSent(mq.Message{Topic: orders.Name, Priority: 9})

		got := map[string]string{}
		for _, m := range r.receive(t.Context(), simplePoll(), pb.Code_OK) {
			p := m.SystemProperties
			got[p.MessageId] = fmt.Sprint(p.MessageType, " ", p.GetPriority())
		}
		require.Equal(t, map[string]string{"0": "NORMAL 0", "3": "PRIORITY 3", "9": "PRIORITY 9"}, got)

		batch[1].SystemProperties.Priority = new(int32(12))
		refusal := r.send(batch...).Status
		r.is(pb.Code_BAD_REQUEST, refusal)
		require.Contains(t, refusal.Message, "message 1: invalid argument: priority 12")
		require.Len(t, r.Sent(orders.Name), 3)

		route := call[pb.QueryRouteResponse](r, "QueryRoute", &pb.QueryRouteRequest{Topic: orders})
		require.Contains(t, route.MessageQueues[0].AcceptMessageTypes, pb.MessageType_PRIORITY)
	}
}
