// Package local runs all shards of a directory in one process, so that the backup of a cluster opens as any other does.
package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/layout"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/internal/shard/host"
	"github.com/pocketmq/mq/internal/shard/router"
	"github.com/pocketmq/mq/storage"
)

// retryFor is how long a call goes on trying while what it is about is on its way between shards.
const retryFor = 15 * time.Second

// Config is what Open is given.
type Config struct {
	// Engine has the memory of all shards together.
	Engine engine.Config
	// Open opens the engine in a shard's directory, with its part of the memory.
	Open func(dir string, cfg engine.Config) (backend.Part, error)
	// View is set if those engines only look at their stores.
	View bool
}

// Shards is a backend over those of a directory.
type Shards struct {
	*router.Router
	parts  []backend.Part
	hosts  []*host.Host
	peers  *directory.Directory
	built  chan struct{} // closed once there are all hosts
	closed func() error
}

// Has reports whether a directory has several shards. If it cannot be read, opening it says so.
func Has(dir string) bool {
	others, _ := layout.Shards(dir)
	return len(others) > 0 || layout.HasNode(dir)
}

// Open opens all shards in dir.
func Open(dir string, cfg Config) (*Shards, error) {
	s := &Shards{built: make(chan struct{})}
	if err := s.openParts(dir, cfg); err != nil {
		return nil, errors.Join(err, s.closeParts())
	}
	shards := directory.Config{Open: s.host, Count: len(s.parts), RetryFor: retryFor, Stale: cfg.View}
	s.peers = directory.New(shards)
	for n, part := range s.parts {
		e := &cfg.Engine
		s.hosts = append(s.hosts, host.New(part, host.Config{
			Shard: n, Directory: s.peers, MaxBodyBytes: e.MaxBodyBytes, RequireTopics: e.RequireTopics, Logger: e.Logger, View: cfg.View,
		}))
	}
	close(s.built)
	s.Router = router.New(router.Config{Config: shards, Clock: cfg.Engine.Clock, Logger: cfg.Engine.Logger})
	s.closed = sync.OnceValue(s.close)
	return s, nil
}

func (s *Shards) openParts(dir string, cfg Config) error {
	if layout.HasNode(dir) {
		return errs.Invalid("the directory belongs to a node of a cluster with shards; open it as a node, or open a backup of the cluster")
	}
	others, err := layout.Shards(dir)
	if err != nil {
		return err
	}
	own := cfg.Engine
	own.CacheBytes, own.HeldKeys = own.CacheBytes/int64(len(others)+1), s.heldKeys
	own.OnAlert = host.OneAtATime(own.OnAlert)
	first, err := cfg.Open(dir, own)
	if err != nil {
		return err
	}
	s.parts = append(s.parts, first)
	all, err := first.Layout(context.Background(), backend.Layout{})
	for own.Shard = 1; err == nil && own.Shard < all.Shards; own.Shard++ {
		if !slices.Contains(others, own.Shard) {
			return fmt.Errorf("%w: the directory lacks shard %d of %d", storage.ErrCorrupt, own.Shard, all.Shards)
		}
		part, err := cfg.Open(layout.Shard(dir, own.Shard), own)
		if err != nil {
			return fmt.Errorf("shard %d: %w", own.Shard, err)
		}
		s.parts = append(s.parts, part)
	}
	return err
}

func (s *Shards) host(n int) backend.Shard {
	<-s.built
	return s.hosts[n]
}

// heldKeys may be called by an engine's schedule before the later ones are open.
func (s *Shards) heldKeys(ctx context.Context, shard int, q backend.KeyQuery) (backend.HeldKeys, error) {
	select {
	case <-s.built:
		return s.hosts[shard].HeldKeys(ctx, q)
	case <-ctx.Done():
		return backend.HeldKeys{}, ctx.Err()
	}
}

func (s *Shards) Close() error { return s.closed() }

func (s *Shards) close() error {
	for _, h := range s.hosts {
		h.Stop()
	}
	err := s.closeParts()
	_ = s.Router.Close() // It closes the same again.
	s.peers.Close()
	return err
}

func (s *Shards) closeParts() error {
	return errors.Join(directory.Each(s.parts, func(_ int, part backend.Part) error { return part.Close() })...)
}
