package snapshot

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"slices"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/layout"
	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// salvage is one run of Salvage. Beside the store of shard 0, it has one open at a time.
type salvage struct {
	from, to string
	log      *slog.Logger
	listed   []int // the shards that have a directory below the source
	first    storage.Store
	shards   []*salvagedShard
}

// run fills the store of shard 0, and writes those of the others.
func (s *salvage) run(ctx context.Context, first storage.Store) (r Report, err error) {
	s.first = first
	s.listed, err = layout.Shards(s.from)
	if err != nil {
		return r, err
	}
	for n, count := 0, slices.Max(append([]int{0}, s.listed...))+1; n < count; n++ {
		if err := s.checkPresent(count); err != nil {
			return r, err
		}
		shard, err := s.copyShard(ctx, n)
		if err != nil && count > 1 {
			return r, fmt.Errorf("shard %d: %w", n, err)
		} else if err != nil {
			return r, err
		}
		s.shards = append(s.shards, shard)
		count = max(count, shard.knownShards())
	}
	if len(s.shards) > 1 {
		if err := s.reconcile(); err != nil {
			return r, err
		}
	}
	r = s.shards[0].report
	for _, shard := range s.shards[1:] {
		r.Shards = append(r.Shards, shard.report)
		r.Node = r.Node || shard.report.Node
	}
	r.Verification, err = Verify(s.snapshot(ctx))
	return r, err
}

// source returns the directory that a shard is read from.
func (s *salvage) source(shard int) string {
	if slices.Contains(s.listed, shard) {
		return layout.Shard(s.from, shard)
	}
	return s.from
}

// checkPresent refuses to do without a shard in silence, since a copy of it is likely to exist elsewhere.
func (s *salvage) checkPresent(count int) error {
	entries, _ := os.ReadDir(s.from) // If that fails, so does reading shard 0.
	hasStore := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return pebbledb.IsStoreFile(e.Name()) })
	node := layout.HasNode(s.from)
	for n := range count {
		if slices.Contains(s.listed, n) || n == 0 && (hasStore || count == 1 && !node) {
			continue
		}
		const lacks, without = "%q lacks shard %d. ", "; to do without the shard and its messages, make that an empty directory"
		if node {
			return errs.Invalid(lacks+"It is a node's directory: if the other nodes have a quorum, just start this one with an empty directory. "+
				"Otherwise copy the shard's store from a node that holds it to %q"+without, s.from, n, layout.Shard(s.from, n))
		}
		return errs.Invalid(lacks+"Put it back at %q"+without, s.from, n, layout.Shard(s.from, n))
	}
	return nil
}

func (s *salvage) copyShard(ctx context.Context, n int) (*salvagedShard, error) {
	shard := &salvagedShard{number: n}
	fill := func(store storage.Store) (format []byte, err error) {
		c, r := &copier{Editor: &audit.Editor{Store: store}}, &shard.report
		entries, err := os.ReadDir(s.source(n))
		r.Empty = err == nil && len(entries) == 0 && slices.Contains(s.listed, n)
		if !r.Empty {
			r.Damage, err = pebbledb.Salvage(ctx, s.source(n), c)
			if err != nil {
				return nil, err
			}
		}
		if err := c.checkKind(r); err != nil {
			return nil, err
		}
		if err := c.repair(ctx, r); err != nil {
			return nil, err
		}
		return currentFormat, shard.load(c.Editor)
	}
	if n == 0 {
		_, err := fill(s.first)
		return shard, err
	}
	return shard, fillStore(layout.Shard(s.to, n), s.log, fill)
}

// withStore calls use with the new store of a shard.
func (s *salvage) withStore(shard int, use func(storage.Store) error) error {
	if shard == 0 {
		return use(s.first)
	}
	store, err := pebblestore.Open(layout.Shard(s.to, shard), &pebblestore.Options{MemoryBytes: memoryBytes, Logger: s.log})
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

// snapshot yields the new stores as they will be once shard 0 has its format.
func (s *salvage) snapshot(ctx context.Context) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		wanted := true
		emit := func(key, value []byte) bool {
			wanted = wanted && yield(storage.Op{Kind: storage.OpSet, Key: key, Value: value}, ctx.Err())
			return wanted
		}
		for n := 0; n < len(s.shards) && (n == 0 || emit(keys.NextShard, nil)); n++ {
			err := s.withStore(n, func(store storage.Store) error { return store.Scan(storage.Range{}, emit) })
			if err != nil && wanted {
				yield(storage.Op{}, err)
				return
			}
			if n == 0 {
				emit(keys.Format, currentFormat)
			}
		}
	}
}
