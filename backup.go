package mq

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq/internal/snapshot"
)

// Backup copies a snapshot of the broker, which goes on working meanwhile, into dir. The snapshot holds all
// that was confirmed before the call. To restore it, [Open] dir: the broker starts as it would after a crash.
//
// Dir must be missing or empty; anything else is an [ErrInvalid], and is left alone. A backup that fails, or
// is ended by ctx or [Broker.Close], removes what it has written. If the process dies instead, Open refuses
// the part that was copied.
func (b *Broker) Backup(ctx context.Context, dir string) error {
	if err := cmp.Or(ctx.Err(), b.refusal()); err != nil {
		return during("back up", err)
	}
	return during("back up", snapshot.Backup(dir, b.backend.Export(ctx), b.log))
}

// Verify reads every byte of a snapshot of the broker, which goes on working meanwhile, and checks that all
// of it decodes and agrees: definitions, logs, offsets, timers, half messages and each subscription's
// progress. It returns [ErrCorrupt], naming the first flaw, and repairs nothing. A change within a body
// is found only by a store that keeps checksums, as the default one does. If a dialled broker has a format
// that this release does not know, Verify returns [ErrInvalid].
func (b *Broker) Verify(ctx context.Context) (Verification, error) {
	counts, err := snapshot.Verify(b.backend.Export(ctx))
	return counts, during("verify", err)
}
