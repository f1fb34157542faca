package pebbledb

import (
	"fmt"
	"log/slog"

	"github.com/pocketmq/mq/storage"
)

// logger keeps Pebble off standard error, and turns its fatal errors into a failed store.
type logger struct {
	log   *slog.Logger
	latch *latchFS
}

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	if l.latch.Err() == nil {
		l.log.Error("pebble reported an error", "error", fmt.Sprintf(format, args...))
	}
}

func (l logger) Fatalf(format string, args ...any) {
	l.latch.trip(fmt.Errorf("%w: %s", storage.ErrCorrupt, fmt.Sprintf(format, args...)))
}
