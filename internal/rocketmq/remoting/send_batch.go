package remoting

import (
	"bufio"
	"context"
	"errors"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// All of a client's senders share one connection, whose requests are served in order. So that each need not wait
// for the disk in turn, the sends that have arrived together are stored together.

// readAheadBytes is how far a connection reads ahead.
const readAheadBytes = 32 << 10

type batchedSend struct {
	request  *request
	messages []backend.Outgoing
}

// holdsFrame reports whether a whole frame can be read without waiting.
func holdsFrame(in *bufio.Reader) bool {
	b, _ := in.Peek(in.Buffered())
	return len(b) >= 4 && uint64(len(b)-4) >= uint64(be.Uint32(b))
}

func (c *conn) addToBatch(r *request, messages []backend.Outgoing) {
	if len(c.batched) > 0 && c.batched[0].messages[0].Topic != messages[0].Topic {
		c.flush()
	}
	c.batched = append(c.batched, batchedSend{r, messages})
	if c.host.Virtual { // a fault that a test has asked for is meant for one send
		c.flush()
	}
}

// flush stores and answers the sends that have been batched.
func (c *conn) flush() {
	if len(c.batched) > 0 {
		ctx, cancel := context.WithTimeout(c.life, requestTime)
		defer cancel()
		c.store(ctx, c.batched)
		c.batched = nil
	}
}

func (c *conn) store(ctx context.Context, sends []batchedSend) {
	var messages []backend.Outgoing
	for _, s := range sends {
		messages = append(messages, s.messages...)
	}
	results := make([]backend.Sent, len(messages))
	err := c.host.Send(ctx, messages, results)
	// Nothing has been stored then, and some of the sends may be taken alone.
	retryEach := len(sends) > 1 && !errors.Is(err, errs.ErrOutcomeUnknown) && (isIllegal(err) || errors.Is(err, errs.ErrFull))
	for i, s := range sends {
		switch n := len(s.messages); {
		case retryEach:
			c.store(ctx, sends[i:i+1])
		case err != nil:
			c.answerSend(s.request, command{}, err)
		default:
			c.answerSend(s.request, c.receiptFor(s.messages, results[:n]), nil)
			results = results[n:]
		}
	}
}
