package backend

import (
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/format/record"
)

// RetryPrefix starts the name of a group's retry topic. That has one queue, is made when a queue consumer of the group
// first needs it, and goes with the group.
const RetryPrefix = "%RETRY%"

// IsDeadLetter tells a dead letter from the copy for a retry, which has the same field. That lies in a retry topic, or is
// shown without an offset among the retrying messages of its original's topic.
func (r *Record) IsDeadLetter() bool {
	return r.Payload.Has(record.Dead) && r.Offset >= 0 && !strings.HasPrefix(r.Topic, RetryPrefix)
}

// ReadRequest asks for a queue's messages from an offset on.
type ReadRequest struct {
	Topic string
	QueueOffset
	// Max may be zero, to learn only the queue's offsets. A read also stops once it has MaxBytes.
	Max, MaxBytes int
	// Wait is real time. Unless it is positive, the read does not wait.
	Wait time.Duration
}

// ReadResult is the result of a read.
type ReadResult struct {
	Records []Record
	// Next is the offset to read from next. It may have passed messages that the subscription does not want.
	Next int64
	// Moved is set if the queue consumer has to give up what it has, and go on from Next: the group has been reset, or the
	// offset is beyond the end.
	Moved bool
	// First and End bound the queue, and Committed is where the group stands in it.
	First, End, Committed int64
}

// SendBack names a message that a queue consumer has failed. It may lie in the retry topic.
type SendBack struct {
	Topic string
	QueueOffset
	// Attempts is how many have failed. The default is one more than the message has had.
	Attempts int
	// The group's configuration has the defaults of MaxAttempts and Delay. A MaxAttempts of 1 gives up at once.
	MaxAttempts int
	Delay       time.Duration
	Reason      string
}
