package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

// Pebble panics, perhaps on a goroutine of its own, when a blob file that it opens is missing or has a
// damaged footer, and when one that it rewrites has a damaged block. So all that is found here first, and
// Pebble gets an error that it does not take for corruption.

var errUnreadableBlob = errors.New("a blob file cannot be read")

// blobFS checks each blob file as it is opened, and before it is rewritten.
type blobFS struct {
	*failStopFS
	rewriting atomic.Pointer[string] // the input of a rewrite that has begun; there is one at a time
	checking  sync.Mutex
	damaged   atomic.Bool // such an input was
}

// Create is the first thing that a rewrite does without holding Pebble's lock, so its input is checked here.
func (b *blobFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(name, blobSuffix) {
		if err := b.checkRewrite(); err != nil {
			return nil, err
		}
	}
	return b.failStopFS.Create(name, c)
}

func (b *blobFS) checkRewrite() error {
	b.checking.Lock()
	defer b.checking.Unlock()
	input := b.rewriting.Swap(nil)
	if input == nil {
		return nil
	}
	f, err := b.open(*input, checkBlocks)
	if err != nil {
		b.damaged.Store(true)
		return err
	}
	return f.Close()
}

func (b *blobFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if !strings.HasSuffix(name, blobSuffix) {
		return b.failStopFS.Open(name, opts...)
	}
	return b.open(name, checkFooter, opts...)
}

func (b *blobFS) open(name string, check func(vfs.File) error, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := b.failStopFS.Open(name, opts...)
	if err == nil {
		err = check(f)
		if err == nil {
			return blobFile{f, b}, nil
		}
		_ = f.Close()
	}
	b.fail(fmt.Errorf("%w: %s: %w", storage.ErrCorrupt, name, err)) // an I/O error has failed the store already
	return nil, errUnreadableBlob
}

// blobFile stops the rewrite of a damaged file, in case it was a flush whose Create found the damage.
type blobFile struct {
	vfs.File
	fs *blobFS
}

func (f blobFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.fs.damaged.Load() {
		return 0, errUnreadableBlob
	}
	return f.File.ReadAt(p, offset)
}

// readerOf returns a reader that holds nothing but f.
func readerOf(f vfs.File) (*blob.FileReader, error) {
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return nil, err
	}
	return blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
}

func checkFooter(f vfs.File) error {
	_, err := readerOf(f)
	return err
}

func checkBlocks(f vfs.File) error {
	r, err := readerOf(f)
	if err != nil {
		return err
	}
	index, err := readIndex(r)
	if err != nil {
		return err
	}
	for _, at := range index.blocks {
		values, err := r.ReadValueBlock(context.Background(), block.NoReadEnv, nil, at)
		if err != nil {
			return err
		}
		values.Release()
	}
	return nil
}

func (d *database) rewriteBegins(info pebble.BlobFileRewriteInfo) {
	d.compactions.begin()
	d.blobs.rewriting.Store(new(d.path(info.Input.DiskFileNum.String() + blobSuffix)))
}

// checkFiles returns the names of the tables and blob files in the manifest. It makes sure that each blob file is there
// in its full length, which Pebble does only for tables.
func (d *database) checkFiles(db *pebble.DB) (map[string]bool, error) {
	names := map[string]bool{}
	for name, size := range listBlobs(db) {
		path := d.path(name)
		info, err := d.failStop.Stat(path)
		if err != nil {
			return nil, err
		}
		if uint64(info.Size()) != size {
			return nil, fmt.Errorf("%s has %d bytes instead of %d", path, info.Size(), size)
		}
		names[name] = true
	}
	levels, err := db.SSTables()
	for _, table := range slices.Concat(levels...) {
		names[table.BackingSSTNum.String()+tableSuffix] = true
	}
	return names, err
}
