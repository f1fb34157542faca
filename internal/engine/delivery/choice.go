package delivery

import (
	"fmt"
	"time"
)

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
