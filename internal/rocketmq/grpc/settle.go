package grpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

// A receipt handle is the kind of consumer as a digit, and a receipt. So it needs nothing that the gateway remembers.
func handleOf(kind backend.ConsumerKind, r backend.Receipt) string {
	return string(r.AppendTo([]byte{'0' + byte(kind)}))
}

// parseHandle returns the kind zero if the text is not a handle.
func parseHandle(handle string) (backend.ConsumerKind, backend.Receipt) {
	if r, ok := backend.ParseReceipt(handle[min(len(handle), 1):]); ok {
		if kind := backend.ConsumerKind(handle[0] - '0'); kind == backend.Simple || kind == backend.Push {
			return kind, r
		}
	}
	return 0, backend.Receipt{}
}

var errNoLease = fmt.Errorf("%w: the lease has ended", errs.ErrStaleReceipt)

// settler settles the leases that one request names. They may be older than this gateway, or have come through another.
type settler struct {
	client       *client
	group, topic string
	borrowed     backend.ConsumerID // opened for this request, or zero
}

func (c *client) settlerFor(group, topic *pb.Resource) *settler {
	return &settler{client: c, group: group.GetName(), topic: topic.GetName()}
}

func (s *settler) settle(ctx context.Context, handle string, outcome delivery.Outcome) error {
	kind, receipt := parseHandle(handle)
	if kind == 0 {
		return refuse(pb.Code_INVALID_RECEIPT_HANDLE, "%.64q is not a receipt handle", handle)
	}
	id, err := s.consumer(ctx, kind)
	if err != nil {
		return err
	}
	return s.client.server.host.Settle(ctx, id, []backend.Outcome{{Receipt: receipt, Outcome: outcome}})
}

// consumer returns the client's own, or else one that leaves the group's filter as it is.
func (s *settler) consumer(ctx context.Context, kind backend.ConsumerKind) (backend.ConsumerID, error) {
	if own := s.client.find(consumerKey{s.group, s.topic, kind}); own != nil {
		return own.id, nil
	} else if s.borrowed != 0 {
		return s.borrowed, nil
	}
	host := s.client.server.host
	sub, err := host.Subscription(ctx, s.group, s.topic)
	if errors.Is(err, errs.ErrNotFound) {
		return 0, errNoLease
	} else if err != nil {
		return 0, err
	}
	s.borrowed, err = host.OpenConsumer(ctx, backend.ConsumerSpec{Group: s.group, Name: s.client.id, Kind: backend.Simple, Foreign: true}, sub)
	return s.borrowed, err
}

func (s *settler) close() {
	if s.borrowed != 0 {
		_ = s.client.server.host.CloseConsumer(s.borrowed) // It holds nothing, and each outcome has been confirmed.
	}
}

func (c *client) settle(ctx context.Context, group, topic *pb.Resource, handle string, outcome delivery.Outcome) error {
	s := c.settlerFor(group, topic)
	defer s.close()
	return s.settle(ctx, handle, outcome)
}

func ackMessage(ctx context.Context, c *client, req *pb.AckMessageRequest) *pb.AckMessageResponse {
	if n := len(req.Entries); n == 0 || n > maxBatch {
		return &pb.AckMessageResponse{Status: status(refuse(pb.Code_BAD_REQUEST, "the request has %d entries; it needs 1 to %d", n, maxBatch))}
	}
	res, s := &pb.AckMessageResponse{}, c.settlerFor(req.Group, req.Topic)
	defer s.close()
	for _, entry := range req.Entries {
		err := s.settle(ctx, entry.ReceiptHandle, delivery.Outcome{Verdict: delivery.Ack})
		result := status(withCode(err, errs.ErrInvalid, pb.Code_INVALID_RECEIPT_HANDLE))
		res.Entries = append(res.Entries, &pb.AckMessageResultEntry{MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle, Status: result})
		if res.Status == nil {
			res.Status = result
		} else if res.Status.Code != result.Code {
			res.Status = &pb.Status{Code: pb.Code_MULTIPLE_RESULTS, Message: "the entries have different results"}
		}
	}
	return res
}

// changeInvisibleDuration is how a push consumer reports a failure. The delay that it asks for is ignored, so that the
// group's backoff runs on the broker's clock.
func changeInvisibleDuration(ctx context.Context, c *client, req *pb.ChangeInvisibleDurationRequest) *pb.ChangeInvisibleDurationResponse {
	var err error
	if kind, _ := parseHandle(req.ReceiptHandle); kind == backend.Push {
		failed := delivery.Outcome{Verdict: delivery.Retry, Reason: "the client's listener failed"}
		err = unlessStale(c.settle(ctx, req.Group, req.Topic, req.ReceiptHandle, failed))
	} else {
		extend := delivery.Outcome{Verdict: delivery.Extend, Delay: req.InvisibleDuration.AsDuration()}
		err = withCode(c.settle(ctx, req.Group, req.Topic, req.ReceiptHandle, extend), errs.ErrInvalid, pb.Code_ILLEGAL_INVISIBLE_TIME)
	}
	// Go's simple consumer adopts the handle even after an error.
	return &pb.ChangeInvisibleDurationResponse{Status: status(err), ReceiptHandle: req.ReceiptHandle}
}

func forwardToDeadLetters(ctx context.Context, c *client, req *pb.ForwardMessageToDeadLetterQueueRequest) *pb.Reply {
	dead := delivery.Outcome{Verdict: delivery.Dead, Reason: fmt.Sprintf("the client gave up after attempt %d", req.DeliveryAttempt)}
	return &pb.Reply{Status: status(unlessStale(c.settle(ctx, req.Group, req.Topic, req.ReceiptHandle, dead)))}
}

// unlessStale is for the calls that clients repeat every second until they succeed.
func unlessStale(err error) error {
	if errors.Is(err, errs.ErrStaleReceipt) {
		return nil
	}
	return err
}
