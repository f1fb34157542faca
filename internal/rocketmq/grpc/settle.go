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

func (c *client) settle(ctx context.Context, group, topic *pb.Resource, handle string, outcome delivery.Outcome) error {
	kind, receipt := parseHandle(handle)
	if kind == 0 {
		return refuse(pb.Code_INVALID_RECEIPT_HANDLE, "%.64q is not a receipt handle", handle)
	}
	con, err := c.holder(ctx, consumerKey{group.GetName(), topic.GetName(), kind})
	if err != nil {
		return err
	}
	return c.server.host.Settle(ctx, con.id, []backend.Outcome{{Receipt: receipt, Outcome: outcome}})
}

func ackMessage(ctx context.Context, c *client, req *pb.AckMessageRequest) *pb.AckMessageResponse {
	if n := len(req.Entries); n == 0 || n > maxBatch {
		return &pb.AckMessageResponse{Status: status(refuse(pb.Code_BAD_REQUEST, "the request has %d entries; it needs 1 to %d", n, maxBatch))}
	}
	res := &pb.AckMessageResponse{}
	for _, entry := range req.Entries {
		err := c.settle(ctx, req.Group, req.Topic, entry.ReceiptHandle, delivery.Outcome{Verdict: delivery.Ack})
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
