package grpc

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/internal/rocketmq/strict"
	"github.com/pocketmq/mq/mqtype"
)

// codedError is an error for which the protocol has a code of its own.
type codedError struct {
	code pb.Code
	error
}

func (r codedError) Unwrap() error { return r.error }

func refuse(code pb.Code, format string, args ...any) error {
	return codedError{code, fmt.Errorf(format, args...)}
}

// withCode gives err a code if it is of the given kind, and has none yet.
func withCode(err, kind error, code pb.Code) error {
	if _, has := errors.AsType[codedError](err); has || !errors.Is(err, kind) {
		return err
	}
	return codedError{code, err}
}

func status(err error) *pb.Status {
	if err == nil {
		return &pb.Status{Code: pb.Code_OK, Message: "OK"}
	}
	return &pb.Status{Code: codeOf(err), Message: strings.ToValidUTF8(err.Error(), "?")}
}

func codeOf(err error) pb.Code {
	switch r, has := errors.AsType[codedError](err); {
	case has:
		return r.code
	case errors.Is(err, errs.ErrStaleReceipt):
		return pb.Code_INVALID_RECEIPT_HANDLE
	case errors.Is(err, errs.ErrInvalid), errors.Is(err, errs.ErrConflict):
		return pb.Code_BAD_REQUEST
	case errors.Is(err, errs.ErrNotFound):
		return pb.Code_NOT_FOUND
	case errors.Is(err, errs.ErrTooLarge):
		return pb.Code_PAYLOAD_TOO_LARGE
	case errors.Is(err, errs.ErrFull):
		return pb.Code_TOO_MANY_REQUESTS
	case errors.Is(err, errs.ErrDenied):
		return pb.Code_FORBIDDEN
	}
	return pb.Code_INTERNAL_SERVER_ERROR
}

// The broker has one kind of error for all that is invalid. These functions find out which part of a refused request
// that was, so that the rules stay the broker's alone, and a good request pays nothing for them.

// checkPart returns why the broker would refuse a message with only this topic and head.
func checkPart(topic string, head record.Payload) error {
	return rules.CheckMessage(&backend.Outgoing{Topic: topic, Head: head}, 0)
}

var noHead = record.Header{}.Encode()

// explainSend adds the code to the broker's refusal of one of these messages.
func (s *Server) explainSend(ctx context.Context, messages []*pb.Message, err error) error {
	if !errors.Is(err, errs.ErrInvalid) && !errors.Is(err, errs.ErrTooLarge) {
		return withCode(err, errs.ErrNotFound, pb.Code_TOPIC_NOT_FOUND)
	}
	for _, m := range messages {
		if code := s.codeOfFault(ctx, m); code != pb.Code_OK {
			return codedError{code, err}
		}
	}
	// What is left is a limit of this broker, or of the strict profile.
	switch m, large := messages[0], errors.Is(err, errs.ErrTooLarge); {
	case errors.Is(err, strict.ErrPropertySize):
		return codedError{pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, err}
	case large && len(m.GetSystemProperties().GetMessageGroup()) > strict.MaxMessageGroup && len(m.Body) <= maxBodyBytes:
		return codedError{pb.Code_ILLEGAL_MESSAGE_GROUP, err}
	case large:
		return codedError{pb.Code_MESSAGE_BODY_TOO_LARGE, err}
	case len(m.Body) == 0:
		return codedError{pb.Code_MESSAGE_BODY_EMPTY, err}
	case errors.Is(err, strict.ErrType):
		return codedError{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, err}
	case errors.Is(err, strict.ErrProperty):
		return codedError{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, err}
	case errors.Is(err, strict.ErrName):
		return codedError{pb.Code_ILLEGAL_TOPIC, err}
	case m.GetSystemProperties().GetDeliveryTimestamp() != nil:
		return codedError{pb.Code_ILLEGAL_DELIVERY_TIME, err}
	}
	return err
}

func (s *Server) codeOfFault(ctx context.Context, m *pb.Message) pb.Code {
	topic, p := m.GetTopic().GetName(), m.GetSystemProperties()
	metadata := checkPart(topic, record.Header{Tag: p.GetTag(), Keys: p.GetKeys(), Properties: m.UserProperties}.Encode())
	switch {
	case checkPart(topic, noHead) != nil:
		return pb.Code_ILLEGAL_TOPIC
	case checkPart(topic, noHead.WithClient(record.Client{ID: p.GetMessageId()})) != nil:
		return pb.Code_ILLEGAL_MESSAGE_ID
	case checkPart(topic, record.Header{Group: p.GetMessageGroup()}.Encode()) != nil:
		return pb.Code_ILLEGAL_MESSAGE_GROUP
	case p.GetPriority() < 0 || p.GetPriority() > record.MaxPriority:
		return pb.Code_BAD_REQUEST
	case errors.Is(metadata, errs.ErrTooLarge):
		return pb.Code_MESSAGE_PROPERTIES_TOO_LARGE
	case checkPart(topic, record.Header{Tag: p.GetTag()}.Encode()) != nil:
		return pb.Code_ILLEGAL_MESSAGE_TAG
	case checkPart(topic, record.Header{Keys: p.GetKeys()}.Encode()) != nil:
		return pb.Code_ILLEGAL_MESSAGE_KEY
	case metadata != nil:
		return pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY
	}
	if route, err := s.host.Route(ctx, topic); err == nil && !fits(p, route.Type) {
		return pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE
	}
	return pb.Code_OK
}

func fits(p *pb.SystemProperties, t mqtype.TopicType) bool {
	return t == mqtype.Mixed || (p.GetMessageGroup() != "") == (t == mqtype.FIFO) &&
		(p.GetDeliveryTimestamp() != nil) == (t == mqtype.Delay) &&
		(p.GetMessageType() == pb.MessageType_TRANSACTION) == (t == mqtype.Transaction)
}

// explainSubscription adds the code to the broker's refusal of a consumer.
func (s *Server) explainSubscription(ctx context.Context, key consumerKey, err error) error {
	if !errors.Is(err, errs.ErrInvalid) && !errors.Is(err, errs.ErrNotFound) {
		return err
	}
	if checkPart(backend.DeadLetterPrefix+key.group, noHead) != nil { // that topic's name is valid if the group's is
		return codedError{pb.Code_ILLEGAL_CONSUMER_GROUP, err}
	}
	if _, err := s.route(ctx, key.topic); err != nil {
		return err
	}
	err = withCode(err, strict.ErrName, pb.Code_ILLEGAL_CONSUMER_GROUP)
	return withCode(withCode(err, errs.ErrNotFound, pb.Code_CONSUMER_GROUP_NOT_FOUND), errs.ErrInvalid, pb.Code_ILLEGAL_FILTER_EXPRESSION)
}
