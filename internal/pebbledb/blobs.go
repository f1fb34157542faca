package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

// Pebble panics, perhaps on a goroutine of its own, when a blob file that it opens is missing or has a
// damaged footer. So both are found here first, and Pebble gets an error that it does not take for corruption.

const blobSuffix = ".blob"

var errUnreadableBlob = errors.New("a blob file cannot be read")

// blobFS checks each blob file as it is opened.
type blobFS struct{ *latchFS }

func (b blobFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := b.latchFS.Open(name, opts...)
	if !strings.HasSuffix(name, blobSuffix) {
		return f, err
	}
	if err == nil {
		if err = checkFooter(f); err == nil {
			return f, nil
		}
		_ = f.Close()
	}
	b.trip(fmt.Errorf("%w: %s: %w", storage.ErrCorrupt, name, err)) // an I/O error has tripped it already
	return nil, errUnreadableBlob
}

// checkFooter leaves f open.
func checkFooter(f vfs.File) error {
	readable, err := sstable.NewSimpleReadable(f)
	if err == nil {
		_, err = blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	}
	return err
}

// checkBlobs makes sure that each blob file in the manifest exists. Pebble does that only for tables.
func (d *DB) checkBlobs(db *pebble.DB) error {
	for file := range db.DebugCurrentVersion().BlobFiles.All() {
		if _, err := d.latch.Stat(d.latch.PathJoin(d.dir, file.Physical.FileNum.String()+blobSuffix)); err != nil {
			return err
		}
	}
	return nil
}
