package pebbledb

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pocketmq/mq/storage"
)

const (
	// MarkerName is the file that every store's directory has.
	MarkerName    = "POCKETMQ"
	markerTemp    = MarkerName + ".tmp"
	markerVersion = 1
)

// storeID is drawn when a store is created. Since no message can be expected to contain it, it
// also serves to find stamps in a damaged log.
type storeID [16]byte

// marker is the one-line file that makes a directory ours. It holds a lower bound on the length of
// the history, outside the files whose damage could shorten it.
type marker struct {
	id      storeID
	batches uint64
}

func newMarker() (m marker) {
	_, _ = rand.Read(m.id[:]) // never fails
	return m
}

func (m marker) String() string {
	line := fmt.Sprintf("PocketMQ store %d %x %d", markerVersion, m.id, m.batches)
	return fmt.Sprintf("%s %08x\n", line, crc32.ChecksumIEEE([]byte(line)))
}

func readMarker(disk vfs.FS, dir string) (m marker, err error) {
	path := disk.PathJoin(dir, MarkerName)
	f, err := disk.Open(path)
	if err != nil {
		return m, err
	}
	text, err := io.ReadAll(io.LimitReader(f, 256))
	err = errors.Join(err, f.Close())
	if err != nil {
		return m, err
	}
	var version int
	var id []byte
	_, err = fmt.Sscanf(string(text), "PocketMQ store %d %x %d", &version, &id, &m.batches)
	copy(m.id[:], id)
	fields, want := strings.Fields(string(text)), strings.Fields(m.String())
	// If all that follows the version fits ours, checksum included, then the version itself is damaged.
	ours := err == nil && len(fields) == len(want) && slices.Equal(fields[3:], want[3:])
	switch {
	case version > markerVersion && !ours:
		return m, fmt.Errorf("%w that this release can read: %q says file format %d, and the newest known is %d; upgrade PocketMQ",
			storage.ErrForeign, path, version, markerVersion)
	case !ours || !slices.Equal(fields, want):
		return m, fmt.Errorf("%w: %q fails its checksum", storage.ErrCorrupt, path)
	}
	return m, nil
}

// writeMarker replaces the marker atomically and durably.
func writeMarker(disk vfs.FS, dir string, m marker) error {
	temp := disk.PathJoin(dir, markerTemp)
	f, err := disk.Create(temp, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.WriteString(f, m.String())
	err = errors.Join(err, f.Sync(), f.Close())
	if err != nil {
		return err
	}
	if err := disk.Rename(temp, disk.PathJoin(dir, MarkerName)); err != nil {
		return err
	}
	return syncDir(disk, dir)
}

func syncDir(disk vfs.FS, dir string) error {
	d, err := disk.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
