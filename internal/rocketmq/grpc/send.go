package grpc

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

func (s *Server) sendMessage(ctx context.Context, c *client, req *pb.SendMessageRequest) *pb.SendMessageResponse {
	results, err := s.send(ctx, req.Messages)
	res := &pb.SendMessageResponse{Status: status(err)}
	for i, sent := range results {
		topic, p := req.Messages[i].GetTopic().GetName(), req.Messages[i].SystemProperties
		entry := &pb.SendResultEntry{Status: res.Status, MessageId: p.MessageId, TransactionId: p.MessageId, Offset: sent.Offset}
		if p.DeliveryTimestamp != nil {
			entry.RecallHandle = base64.RawURLEncoding.EncodeToString([]byte(topic + " " + p.MessageId))
		}
		res.Entries = append(res.Entries, entry)
		c.sendsTo(topic)
	}
	return res
}

func isHalf(m *pb.Message) bool {
	return m.GetSystemProperties().GetMessageType() == pb.MessageType_TRANSACTION
}

// send stores all of the messages or none.
func (s *Server) send(ctx context.Context, messages []*pb.Message) (results []backend.Sent, err error) {
	switch {
	case len(messages) == 0:
		return nil, refuse(pb.Code_BAD_REQUEST, "the request has no messages")
	case len(messages) > 1 && slices.ContainsFunc(messages, isHalf):
		return nil, refuse(pb.Code_BAD_REQUEST, "a transactional message has to be sent alone")
	}
	batch, room := make([]backend.Outgoing, len(messages)), maxSendBytes
	for i, m := range messages {
		batch[i], err = s.outgoing(ctx, m, room)
		if err != nil {
			return nil, err
		}
		room = max(room-len(m.Body), 0)
	}
	results = make([]backend.Sent, len(batch))
	if first := messages[0]; isHalf(first) {
		firstCheck := first.SystemProperties.OrphanedTransactionRecoveryDuration.AsDuration()
		results[0].Offset = backend.Unplaced
		_, err = s.host.Prepare(ctx, rocketmq.TxSpec(txGroup(batch[0].Topic), firstCheck), batch)
	} else {
		err = s.host.Send(ctx, batch, results)
	}
	if err != nil {
		return nil, s.explainSend(ctx, messages, err)
	}
	return results, nil
}

func (s *Server) recallMessage(ctx context.Context, _ *client, req *pb.RecallMessageRequest) *pb.RecallMessageResponse {
	text, err := base64.RawURLEncoding.DecodeString(req.RecallHandle)
	topic, id, ok := strings.Cut(strings.ToValidUTF8(string(text), ""), " ")
	if err != nil || !ok || topic != req.GetTopic().GetName() {
		err = refuse(pb.Code_BAD_REQUEST, "%.64q is not a recall handle of topic %.127q", req.RecallHandle, req.GetTopic().GetName())
		return &pb.RecallMessageResponse{Status: status(err)}
	}
	err = s.host.Recall(s.host.Patient(ctx), topic, record.IDFor(id))
	return &pb.RecallMessageResponse{Status: status(withCode(err, errs.ErrNotFound, pb.Code_MESSAGE_NOT_FOUND)), MessageId: id}
}
