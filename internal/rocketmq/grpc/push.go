package grpc

import (
	"context"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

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
