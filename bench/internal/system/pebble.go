package system

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pocketmq/mq/bench/internal/queue"
)

// rawPebble is the storage engine with no queue on top: a key for each message and a commit for
// each send. A queue that packs many messages into a value can outrun it.
func rawPebble() System {
	return System{Name: "pebble", Role: Limit, Module: "github.com/cockroachdb/pebble/v2", Open: openPebble, Plan: func(cfg queue.Config) (Plan, bool) {
		if cfg.Durable {
			return Plan{Durability: fsynced}, true
		}
		return Plan{Durability: "buffered in the process: kill -9 loses it"}, !cfg.InMemory
	}}
}

type pebbleSink struct {
	db      *pebble.DB
	commit  *pebble.WriteOptions
	lastKey atomic.Uint64
}

// errorsOnly is Pebble's logger without the progress reports.
type errorsOnly struct{ pebble.Logger }

func (errorsOnly) Infof(string, ...any) {}

func openPebble(_ context.Context, dir string, cfg queue.Config) (queue.Sink, error) {
	opts := &pebble.Options{
		FormatMajorVersion:          pebble.FormatNewest,
		Logger:                      errorsOnly{pebble.DefaultLogger},
		CacheSize:                   128 << 20,
		MemTableSize:                32 << 20,
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       1000,
	}
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	db, err := pebble.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	return &pebbleSink{db: db, commit: &pebble.WriteOptions{Sync: cfg.Durable}}, nil
}

func (s *pebbleSink) Send(_ context.Context, bodies [][]byte) error {
	batch := s.db.NewBatch()
	first := s.lastKey.Add(uint64(len(bodies))) - uint64(len(bodies))
	var key [8]byte
	for i, body := range bodies {
		binary.BigEndian.PutUint64(key[:], first+uint64(i))
		if err := batch.Set(key[:], body, nil); err != nil {
			return errors.Join(err, batch.Close())
		}
	}
	return errors.Join(batch.Commit(s.commit), batch.Close())
}

func (s *pebbleSink) Close() error { return s.db.Close() }
