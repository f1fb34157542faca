// Package simdisk is a disk in memory that tests can crash, fill, fail and damage.
package simdisk

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/pocketmq/mq/internal/pebbledb"
)

const dir = "/"

// Op is a filesystem operation that is about to happen.
type Op struct{ errorfs.Op }

// Changes reports whether the operation modifies or syncs the disk.
func (o Op) Changes() bool { return o.Kind.ReadOrWrite() == errorfs.OpIsWrite }

// Syncs reports whether the operation is an fsync of some kind.
func (o Op) Syncs() bool { return o.Kind == errorfs.OpFileSync || o.Kind == errorfs.OpFileSyncData }

// Opens reports whether the operation needs a file descriptor.
func (o Op) Opens() bool {
	return slices.Contains([]errorfs.OpKind{errorfs.OpCreate, errorfs.OpOpen, errorfs.OpOpenDir, errorfs.OpReuseForWrite, errorfs.OpList}, o.Kind)
}

// Removes reports whether the operation unlinks a file.
func (o Op) Removes() bool { return o.Kind == errorfs.OpRemove }

// Failure returns cause as the operating system would report it.
func (o Op) Failure(cause error) error {
	return &fs.PathError{Op: "simulated", Path: o.Path, Err: cause}
}

// Disk holds the files of one store.
type Disk struct {
	// MemoryBytes is the store's budget. A small one makes it flush and compact early.
	MemoryBytes int64

	mem  *vfs.MemFS
	hook atomic.Pointer[func(Op) error]
	space
}

// New returns an empty disk.
func New() *Disk { return &Disk{mem: vfs.NewCrashableMem()} }

// Open opens the store on the disk.
func (d *Disk) Open() (*pebbledb.Store, error) {
	faulty := faultyFS{errorfs.Wrap(limitedFS{d.mem, d}, errorfs.InjectorFunc(d.inject)), d}
	return pebbledb.Open(faulty, dir, pebbledb.Options{MemoryBytes: d.MemoryBytes})
}

func (d *Disk) inject(op errorfs.Op) error {
	if hook := d.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(Op{op})
	}
	return nil
}

// faultyFS also intercepts the operations on a reused log file, which errorfs lets through.
type faultyFS struct {
	vfs.FS
	disk *Disk
}

func (f faultyFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.ReuseForWrite(from, to, c)
	if err != nil {
		return nil, err
	}
	return errorfs.WrapFile(file, errorfs.InjectorFunc(func(op errorfs.Op) error {
		op.Path = to
		return f.disk.inject(op)
	})), nil
}

// Intercept calls hook before each operation, which fails with the error it returns. Nil removes it.
func (d *Disk) Intercept(hook func(Op) error) { d.hook.Store(&hook) }

// Kill returns the disk as the death of the process would leave it.
func (d *Disk) Kill() *Disk { return d.Tear(100, rand.New(rand.NewPCG(0, 0))) }

// CutPower returns the disk without anything that was not synced.
func (d *Disk) CutPower() *Disk { return d.Tear(0, nil) }

// Tear returns the disk after a power cut that the given share of the unsynced blocks and directory
// entries survived, in no particular order.
func (d *Disk) Tear(percent int, rng *rand.Rand) *Disk {
	return &Disk{MemoryBytes: d.MemoryBytes, mem: d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rng})}
}

// Files returns the sorted names that contain part.
func (d *Disk) Files(part string) []string {
	names, _ := d.mem.List(dir) // the root always exists
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, part) })
}

// Edit replaces the contents of a file.
func (d *Disk) Edit(name string, edit func([]byte) []byte) error {
	f, err := d.mem.Open(dir + name)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(f)
	err = errors.Join(err, f.Close())
	if err != nil {
		return err
	}
	f, err = d.mem.Create(dir+name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.Write(edit(data))
	return errors.Join(err, f.Sync(), f.Close())
}

// Remove deletes a file.
func (d *Disk) Remove(name string) error { return d.mem.Remove(dir + name) }
