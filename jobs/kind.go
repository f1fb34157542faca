package jobs

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq"
)

// DefaultQueue is the queue of the kinds that name none.
const DefaultQueue = "jobs"

const (
	maxNameBytes = 100
	maxAttempts  = 1_000_000
	maxWait      = 10 * 365 * 24 * time.Hour
)

// Kind describes the jobs whose arguments are a T, which has to survive [encoding/json]. Only Name is required. The retry
// policy is not stored with a job: the worker's own Kind decides.
type Kind[T any] struct {
	// Name is stored with each job, and finds its handler. It has up to 100 ASCII letters, digits and characters of "_-.:/".
	Name string
	// Queue names the topic and the consumer group. The default is [DefaultQueue].
	Queue string
	// MaxAttempts is the number of attempts after which a job that keeps failing becomes a dead letter. The default is 17,
	// and the limit a million.
	MaxAttempts int
	// Backoff is the wait after each failed attempt; the last entry repeats. The default is a consumer group's, which rises
	// from 10 s to 2 h. An entry is from zero to 10 years.
	Backoff []time.Duration
	// Jitter, up to 1, makes each of those waits longer or shorter by up to that share of it. The default is 0.2, and a
	// negative value means none.
	Jitter float64
	// Timeout is how long an attempt may take, its middleware included. Then its context ends and it fails, whether or not
	// the handler returns. The default is 15 minutes, and a negative value means no limit.
	Timeout time.Duration
}

func (k Kind[T]) queue() string { return cmp.Or(k.Queue, DefaultQueue) }

func (k Kind[T]) check() error {
	switch {
	case k.Name == "" || len(k.Name) > maxNameBytes || strings.ContainsFunc(k.Name, notInName):
		return invalid(`a kind's Name needs 1 to %d ASCII letters, digits and characters of "_-.:/"`, maxNameBytes)
	case k.MaxAttempts < 0 || k.MaxAttempts > maxAttempts:
		return invalid("MaxAttempts is %d; it must be between 1 and %d", k.MaxAttempts, maxAttempts)
	case slices.ContainsFunc(k.Backoff, func(d time.Duration) bool { return d < 0 || d > maxWait }):
		return invalid("each entry of Backoff must be between zero and 10 years")
	case !(k.Jitter <= 1):
		return invalid("Jitter is %v; it must be at most 1", k.Jitter)
	}
	return nil
}

func notInName(r rune) bool {
	alphanumeric := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
	return !alphanumeric && !strings.ContainsRune("_-.:/", r)
}

// policy is a kind's retry policy, with its defaults filled in.
type policy struct {
	maxAttempts int
	backoff     []time.Duration
	jitter      float64
	timeout     time.Duration
	errTimeout  error
}

func (k Kind[T]) policy() *policy {
	timeout := cmp.Or(k.Timeout, 15*time.Minute)
	return &policy{
		maxAttempts: cmp.Or(k.MaxAttempts, 17),
		backoff:     slices.Clone(k.Backoff),
		jitter:      max(cmp.Or(k.Jitter, defaultJitter), 0),
		timeout:     timeout,
		errTimeout:  fmt.Errorf("the job timed out after %v: %w", timeout, context.DeadlineExceeded),
	}
}

// wait returns the time between a failed attempt and the next.
func (p *policy) wait(attempt int) time.Duration {
	if len(p.backoff) == 0 {
		return vary(mq.DelayLevel(attempt+2), p.jitter) // The third level is 10 s.
	}
	return vary(p.backoff[min(attempt, len(p.backoff))-1], p.jitter)
}

const defaultJitter = 0.2

func vary(d time.Duration, share float64) time.Duration {
	return d + time.Duration((2*rand.Float64()-1)*share*float64(d))
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", mq.ErrInvalid, fmt.Sprintf(format, args...))
}

// during names the operation and the kind in an error.
func (k Kind[T]) during(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("jobs: %s %q: %w", op, k.Name, err)
}
