package pebbledb

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// maxOpenBlobs bounds the files that a blobReader holds.
const maxOpenBlobs = 64

var errNoSuchValue = errors.New("the blob file has no such value")

// blobReader reads single values. Unlike Pebble's, it checks that a handle lies within its file.
type blobReader struct {
	disk vfs.FS
	open map[string]*openBlob
}

type openBlob struct {
	file   vfs.File
	reader *blob.FileReader
	index  blobIndex
}

// value fails with errUnreadableBlob if the file has no value that can be read.
func (b *blobReader) value(path string, h *blob.InlineHandle) (value []byte, err error) {
	f, err := b.get(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadableBlob, err)
	}
	at, first, ok := f.index.locate(int(h.BlockID))
	if !ok {
		return nil, errNoSuchValue
	}
	values, err := f.reader.ReadValueBlock(context.Background(), block.NoReadEnv, nil, at)
	if err != nil {
		return nil, err
	}
	defer values.Release()
	value = valueAt(values.BlockData(), first+int(h.ValueID))
	if len(value) != int(h.ValueLen) {
		return nil, errNoSuchValue
	}
	return bytes.Clone(value), nil
}

func (b *blobReader) get(path string) (*openBlob, error) {
	if f := b.open[path]; f != nil {
		return f, nil
	}
	if b.open == nil || len(b.open) == maxOpenBlobs {
		b.close()
	}
	file, err := b.disk.Open(path)
	if err != nil {
		return nil, err
	}
	f := &openBlob{file: file}
	f.reader, err = readerOf(file)
	if err == nil {
		f.index, err = readIndex(f.reader)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	b.open[path] = f
	return f, nil
}

func (b *blobReader) close() {
	for _, f := range b.open {
		_ = f.file.Close() // It was only read.
	}
	b.open = map[string]*openBlob{}
}
