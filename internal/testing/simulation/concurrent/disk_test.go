package concurrent

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/internal/testing/simdisk"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

type storeKind string

const (
	inMemory storeKind = "memory"
	onPebble storeKind = "pebble"
)

type crashKind string

const (
	kill     crashKind = "kill"
	powerCut crashKind = "power cut"
	tornTail crashKind = "torn tail"
)

// diskFault is an error that passes.
type diskFault string

const (
	noFault       diskFault = ""
	filledByOther diskFault = "disk filled by somebody else"
	noDescriptors diskFault = "no file descriptors"
	failedUnlink  diskFault = "failed unlink"
	failedSync    diskFault = "failed sync"
)

// disk holds one store, and outlives a process.
type disk interface {
	open(*process) (replica.State, error)
	// image returns what a crash at this moment would leave, on a disk of the same size and without a fault.
	image(crashKind, *random) disk
	// setFault makes operations fail until it is called with noFault.
	setFault(diskFault)
	// failures counts the operations that have failed, for a fault or for lack of room.
	failures() int64
	used() int64
}

// newDisk returns an empty disk. With a capacity of zero it has no limit.
func newDisk(kind storeKind, capacity, memoryBytes int64) disk {
	if kind == inMemory {
		return &memoryDisk{now: memstore.New(), capacity: capacity}
	}
	files := simdisk.New()
	files.MemoryBytes = memoryBytes
	return newPebbleDisk(files, capacity)
}

// pebbleDisk has the files of the real store.
type pebbleDisk struct {
	*simdisk.Disk
	capacity int64
	fault    atomic.Value // of diskFault
	injected atomic.Int64
}

func newPebbleDisk(files *simdisk.Disk, capacity int64) *pebbleDisk {
	d := &pebbleDisk{Disk: files, capacity: capacity}
	d.setFault(noFault)
	return d
}

func (d *pebbleDisk) open(p *process) (replica.State, error) {
	d.Intercept(func(op simdisk.Op) error {
		if op.Changes() {
			p.diskStep()
		}
		var cause error
		switch fault := d.fault.Load(); {
		case fault == noDescriptors && op.Opens():
			cause = syscall.EMFILE
		case fault == failedUnlink && op.Removes(), fault == failedSync && op.Syncs():
			cause = syscall.EIO
		default:
			return nil
		}
		d.injected.Add(1)
		return op.Failure(cause)
	})
	db, err := d.Open()
	if err != nil {
		return nil, err
	}
	return pebbleStore{db, p}, nil
}

type pebbleStore struct {
	*pebbledb.Store
	process *process
}

func (s pebbleStore) Apply(b *storage.Batch, d storage.Durability) error {
	return s.process.commit(b, func() error { return s.Store.Apply(b, d) })
}

func (d *pebbleDisk) image(kind crashKind, r *random) disk {
	percent := map[crashKind]int{kill: 100, powerCut: 0, tornTail: 10 + r.IntN(80)}[kind]
	return newPebbleDisk(d.Tear(percent, rand.New(rand.NewPCG(r.Uint64(), 0))), d.capacity)
}

func (d *pebbleDisk) setFault(f diskFault) {
	d.fault.Store(f)
	if f == filledByOther {
		d.SetCapacity(1)
	} else {
		d.SetCapacity(d.capacity)
	}
}

func (d *pebbleDisk) failures() int64 { return d.injected.Load() + d.Overflows() }
func (d *pebbleDisk) used() int64     { return d.Size("") }

// memoryDisk is a memstore that knows what has been synced. A crash costs next to nothing on it. A batch needs room
// for all that it writes, and what it deletes is free afterwards.
type memoryDisk struct {
	mu       sync.Mutex
	now      *memstore.Store
	before   []*memstore.Store // each batch that has not been synced
	capacity int64
	atMost   int64 // bounds what is used, once measured is set
	measured bool
	fault    diskFault
	failed   int64
}

func (d *memoryDisk) open(p *process) (replica.State, error) {
	s := &memoryStore{Store: d.now, disk: d, process: p}
	if err := s.Sync(); err != nil {
		return nil, err
	}
	return s, nil
}

func (d *memoryDisk) image(kind crashKind, r *random) disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	kept := map[crashKind]int{kill: len(d.before), powerCut: 0, tornTail: r.IntN(len(d.before) + 1)}[kind]
	return &memoryDisk{now: append(d.before, d.now)[kept].Clone(), capacity: d.capacity}
}

func (d *memoryDisk) setFault(f diskFault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = f
}

func (d *memoryDisk) failures() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failed
}

func (d *memoryDisk) used() (n int64) {
	_ = d.now.Scan(storage.Range{}, func(key, value []byte) bool { // It is never closed.
		n += int64(len(key) + len(value))
		return true
	})
	return n
}

func (d *memoryDisk) fits(size int64) bool {
	if d.capacity > 0 && (!d.measured || d.atMost+size > d.capacity) {
		d.atMost = d.used()
		d.measured = true
	}
	d.atMost += size
	return d.capacity == 0 || d.atMost <= d.capacity
}

// memoryStore is a memoryDisk that is open. Like the real store it refuses all writes after one has failed,
// until it is reopened.
type memoryStore struct {
	*memstore.Store
	disk    *memoryDisk
	process *process
	err     error // under the disk's lock
}

func (s *memoryStore) Apply(b *storage.Batch, d storage.Durability) error {
	return s.process.commit(b, func() error {
		if err := s.write(b); err != nil || d < storage.Synced {
			return err
		}
		return s.Sync()
	})
}

func (s *memoryStore) fail(cause error) error {
	s.disk.failed++
	s.err = cause
	return cause
}

func (s *memoryStore) write(b *storage.Batch) error {
	d := s.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case s.err != nil:
		return s.err
	case d.fault == noDescriptors:
		return s.fail(syscall.EMFILE)
	case d.fault == filledByOther || !d.fits(int64(b.Size())):
		return s.fail(syscall.ENOSPC)
	}
	d.before = append(d.before, d.now.Clone())
	return d.now.Apply(b, storage.Written)
}

func (s *memoryStore) Sync() error {
	s.process.diskStep()
	d := s.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case s.err != nil:
		return s.err
	case d.fault == failedSync:
		return s.fail(syscall.EIO)
	}
	d.before = nil
	return nil
}

func (s *memoryStore) Reopen() error {
	s.disk.mu.Lock()
	s.err = nil
	s.disk.mu.Unlock()
	return s.Sync()
}

func (s *memoryStore) Compact(context.Context, []byte, []byte) error { return nil }

func (s *memoryStore) FreeBytes() (int64, error) {
	d := s.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.fault == filledByOther:
		return 0, nil
	case d.capacity == 0:
		return math.MaxInt64, nil
	}
	return d.capacity - d.used(), nil
}

func (s *memoryStore) Close() error {
	_ = s.Sync() // The real store too reports a failure only once.
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	s.err = storage.ErrClosed
	return nil
}
