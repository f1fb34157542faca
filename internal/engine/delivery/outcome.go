package delivery

import (
	"fmt"
	"time"
)

// Verdict is what a consumer makes of a delivery.
type Verdict uint8

// The verdicts.
const (
	Ack        Verdict = iota + 1
	Retry              // after the policy's backoff
	RetryAfter         // after the outcome's delay
	Postpone           // like RetryAfter, but spends no attempt
	Dead               // no further attempt
	Release            // the delivery never happened
	Unused             // like Release, for a lease that no handler saw: it goes out next
	Extend             // a timed lease now ends after the outcome's delay
)

// Outcome is a verdict with its details.
type Outcome struct {
	Verdict Verdict
	Delay   time.Duration
	Reason  string
	Result  string // of an ack
}

// Choice is an error with which a handler says what to do next.
type Choice struct {
	Verdict Verdict
	Delay   time.Duration
	Cause   error
}

func (c *Choice) Error() string {
	switch {
	case c.Cause != nil:
		return c.Cause.Error()
	case c.Verdict == Dead:
		return "dead-lettered by its consumer"
	case c.Verdict == Postpone:
		return fmt.Sprintf("postponed by %v", c.Delay)
	}
	return fmt.Sprintf("to be retried after %v", c.Delay)
}

func (c *Choice) Unwrap() error { return c.Cause }
