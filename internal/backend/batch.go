package backend

import (
	"time"

	"github.com/pocketmq/mq/internal/errs"
)

// The most messages that one call of a handler has by default, and the most that it may have.
const (
	DefaultHandlerBatch = 100
	MaxHandlerBatch     = 10_000
)

// BatchRequest describes the batch that a push consumer waits for.
type BatchRequest struct {
	Max int
	// Linger is how long the first lease waits for others. Unless it is positive, the batch has only what is ready.
	Linger time.Duration
	// NoWait returns an empty batch instead of waiting for a first lease.
	NoWait bool
}

// Check refuses a request that is out of range.
func (r BatchRequest) Check() error {
	if r.Max < 1 || r.Max > MaxHandlerBatch {
		return errs.Invalid("a batch's Max is %d; it must be between 1 and %d", r.Max, MaxHandlerBatch)
	}
	return nil
}
