package dispatch

import (
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/delivery"
)

// timeLimit is how long a worker's handler may run. The timer never fires later than that, but may fire sooner. The
// worker's lock guards all of it.
type timeLimit struct {
	since, timeout time.Duration // There is no limit unless the timeout is positive.
	// failure is set if the handler has chosen its own timeout, and outcome is what it stands for.
	failure error
	outcome delivery.Outcome

	timer             clock.Timer
	armed             bool
	armedAt, armedFor time.Duration
}

// workerKey finds the worker in the context of its handler.
type workerKey struct{}

// SetTimeout is mq.SetTimeout.
func SetTimeout(ctx context.Context, timeout time.Duration, failure error) {
	w, ok := ctx.Value(workerKey{}).(*worker)
	if !ok || ctx.Err() != nil {
		return
	}
	if failure == nil {
		failure = timeoutError(timeout)
	}
	outcome := Failure(failure) // This runs the user's code, so it comes before the lock.
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running && !w.timedOut && !w.stopped {
		w.outcome = outcome
		w.startTimeout(timeout, failure)
	}
}

func timeoutError(timeout time.Duration) error {
	return fmt.Errorf("the handler timed out after %v: %w", timeout, context.DeadlineExceeded)
}

// startTimeout counts the running handler's time from now.
func (w *worker) startTimeout(timeout time.Duration, failure error) {
	w.timeout, w.failure = timeout, failure
	if timeout <= 0 {
		return
	}
	w.since = w.clock.Elapsed()
	if !w.armed || timeout < w.armedFor-(w.since-w.armedAt) {
		w.arm(w.since, timeout)
	}
}

func (w *worker) arm(now, d time.Duration) {
	w.armed, w.armedAt, w.armedFor = true, now, d
	if w.timer == nil {
		w.timer = w.clock.AfterFunc(d, w.checkTimeout)
	} else {
		w.timer.Reset(d)
	}
}
