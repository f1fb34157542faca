package pebbledb

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pocketmq/mq/storage"
)

// historyKey holds the sum of all stamps.
var historyKey = []byte{'h'}

// stamp is added to every batch. Pebble merges the stamps into one, in which count falls short of
// batch if batches are missing from the middle of the history.
type stamp struct {
	id     storeID
	batch  uint64 // this batch's number, from 1
	count  uint64 // how many stamps were merged into this one
	synced uint64 // a batch that was on the disk when this one was written
}

const stampSize = len(storeID{}) + 4*8

// appendTo writes synced twice, the second time inverted, because syncedIn reads it without the
// protection of Pebble's checksums.
func (s *stamp) appendTo(b []byte) []byte {
	b = append(b, s.id[:]...)
	for _, n := range [...]uint64{s.batch, s.count, s.synced, ^s.synced} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}

func parseStamp(b []byte) (s stamp, ok bool) {
	if len(b) < stampSize {
		return s, false
	}
	b = b[copy(s.id[:], b):]
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
	s.batch, s.count, s.synced = field(0), field(1), field(2)
	return s, s.synced == ^field(3)
}

var historyMerger = &pebble.Merger{
	Name: "pocketmq.history",
	Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		sum := new(stamp)
		return sum, sum.MergeNewer(value)
	},
}

func (s *stamp) MergeNewer(value []byte) error {
	other, ok := parseStamp(value)
	if !ok {
		return fmt.Errorf("%w: malformed history stamp", storage.ErrCorrupt)
	}
	s.id, s.batch, s.count = other.id, max(s.batch, other.batch), s.count+other.count
	return nil
}

func (s *stamp) MergeOlder(value []byte) error { return s.MergeNewer(value) }

func (s *stamp) Finish(bool) ([]byte, io.Closer, error) { return s.appendTo(nil), nil, nil }
