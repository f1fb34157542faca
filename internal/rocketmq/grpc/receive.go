package grpc

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

const (
	maxBatch = 1 << 10
	maxPoll  = time.Minute
	// answerTime is how long before its deadline a poll ends.
	answerTime = time.Second
)

var released = delivery.Outcome{Verdict: delivery.Release}

var errNoMessage = refuse(pb.Code_MESSAGE_NOT_FOUND, "no new message")

func (s *Server) receiveMessage(ctx context.Context, req *pb.ReceiveMessageRequest, stream *connect.ServerStream[pb.ReceiveMessageResponse]) error {
	con, leases, err := callerOf(ctx).receive(ctx, req)
	if err == nil && len(leases) == 0 && !req.AutoRenew { // Go's push consumer would miscount its polls after this code
		err = errNoMessage
	}
	if err := errors.Join(stream.Send(&pb.ReceiveMessageResponse{Status: status(err)}), ctx.Err()); err != nil {
		s.giveBack(ctx, con, receiptsOf(leases), released)
		return err
	}
	// A client uses nothing of an answer that breaks off. Its messages may be the cause, so a simple consumer's leases
	// are then left to expire.
	err = deliver(stream, con, req, leases)
	if err != nil && req.AutoRenew && len(leases) > 0 {
		s.giveBack(ctx, con, receiptsOf(leases), con.lastAnswer(req).ifLost())
	}
	return err
}

func deliver(stream *connect.ServerStream[pb.ReceiveMessageResponse], con *consumer, req *pb.ReceiveMessageRequest, leases []backend.Lease) error {
	for i := range leases {
		l := &leases[i]
		m := messageOf(&l.Record)
		p := m.SystemProperties
		p.ReceiptHandle, p.DeliveryAttempt, p.InvisibleDuration = handleOf(con.kind, l.Receipt), int32(l.Attempt), req.InvisibleDuration
		if err := stream.Send(&pb.ReceiveMessageResponse{Message: m}); err != nil {
			return err
		}
	}
	return stream.Send(&pb.ReceiveMessageResponse{DeliveryTimestamp: timestamppb.Now()})
}

func (c *client) receive(ctx context.Context, req *pb.ReceiveMessageRequest) (con *consumer, leases []backend.Lease, err error) {
	key := consumerKey{req.GetGroup().GetName(), req.GetMessageQueue().GetTopic().GetName(), backend.Simple}
	switch invisible := req.InvisibleDuration.AsDuration(); {
	case req.BatchSize < 1:
		return nil, nil, refuse(pb.Code_BAD_REQUEST, "the batch size is %d; it must be at least 1", req.BatchSize)
	case req.LongPollingTimeout.AsDuration() < 0:
		return nil, nil, refuse(pb.Code_ILLEGAL_POLLING_TIME, "the polling time is negative")
	case req.AutoRenew:
		key.kind = backend.Push
	case invisible <= 0:
		return nil, nil, refuse(pb.Code_ILLEGAL_INVISIBLE_TIME, "the invisible duration is %v; it must be positive", invisible)
	}
	con, err = c.open(ctx, key, filterOf(req.FilterExpression))
	if err != nil {
		return nil, nil, err
	}
	poll := c.server.pollSimple
	if req.AutoRenew {
		c.link(callOf(ctx).remote)
		poll = c.server.pollPush
	}
	leases, err = poll(ctx, con, req, c.pollTime(ctx, req))
	switch {
	case errors.Is(err, errs.ErrClosed) && c.find(key) != con: // it was dropped while it waited
		return con, nil, nil
	case errors.Is(err, errs.ErrClosed), errors.Is(err, errs.ErrNotFound): // its topic, group or broker has gone
		c.drop(con, c.server.host.CloseConsumer)
	}
	return con, leases, err
}

// pollTime falls back on the client's settings and then on its deadline, since Go's simple consumer names none.
func (c *client) pollTime(ctx context.Context, req *pb.ReceiveMessageRequest) time.Duration {
	wait := maxPoll
	c.mu.Lock()
	defer c.mu.Unlock()
	if req.LongPollingTimeout != nil {
		wait = min(wait, req.LongPollingTimeout.AsDuration())
	} else if c.poll != nil {
		wait = min(wait, *c.poll)
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = min(wait, max(left-answerTime, left/2))
	}
	return wait
}

func (s *Server) pollSimple(ctx context.Context, con *consumer, req *pb.ReceiveMessageRequest, wait time.Duration) ([]backend.Lease, error) {
	if wait <= 0 {
		wait = -1 // zero would be for ever
	}
	n := min(int(req.BatchSize), maxBatch)
	leases, err := s.host.Receive(ctx, con.id, backend.ReceiveRequest{Max: n, PerGroup: n, Invisible: req.InvisibleDuration.AsDuration(), Wait: wait})
	return leases, withCode(err, errs.ErrInvalid, pb.Code_ILLEGAL_INVISIBLE_TIME)
}

func receiptsOf(leases []backend.Lease) (receipts []backend.Receipt) {
	for i := range leases {
		receipts = append(receipts, leases[i].Receipt)
	}
	return receipts
}

// giveBack ends leases that the client has not seen.
func (s *Server) giveBack(ctx context.Context, con *consumer, receipts []backend.Receipt, outcome delivery.Outcome) {
	var outcomes []backend.Outcome
	for _, receipt := range receipts {
		outcomes = append(outcomes, backend.Outcome{Receipt: receipt, Outcome: outcome})
	}
	if len(outcomes) > 0 {
		_ = s.host.Settle(context.WithoutCancel(ctx), con.id, outcomes) // fails only for leases that have ended
	}
}

// minPushPoll gives the broker time to answer, and keeps a client's loop from spinning.
const minPushPoll = 100 * time.Millisecond

// answer is what one poll of a push consumer was given. The client repeats the poll's ID if that did not arrive.
type answer struct {
	attemptID string
	receipts  []backend.Receipt
	repeat    bool // the answer before it was lost
}

// ifLost counts a second loss in a row as a failure, since the client may be unable to read the message.
func (a answer) ifLost() delivery.Outcome {
	if a.repeat {
		return delivery.Outcome{Verdict: delivery.Retry, Reason: "the client could not receive the message"}
	}
	return released
}

func loopOf(req *pb.ReceiveMessageRequest) uint32 {
	return uint32(req.GetMessageQueue().GetId()) % maxQueues
}

// lastAnswer returns the answer to an earlier poll with the same ID, or zero.
func (con *consumer) lastAnswer(req *pb.ReceiveMessageRequest) answer {
	con.mu.Lock()
	defer con.mu.Unlock()
	if last := con.answers[loopOf(req)]; req.AttemptId != "" && req.AttemptId == last.attemptID {
		return last
	}
	return answer{}
}

// pollPush first takes back an answer that was lost, whose leases would never end. It then gives one message, so that
// one which the client cannot read fails alone.
func (s *Server) pollPush(ctx context.Context, con *consumer, req *pb.ReceiveMessageRequest, wait time.Duration) ([]backend.Lease, error) {
	lost, batch := con.lastAnswer(req), min(req.BatchSize, pushBatch)
	repeat := len(lost.receipts) > 0
	if repeat {
		s.giveBack(ctx, con, lost.receipts, lost.ifLost())
		batch = 1
	}
	poll, stop := context.WithTimeout(ctx, max(wait, minPushPoll))
	defer stop()
	leases, err := s.host.Next(poll, con.id, nil, make([]backend.Lease, 0, batch))
	if err != nil && poll.Err() != nil {
		return nil, nil
	}
	con.mu.Lock()
	defer con.mu.Unlock()
	con.answers[loopOf(req)] = answer{req.AttemptId, receiptsOf(leases), repeat}
	return leases, err
}
