package grpc

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

// The user properties that RocketMQ adds to a message of a message group, and to one of a transaction.
const groupProperty, transactionProperty = "__SHARDINGKEY", "__transactionId__"

// outgoing converts a client's message, which it changes. Room is how long its body may be once it is inflated.
func (s *Server) outgoing(ctx context.Context, m *pb.Message, room int) (out backend.Outgoing, err error) {
	p := m.GetSystemProperties()
	switch {
	case p.GetMessageId() == "":
		return out, refuse(pb.Code_ILLEGAL_MESSAGE_ID, "the message has no ID")
	case p.MessageType > pb.MessageType_TRANSACTION && p.MessageType != pb.MessageType_PRIORITY:
		return out, refuse(pb.Code_NOT_IMPLEMENTED, "PocketMQ has no lite messages")
	case strings.Contains(p.Tag, "|"): // Only the remoting protocol allows it.
		return out, refuse(pb.Code_ILLEGAL_MESSAGE_TAG, "tag %.64q contains '|', which separates tags in a filter", p.Tag)
	case p.BodyEncoding == pb.Encoding_GZIP:
		m.Body, err = inflate(ctx, m.Body, min(room, maxBodyBytes))
		if err != nil {
			return out, err
		}
	}
	// A consumer may be passing on all the properties that it was given.
	delete(m.UserProperties, groupProperty)
	delete(m.UserProperties, transactionProperty)
	if p.MessageType == pb.MessageType_TRANSACTION {
		markTransactional(m)
	}
	born := time.Now()
	if p.BornTimestamp.IsValid() {
		born = p.BornTimestamp.AsTime()
	}
	head := record.Header{
		Group: p.MessageGroup, Tag: p.Tag, Keys: p.Keys, Properties: m.UserProperties, Priority: int64(p.GetPriority()),
	}.Encode()
	head = head.WithClient(record.Client{ID: p.MessageId, BornAt: born.UnixMilli(), Host: p.BornHost})
	out = backend.Outgoing{Topic: m.GetTopic().GetName(), Head: head, Body: m.Body, Queue: backend.AnyQueue}
	if p.DeliveryTimestamp != nil {
		out.DeliverAt, err = s.host.DeliveryTime(p.DeliveryTimestamp.AsTime(), born)
	}
	return out, withCode(err, errs.ErrInvalid, pb.Code_ILLEGAL_DELIVERY_TIME)
}

// markTransactional adds the transaction's ID, unless the client's own properties leave no room for it.
func markTransactional(m *pb.Message) {
	p, marked := m.SystemProperties, map[string]string{transactionProperty: m.SystemProperties.MessageId}
	maps.Copy(marked, m.UserProperties)
	if checkPart(m.GetTopic().GetName(), record.Header{Tag: p.Tag, Keys: p.Keys, Properties: marked}.Encode()) == nil {
		m.UserProperties = marked
	}
}

// inflate charges the call for what it allocates.
func inflate(ctx context.Context, body []byte, limit int) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		body, err = io.ReadAll(quota.From(ctx).Meter(ctx, io.LimitReader(r, int64(limit)+1), rocketmq.BodyWeight, 0))
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, refuse(pb.Code_MESSAGE_CORRUPTED, "the body is marked as gzip, and is not: %w", err)
	case len(body) > limit:
		return nil, refuse(pb.Code_MESSAGE_BODY_TOO_LARGE, "the body inflates to more than %d bytes", limit)
	}
	return body, nil
}

// messageOf converts a stored message, whoever has sent it.
func messageOf(r *backend.Record) *pb.Message {
	payload, from, stored := r.Payload, r.Payload.Client(), timestamppb.New(time.Unix(0, r.StoredAt))
	p := &pb.SystemProperties{
		MessageId: rocketmq.MessageID(r), MessageType: pb.MessageType_NORMAL,
		Tag: string(payload.Field(record.Tag)), MessageGroup: string(payload.Field(record.Group)),
		BornTimestamp: stored, BornHost: cmp.Or(from.Host, rocketmq.BrokerName), StoreTimestamp: stored,
		QueueId: int32(r.Queue), QueueOffset: new(r.Offset), BodyEncoding: pb.Encoding_IDENTITY,
		// MD5 is the one digest that all clients spell alike.
		BodyDigest: &pb.Digest{Type: pb.DigestType_MD5, Checksum: fmt.Sprintf("%X", md5.Sum(payload.Body()))},
	}
	m := &pb.Message{Topic: &pb.Resource{Name: r.Topic}, SystemProperties: p, UserProperties: map[string]string{}, Body: payload.Body()}
	for key := range payload.EachKey() {
		p.Keys = append(p.Keys, string(key))
	}
	for name, value := range payload.EachProperty() {
		m.UserProperties[string(name)] = string(value)
	}
	if born := timestamppb.New(time.UnixMilli(from.BornAt)); from.BornAt != 0 && born.IsValid() {
		p.BornTimestamp = born
	}
	if r.IsDeadLetter() {
		p.DeadLetterQueue = &pb.DeadLetterQueue{Topic: payload.DeadLetter().Topic, MessageId: p.MessageId}
	}
	if priority := payload.Number(record.Priority); priority > 0 {
		p.MessageType, p.Priority = pb.MessageType_PRIORITY, new(int32(priority))
	}
	if payload.Has(record.DeliverAt) {
		p.MessageType, p.DeliveryTimestamp = pb.MessageType_DELAY, timestamppb.New(time.Unix(0, payload.Number(record.DeliverAt)))
	}
	if p.MessageGroup != "" {
		p.MessageType = pb.MessageType_FIFO
		m.UserProperties[groupProperty] = p.MessageGroup
	}
	if m.UserProperties[transactionProperty] != "" {
		p.MessageType = pb.MessageType_TRANSACTION
	}
	return m
}
