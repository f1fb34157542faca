package simulation

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

type storeKind string

const (
	inMemory storeKind = "memory"
	onPebble storeKind = "pebble"
)

func storeOf(seed uint64) storeKind {
	if seed%4 == 0 {
		return onPebble
	}
	return inMemory
}

type crashKind string

const (
	kill     crashKind = "kill"
	powerCut crashKind = "power cut"
	tornTail crashKind = "torn tail"
)

// medium is what outlives a process.
type medium interface {
	open() (storage.Store, error)
	// image returns what a crash at this moment would leave.
	image(crashKind, *rand.Rand) medium
}

type diskMedium struct{ *simdisk.Disk }

func (d diskMedium) open() (storage.Store, error) { return d.Open() }

func (d diskMedium) image(kind crashKind, rng *rand.Rand) medium {
	switch kind {
	case kill:
		return diskMedium{d.Kill()}
	case powerCut:
		return diskMedium{d.CutPower()}
	default:
		return diskMedium{tear(d.Disk, 10+rng.IntN(80), rng)}
	}
}

// memoryMedium is a memstore that knows what has been synced.
type memoryMedium struct {
	*memstore.Store
	mu       sync.Mutex
	versions []*memstore.Store // at the last sync, and after each batch since
}

func newMemoryMedium(s *memstore.Store) *memoryMedium {
	return &memoryMedium{Store: s, versions: []*memstore.Store{s.Clone()}}
}

func (m *memoryMedium) open() (storage.Store, error) { return m, nil }

func (m *memoryMedium) Apply(b *storage.Batch, d storage.Durability) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if d == storage.Synced {
		m.versions = nil
	}
	err := m.Store.Apply(b, d)
	m.versions = append(m.versions, m.Clone())
	return err
}

func (m *memoryMedium) Sync() error  { return m.Apply(&storage.Batch{}, storage.Synced) }
func (m *memoryMedium) Close() error { return m.Sync() }

func (m *memoryMedium) image(kind crashKind, rng *rand.Rand) medium {
	m.mu.Lock()
	defer m.mu.Unlock()
	survivor := 0
	switch kind {
	case kill:
		survivor = len(m.versions) - 1
	case tornTail:
		survivor = rng.IntN(len(m.versions))
	}
	return newMemoryMedium(m.versions[survivor].Clone())
}

// machine runs one process after another on a medium. A crash only takes an image of the medium: the
// process goes on to the end of its step, which shows what its call would have done.
type machine struct {
	store  storeKind
	medium medium

	mu      sync.Mutex
	plan    *crashPlan
	image   medium // set once it has crashed
	stalled atomic.Bool
}

// crashPlan is a crash that is to come.
type crashPlan struct {
	kind crashKind
	rng  *rand.Rand
	// It comes at the countdown's last change to a file if inFiles is set, and else just before or after a batch.
	countdown int
	inFiles   bool
	atRest    bool // it has no countdown
	// observe, if set, looks at the broker while the store stalls.
	observe func()
}

func newMachine(kind storeKind) *machine {
	if kind == inMemory {
		return &machine{store: kind, medium: newMemoryMedium(memstore.New())}
	}
	disk := simdisk.New()
	disk.MemoryBytes = 512 << 10
	return &machine{store: kind, medium: diskMedium{disk}}
}

func (m *machine) open() (storage.Store, error) {
	if disk, ok := m.medium.(diskMedium); ok {
		disk.Intercept(func(op simdisk.Op) error {
			if op.Changes() && m.countDown(true) != nil {
				m.crash()
			}
			return nil
		})
	}
	store, err := m.medium.open()
	return crashingStore{store, m}, err
}

func (m *machine) arm(plan *crashPlan) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.image == nil {
		m.plan = plan
	}
}

// countDown returns the plan if its moment has come.
func (m *machine) countDown(inFiles bool) *crashPlan {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.plan != nil && m.plan.inFiles == inFiles {
		m.plan.countdown--
		if m.plan.countdown == 0 {
			return m.plan
		}
	}
	return nil
}

func (m *machine) crash() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.image == nil && m.plan != nil {
		m.image = m.medium.image(m.plan.kind, m.plan.rng)
	}
}

func (m *machine) crashed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.image != nil
}

// reboot goes on from the image, and returns the plan that led to it. No process may be running.
func (m *machine) reboot() *crashPlan {
	plan := m.plan
	m.medium, m.image, m.plan = m.image, nil, nil
	return plan
}

type crashingStore struct {
	storage.Store
	machine *machine
}

func (c crashingStore) Apply(b *storage.Batch, d storage.Durability) error {
	c.mayCrash()
	defer c.mayCrash()
	return c.Store.Apply(b, d)
}

// mayCrash stalls before a crash, so that a call that does not wait for the store returns first.
func (c crashingStore) mayCrash() {
	plan := c.machine.countDown(false)
	if plan == nil {
		return
	}
	c.machine.stalled.Store(true)
	defer c.machine.stalled.Store(false)
	time.Sleep(time.Nanosecond)
	if plan.observe != nil {
		plan.observe()
	}
	c.machine.crash()
}
