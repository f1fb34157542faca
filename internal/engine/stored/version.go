package stored

import (
	"fmt"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// FormatVersion is the version of the keys and values that this release writes.
const FormatVersion = 2

// CheckStore refuses a store that is neither empty nor a broker's, or a member's, of a format that this release can read.
func CheckStore(store storage.Store) error {
	j := journal.New(store, nil, journal.Config{})
	stored, ok := j.Get(keys.Format)
	if !ok {
		if _, guard := j.Get(marks.GuardFormat); guard {
			return fmt.Errorf("%w: it belongs to a dedup.Guard", storage.ErrForeign)
		}
		_, fit := j.Get(keys.Replica) // which may be empty, or in the middle of a snapshot
		if !fit {
			fit = true
			j.Fail(store.Scan(storage.Range{}, func(_, _ []byte) bool { fit = false; return false }))
		}
		if !fit && j.Err() == nil {
			return fmt.Errorf("%w: it holds other data, or an unfinished backup", storage.ErrForeign)
		}
		return j.Err()
	}
	return keys.CheckVersion(stored, FormatVersion)
}
