package backend

import (
	"context"
	"time"
)

type patienceKey struct{}

// WithPatience lets a call give up once its broker has been out of reach for a time, which may have passed already. It then
// returns errs.ErrUnavailable, or errs.ErrOutcomeUnknown. A send that may have arrived still goes on, since only its repeat can tell.
func WithPatience(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, d)
}

// Patience returns that time, or zero if the call has the usual.
func Patience(ctx context.Context) time.Duration {
	d, _ := ctx.Value(patienceKey{}).(time.Duration)
	return d
}
