package pebbledb

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file holds all that the package knows of Pebble beyond its documented API. Pebble has no call that checks a blob
// file or reads a damaged store, and it tells a filesystem what a file is for only by its name and category.
// internals_test.go compares each item with what Pebble does, and so fails if an upgrade changes one.

const (
	tableSuffix, blobSuffix, logSuffix = ".sst", ".blob", ".log"
	manifestPrefix                     = "MANIFEST-"
	// A pointer is an empty file whose name ends in its value, behind the last dot. Pebble calls it a marker.
	pointerPrefix, manifestPointerPrefix = "marker.", "marker.manifest."
	// logBlockBytes is the size of the blocks in a log file. Reading can begin at any of them.
	logBlockBytes = 32 << 10
)

// pointersTo returns the names of the files that make Pebble open a manifest.
func pointersTo(manifest string) []string {
	return []string{manifestPointerPrefix + "000001." + manifest, fmt.Sprintf("marker.format-version.000001.%03d", pebbleFormat)}
}

// isCompaction reports whether a file of this category is written to replace others.
func isCompaction(c vfs.DiskWriteCategory) bool {
	return c == "pebble-compaction" || c == "pebble-blob-file-rewrite"
}

// awaitsCompaction reports whether commits have stalled for a compaction, and not for a flush.
func awaitsCompaction(stall pebble.WriteStallBeginInfo) bool {
	return strings.Contains(stall.Reason, "L0")
}

// listBlobs returns the size of each blob file in the manifest, by its name.
func listBlobs(db *pebble.DB) map[string]uint64 {
	sizes := map[string]uint64{}
	for file := range db.DebugCurrentVersion().BlobFiles.All() {
		sizes[file.Physical.FileNum.String()+blobSuffix] = file.Physical.Size
	}
	return sizes
}

// listTables returns the tables in the manifest, oldest first.
func listTables(db *pebble.DB) (tables []table) {
	version := db.DebugCurrentVersion()
	for level := len(version.Levels) - 1; level >= 0; level-- {
		for meta := range version.Levels[level].All() { // which in level 0 is oldest first
			t := table{name: meta.TableBacking.DiskFileNum.String() + tableSuffix, oldest: meta.SmallestSeqNum, newest: meta.LargestSeqNum, listed: true}
			for _, reference := range meta.BlobReferences {
				number, _ := version.BlobFiles.Lookup(reference.FileID)
				t.blobs = append(t.blobs, number.String()+blobSuffix)
			}
			tables = append(tables, t)
		}
	}
	return tables
}

// captureHandles makes a table's iterator store each blob handle that it meets, instead of following it.
func captureHandles(into **blob.InlineHandle) sstable.TableBlobContext {
	return sstable.TableBlobContext{BlobHandleFn: capturing(sstable.DebugHandlesBlobContext.BlobHandleFn, into)}
}

// capturing is generic because Pebble does not export the type V.
func capturing[V any](decode func(blob.InlineHandlePreface, []byte) V, into **blob.InlineHandle) func(blob.InlineHandlePreface, []byte) V {
	return func(preface blob.InlineHandlePreface, rest []byte) V {
		*into = &blob.InlineHandle{InlineHandlePreface: preface, HandleSuffix: blob.DecodeHandleSuffix(rest)}
		return decode(preface, rest)
	}
}

// blobIndex says where the blocks of a blob file lie.
type blobIndex struct {
	blocks []block.Handle
	// moved is set in a file that has been rewritten. For each block of the original, it has the block that now holds its
	// values in the low half, and where they begin there in the high half.
	moved []uint64
}

// readIndex decodes the index itself. Pebble's ValueFetcher does not check that a handle lies within its file, and reads
// foreign memory if it does not. The layout is part of pebbleFormat.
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

// valueAt returns a row of a blob file's block, or nil if it has no such row.
func valueAt(values []byte, row int) []byte {
	var columns colblk.BlockDecoder
	columns.Init(values, 0)
	if row >= columns.Rows() {
		return nil
	}
	return columns.RawBytes(0).At(row)
}
