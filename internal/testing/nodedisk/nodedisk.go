// Package nodedisk has disks for a cluster's node that need no files.
package nodedisk

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

var errOneShard = errors.New("the disk has room for one shard")

// Single is the disk of a node that has only shard 0, whose stores the function opens.
type Single func() (replica.Stores, error)

func (Single) Shards() ([]int, error)                    { return []int{0}, nil }
func (s Single) Open(int, int64) (replica.Stores, error) { return s() }
func (Single) Remove(int) error                          { return errOneShard }
func (Single) Placement() ([]byte, error)                { return nil, nil }
func (Single) SavePlacement([]byte) error                { return errOneShard }
func (Single) Close() error                              { return nil }

// Memory is a disk that outlives its node. The zero value is an empty one.
type Memory struct {
	mu        sync.Mutex
	shards    map[int]shard
	placement []byte
}

type shard struct {
	state, log *memstore.Store
	snapshots  *raft.InmemSnapshotStore
	cacheBytes int64
}

// kept is a store that outlives its Close.
type kept struct{ *memstore.Store }

func (kept) Close() error { return nil }

// Clone returns what a crash would leave. Its copies share their snapshots, of which a test that clones should take none.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	clone := &Memory{shards: map[int]shard{}, placement: m.placement}
	for id, s := range m.shards {
		s.state = s.state.Clone() // first, so that it is not ahead of the log
		s.log = s.log.Clone()
		clone.shards[id] = s
	}
	return clone
}

// CacheBytes returns the sum of what its shards were last opened with.
func (m *Memory) CacheBytes() (sum int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.shards {
		sum += s.cacheBytes
	}
	return sum
}

// StateBytes returns the size of what its shards store, without their logs.
func (m *Memory) StateBytes() (sum int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.shards {
		_ = s.state.Scan(storage.Range{}, func(key, value []byte) bool { // It is in memory.
			sum += int64(len(key) + len(value))
			return true
		})
	}
	return sum
}

func (m *Memory) Shards() ([]int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.shards) == 0 && m.placement == nil {
		return []int{0}, nil
	}
	return slices.Sorted(maps.Keys(m.shards)), nil
}

func (m *Memory) Open(id int, cacheBytes int64) (replica.Stores, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ok := m.shards[id]
	if !ok {
		s = shard{state: memstore.New(), log: memstore.New(), snapshots: raft.NewInmemSnapshotStore()}
	}
	if m.shards == nil {
		m.shards = map[int]shard{}
	}
	s.cacheBytes = cacheBytes
	m.shards[id] = s
	return replica.Stores{State: kept{s.state}, Log: kept{s.log}, Snapshots: s.snapshots}, nil
}

func (m *Memory) Remove(id int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.shards, id)
	return nil
}

func (m *Memory) Placement() ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.placement, nil
}

func (m *Memory) SavePlacement(value []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.placement = value
	return nil
}

func (*Memory) Close() error { return nil }
