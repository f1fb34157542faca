package pebbledb

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

// Pebble panics, perhaps on a goroutine of its own, when a blob file that it opens is missing or has a
// damaged footer, and when one that it rewrites has a damaged block. So all that is found here first, and
// Pebble gets an error that it does not take for corruption.

const (
	tableSuffix = ".sst"
	blobSuffix  = ".blob"
)

var errUnreadableBlob = errors.New("a blob file cannot be read")

// blobFS checks each blob file as it is opened, and before it is rewritten.
type blobFS struct {
	*latchFS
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
	return b.latchFS.Create(name, c)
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
		return b.latchFS.Open(name, opts...)
	}
	return b.open(name, checkFooter, opts...)
}

func (b *blobFS) open(name string, check func(vfs.File) error, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := b.latchFS.Open(name, opts...)
	if err == nil {
		err = check(f)
		if err == nil {
			return blobFile{f, b}, nil
		}
		_ = f.Close()
	}
	b.trip(fmt.Errorf("%w: %s: %w", storage.ErrCorrupt, name, err)) // an I/O error has tripped it already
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

// blobIndex says where the blocks of a blob file lie.
type blobIndex struct {
	blocks []block.Handle
	// moved is set in a file that has been rewritten. For each block of the original, it has the block that now holds its
	// values in the low half, and where they begin there in the high half.
	moved []uint64
}

// readIndex decodes the index itself, since Pebble does not export that. Its layout is part of pebbleFormat.
func readIndex(r *blob.FileReader) (index blobIndex, err error) {
	buffer, err := r.ReadIndexBlock(context.Background(), block.NoReadEnv, nil)
	if err != nil {
		return index, err
	}
	defer buffer.Release()
	const headerSize, movedColumn, offsetsColumn = 4, 0, 1
	var columns colblk.BlockDecoder
	columns.Init(buffer.BlockData(), headerSize)
	offsets := colblk.DecodeColumn(&columns, offsetsColumn, columns.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	for i := range columns.Rows() {
		index.blocks = append(index.blocks, block.Handle{Offset: offsets.At(i), Length: offsets.At(i+1) - offsets.At(i) - block.TrailerLen})
	}
	count := int(binary.LittleEndian.Uint32(buffer.BlockData()))
	moved := colblk.DecodeColumn(&columns, movedColumn, count, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	for i := range count {
		index.moved = append(index.moved, moved.At(i))
	}
	return index, nil
}

// locate returns the block that a handle's number stands for, and the row at which its values begin.
func (x blobIndex) locate(number int) (at block.Handle, first int, ok bool) {
	physical := uint64(number)
	if len(x.moved) > 0 {
		if number >= len(x.moved) {
			return at, 0, false
		}
		physical, first = x.moved[number]&math.MaxUint32, int(x.moved[number]>>32)
	}
	if physical >= uint64(len(x.blocks)) {
		return at, 0, false
	}
	return x.blocks[physical], first, true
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

func (d *DB) blobPath(number fmt.Stringer) string {
	return d.latch.PathJoin(d.dir, number.String()+blobSuffix)
}

func (d *DB) rewriteBegins(info pebble.BlobFileRewriteInfo) {
	d.compactions.begin()
	d.blobs.rewriting.Store(new(d.blobPath(info.Input.DiskFileNum)))
}

// checkFiles returns the names of the tables and blob files in the manifest. It makes sure that each blob file is there
// in its full length, which Pebble does only for tables.
func (d *DB) checkFiles(db *pebble.DB) (map[string]bool, error) {
	names := map[string]bool{}
	for file := range db.DebugCurrentVersion().BlobFiles.All() {
		path := d.blobPath(file.Physical.FileNum)
		info, err := d.latch.Stat(path)
		if err != nil {
			return nil, err
		}
		if uint64(info.Size()) != file.Physical.Size {
			return nil, fmt.Errorf("%s has %d bytes instead of %d", path, info.Size(), file.Physical.Size)
		}
		names[d.latch.PathBase(path)] = true
	}
	levels, err := db.SSTables()
	for _, table := range slices.Concat(levels...) {
		names[table.BackingSSTNum.String()+tableSuffix] = true
	}
	return names, err
}
