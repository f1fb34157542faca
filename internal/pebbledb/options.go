package pebbledb

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pocketmq/mq/storage"
)

// pebbleFormat is named, so that upgrading Pebble cannot change the format.
const pebbleFormat = pebble.FormatValueSeparation

// Options has those fields of pebblestore.Options that concern an open store.
type Options struct {
	MemoryBytes int64
	Logger      *slog.Logger
}

func (o Options) logger() *slog.Logger { return cmp.Or(o.Logger, slog.New(slog.DiscardHandler)) }

func (o Options) memory() int64 { return max(cmp.Or(o.MemoryBytes, 112<<20), 512<<10) }

const minMemtableBytes = 32 << 10

func (o Options) memtableBytes() int64 { return min(o.memory()/14, 256<<20) }

// pebbleOptions tunes Pebble for a log: large values that are appended, read once and deleted in
// ranges, beside a few small keys that change all the time.
func (d *database) pebbleOptions(opts Options) *pebble.Options {
	o := &pebble.Options{
		FS:                 d.compactions,
		Logger:             logger{opts.logger(), d.failStop},
		Merger:             historyMerger,
		FormatMajorVersion: pebbleFormat,

		// Pebble counts the memtables against the cache. The rest of the budget covers batches, the buffers of
		// flushes and compactions, and glibc, whose arenas hold up to four times the cached blocks.
		CacheSize:    opts.memory() * 3 / 14,
		MemTableSize: uint64(d.memtableBytes),
		// Pebble keeps one spare memtable, so two take turns without allocating. More would come and
		// go, and glibc holds on to a freed one for each thread that has allocated it.
		MemTableStopWritesThreshold: 2,
		// Tables hold little but keys, and each spans all of them, so a compaction rewrites the whole next
		// level. By default there is one for every second flush.
		L0CompactionThreshold: 12,
		L0StopWritesThreshold: 200,

		EventListener: &pebble.EventListener{
			BlobFileRewriteBegin: d.rewriteBegins,
			BlobFileRewriteEnd:   d.rewriteEnds,
			CompactionBegin:      func(pebble.CompactionInfo) { d.compactions.begin() },
			CompactionEnd:        func(pebble.CompactionInfo) { d.scheduleReclaim() },
			WriteStallBegin:      d.compactions.stallBegins,
			WriteStallEnd:        func() { d.compactions.stalled.Store(false) },
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				d.failStop.fail(fmt.Errorf("%w: %s: %w", storage.ErrCorrupt, info.Path, info.Details))
			},
		},
	}
	o.Levels[0].BlockSize = 16 << 10
	o.TargetFileSizes[0] = 16 << 20
	// Bodies are often compressed already, and compressing them was no faster.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Compactions then move only keys: a message is written to the log and to one blob file.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		garbage := 1.0 // which never has a blob file rewritten
		if d.reclaimer.rewriting.Load() && d.failStop.Err() == nil {
			garbage = 0
		}
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           256,
			MaxBlobReferenceDepth: 1000,
			RewriteMinimumAge:     -100 * 365 * 24 * time.Hour, // whatever the clock said when the file was made
			TargetGarbageRatio:    garbage,
		}
	}
	o.Experimental.CompactionScheduler = new(scheduler)
	return o
}

// logger keeps Pebble off standard error, and turns its fatal errors into a failed store.
type logger struct {
	log      *slog.Logger
	failStop *failStopFS
}

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	if l.failStop.Err() == nil {
		l.log.Error("pebble reported an error", "error", fmt.Sprintf(format, args...))
	}
}

func (l logger) Fatalf(format string, args ...any) {
	l.failStop.fail(fmt.Errorf("%w: %s", storage.ErrCorrupt, fmt.Sprintf(format, args...)))
}
