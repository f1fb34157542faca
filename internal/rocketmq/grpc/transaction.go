package grpc

import (
	"context"
	"io"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/mqtype"
)

// Any other resolution means that the client does not know yet.
var verdicts = map[pb.TransactionResolution]mqtype.TxState{
	pb.TransactionResolution_COMMIT:   mqtype.TxCommit,
	pb.TransactionResolution_ROLLBACK: mqtype.TxRollback,
}

func (s *Server) endTransaction(ctx context.Context, _ *client, req *pb.EndTransactionRequest) *pb.Reply {
	if req.TransactionId == "" {
		return &pb.Reply{Status: status(refuse(pb.Code_INVALID_TRANSACTION_ID, "the request has no transaction ID"))}
	}
	err := s.host.Checks.End(ctx, record.IDFor(req.TransactionId), verdicts[req.Resolution])
	return &pb.Reply{Status: status(withCode(err, errs.ErrNotFound, pb.Code_INVALID_TRANSACTION_ID))}
}

// sendsTo makes the client one of those that are asked about a topic's transactions.
func (c *client) sendsTo(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.topics[topic]; !known && len(c.topics) < maxTopics && checkPart(topic, noHead) == nil {
		c.topics[topic] = nil
		c.syncChecks()
	}
}

// txGroup names the producers of a topic, which answer for one another. The prefix keeps a producer group that is named
// like the topic from getting their checks.
func txGroup(topic string) string { return "%TOPIC%" + topic }

// syncChecks has the client asked for just as long as it can be. Call it with the client's lock.
func (c *client) syncChecks() {
	reachable := len(c.sessions) > 0 && !c.ended
	for topic, leave := range c.topics {
		if reachable && leave == nil {
			c.topics[topic] = c.server.host.Checks.Join(txGroup(topic), c.sendCheck)
		} else if !reachable && leave != nil {
			leave()
			c.topics[topic] = nil
		}
	}
}

func (c *client) sendCheck(ctx context.Context, tx backend.PendingTx) error {
	c.mu.Lock()
	if len(c.sessions) == 0 || len(tx.Messages) == 0 {
		c.mu.Unlock()
		return io.ErrClosedPipe
	}
	newest := c.sessions[len(c.sessions)-1]
	c.mu.Unlock()

	check := &pb.RecoverOrphanedTransactionCommand{Message: messageOf(&tx.Messages[0]), TransactionId: tx.ID.String()}
	if id := check.Message.SystemProperties.MessageId; record.IDFor(id) == tx.ID { // it is not if the Go API prepared it
		check.TransactionId = id
	}
	return newest.send(ctx, &pb.TelemetryCommand{Status: status(nil), RecoverOrphanedTransactionCommand: check})
}
