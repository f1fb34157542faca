package queue

import (
	"context"
	"time"
)

// PollInterval is the pause between looks at a state that gives no notice of changes.
const PollInterval = 500 * time.Microsecond

// Poll calls done until it reports true or an error, or until ctx ends.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for ctx.Err() == nil {
		if ok, err := done(); ok || err != nil {
			return err
		}
		time.Sleep(PollInterval)
	}
	return context.Cause(ctx)
}
