//go:build linux

package main

import (
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/testing/nodedisk"
	"github.com/pocketmq/mq/storage"
)

// The simulated disk is slow, so that twelve of them are the limit before two cores are.
const (
	syncTime       = time.Millisecond
	bytesPerSecond = 8_000_000
)

// device is the simulated disk of a node, which all of its stores share. It does one thing at a time, in the order of the calls.
// A write returns at once, as to a page cache, and a sync waits for all that came before it. Reads are free.
type device struct {
	nodedisk.Memory

	mu     sync.Mutex
	idleAt time.Time     // when it will have done all that it has been given
	busy   time.Duration // in all
}

func (d *device) Open(shard int, cacheBytes int64) (replica.Stores, error) {
	s, err := d.Memory.Open(shard, cacheBytes)
	s.State, s.Log = chargedState{charged{s.State, d}, s.State}, charged{s.Log, d}
	return s, err
}

// occupy gives the device some work, and returns when that will be done.
func (d *device) occupy(work time.Duration) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); now.After(d.idleAt) {
		d.idleAt = now
	}
	d.idleAt = d.idleAt.Add(work)
	d.busy += work
	return d.idleAt
}

func (d *device) write(bytes int) { d.occupy(time.Duration(bytes) * time.Second / bytesPerSecond) }

func (d *device) sync() { time.Sleep(time.Until(d.occupy(syncTime))) }

// usage returns the length of all work so far, and whether that is done.
func (d *device) usage() (busy time.Duration, idle bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.busy, !time.Now().Before(d.idleAt)
}

// charged is a store whose writes take a device's time.
type charged struct {
	storage.Store
	device *device
}

type chargedState struct {
	charged
	storage.Snapshotter
}

func (s charged) Apply(b *storage.Batch, d storage.Durability) error {
	s.device.write(b.Size())
	if d == storage.Synced {
		s.device.sync()
	}
	return s.Store.Apply(b, d)
}

func (s charged) Sync() error {
	s.device.sync()
	return s.Store.Sync()
}
