package pebbledb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"

	"github.com/pocketmq/mq/storage"
)

// Sink takes what Salvage can read. The slices are valid only during a call.
type Sink interface {
	// Apply takes the next change. Those of each key come oldest first.
	Apply(op storage.Op) error
	// Unreadable reports a key that was set to a value which cannot be read.
	Unreadable(key []byte)
	// Fits reports whether a value may belong to a key. It helps to find values if the manifest is lost.
	Fits(key, value []byte) bool
}

// Damage is what Salvage could not read.
type Damage struct {
	// Files says, by name, what is wrong with each.
	Files map[string]string
	// Newest is a number of commits that are missing at the end of the history. There may be more.
	Newest uint64
	// Unknown is set if earlier changes may be missing too, and not even their keys can be read.
	Unknown bool
}

// salvager reads Pebble's files one by one, since Pebble refuses all of a store if it lacks a part.
type salvager struct {
	Damage
	disk  vfs.FS
	dir   string
	names []string
	sink  Sink
	opts  *pebble.Options

	id    storeID
	batch uint64 // the last that has been read
	// replayed is the batch after which the logs are read. They are trusted over a table that the manifest does not list.
	replayed uint64
	promised uint64
}

// Salvage passes all that can be read of the store in dir to sink, and changes no file. It returns
// [storage.ErrLocked] if the store is open, and [storage.ErrForeign] if there is none.
func Salvage(ctx context.Context, dir string, sink Sink) (_ Damage, err error) {
	s := &salvager{disk: osFS{vfs.Default}, dir: dir, sink: sink, Damage: Damage{Files: map[string]string{}}}
	s.names, err = s.disk.List(dir)
	if err != nil {
		return Damage{}, err
	}
	slices.Sort(s.names)
	if !slices.Contains(s.names, MarkerName) && !slices.Contains(s.names, progressName) && len(s.named(manifestPrefix, "")) == 0 {
		return Damage{}, fmt.Errorf("%w: %q has none of a store's files", storage.ErrForeign, dir)
	}
	unlock, err := s.lock()
	if err != nil {
		return Damage{}, err
	}
	defer func() { err = errors.Join(err, unlock()) }()

	m, err := readMarker(s.disk, dir)
	switch {
	case errors.Is(err, storage.ErrForeign):
		return Damage{}, err
	case err != nil:
		s.reportFile(MarkerName, err)
	default:
		s.id, s.promised = m.id, m.batches
	}
	s.opts = &pebble.Options{Merger: historyMerger, Logger: logger{Options{}.logger(), new(failStopFS)}, ReadOnly: true, DisableConsistencyCheck: true}
	s.opts.EnsureDefaults()
	if err := s.readTables(ctx); err != nil {
		return Damage{}, err
	}
	logs, err := wal.Scan(wal.Dir{FS: s.disk, Dirname: dir})
	if err != nil {
		return Damage{}, err
	}
	if err := s.readLogs(ctx, logs); err != nil {
		return Damage{}, err
	}
	if last, err := readProgress(s.disk, dir, s.id); err == nil {
		s.promised = max(s.promised, last.promised(mountID(dir), logs))
		if _, ok := logs.Get(wal.NumWAL(last.Log)); !ok && s.batch < last.Written {
			s.reportFile(wal.NumWAL(last.Log).String()+logSuffix, fs.ErrNotExist)
		}
		if len(logs) == 0 && last.ID == (storeID{}) {
			s.reportFile("*"+logSuffix, fs.ErrNotExist)
			s.Unknown = true
		}
	}
	s.Newest = max(s.promised, s.batch) - s.batch
	return s.Damage, nil
}

// lock keeps out a broker, unless the directory cannot be written. It leaves no lock file where there was none.
func (s *salvager) lock() (unlock func() error, err error) {
	lock, err := takeLock(s.disk, s.dir)
	switch {
	case errors.Is(err, storage.ErrLocked):
		return nil, err
	case err != nil:
		return func() error { return nil }, nil
	case slices.Contains(s.names, lockName):
		return lock.Close, nil
	}
	return func() error { return errors.Join(lock.Close(), os.Remove(s.path(lockName))) }, nil
}

func (s *salvager) path(name string) string { return filepath.Join(s.dir, name) }

func (s *salvager) named(prefix, suffix string) []string {
	return slices.DeleteFunc(slices.Clone(s.names), func(name string) bool {
		return !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, suffix)
	})
}

// reportFile notes the first error of a file.
func (s *salvager) reportFile(name string, err error) {
	what := "is damaged"
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		what = "cannot be read: " + pathErr.Err.Error()
	}
	if errors.Is(err, fs.ErrNotExist) {
		what = "is missing"
	}
	s.Files[name] = cmp.Or(s.Files[name], what)
}

// emit hands on one of Pebble's changes, unless it is not to one of the caller's keys.
func (s *salvager) emit(kind pebble.InternalKeyKind, key, value []byte) error {
	if len(key) == 0 || key[0] != userPrefix {
		return nil
	}
	switch kind {
	case pebble.InternalKeyKindSet, pebble.InternalKeyKindSetWithDelete:
		return s.sink.Apply(storage.Op{Kind: storage.OpSet, Key: key[1:], Value: value})
	case pebble.InternalKeyKindRangeDelete:
		return s.sink.Apply(storage.Op{Kind: storage.OpDeleteRange, Key: key[1:], Value: value[1:]})
	default:
		return s.sink.Apply(storage.Op{Kind: storage.OpDelete, Key: key[1:]})
	}
}

// catchPanic turns a panic of Pebble's, which is how it reports some damage, into an error.
func catchPanic(read func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", storage.ErrCorrupt, r)
		}
	}()
	return read()
}
