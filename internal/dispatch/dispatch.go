// Package dispatch runs the user's code: the handlers of push consumers, and the checkers of transactions.
//
// A running consumer has a pool of workers, one for each handler that may run at once. A worker asks the backend for
// leases, runs the handler on each, and reports the outcomes with its next request. Slow workers share those requests
// through a fetcher.
//
// Each lease gets exactly one outcome, whether its handler returns, panics, ends its goroutine or never comes back. User
// code never runs under a lock of this package, and nothing waits for it without a limit.
package dispatch

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// Host is what the consumers and checkers of one broker share.
type Host struct {
	Backend backend.Backend
	Clock   clock.Clock
	Logger  *slog.Logger
	// OnChecker and OnStuck are as in bridge.Parts, and may be nil.
	OnChecker func(txGroup string, change int)
	OnStuck   func(change int)
	// Remote is set for a client of another broker, which itself joins the workers' calls of Next.
	Remote bool

	pools sync.Map // The keys are the *pool of each running consumer.
}

// Flush stops all consumers from fetching, and returns once the backend has the outcome of each handler that has returned.
func (h *Host) Flush() {
	for p := range h.pools.Range {
		p.(*pool).flush()
	}
}

func (h *Host) countStuck(change int) {
	if h.OnStuck != nil {
		h.OnStuck(change)
	}
}

// Failure returns the outcome that a handler's error stands for.
func Failure(err error) delivery.Outcome {
	o := delivery.Outcome{Verdict: delivery.Retry, Reason: fmt.Sprint(err)} // Sprint survives a nil pointer in err.
	if v, ok := errors.AsType[*delivery.Choice](err); ok {
		o.Verdict, o.Delay = v.Verdict, v.Delay
		if v.Verdict == delivery.Postpone && o.Reason == v.Error() { // Nobody has added a reason.
			o.Reason = ""
		}
	}
	return o
}
