package engine

import (
	"bytes"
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

// checkFormat refuses a store that the engine cannot read. Any other gets the present version with the first commit, so
// no older release ever meets a newer value. Older values are read as they are.
func (e *Engine) checkFormat() error {
	if _, member := e.journal.Get(keys.Replica); member {
		return fmt.Errorf("%w that stands alone: it belongs to a member of a cluster; open it as one, or make a backup of the cluster", storage.ErrForeign)
	}
	if err := CheckStore(e.store); err != nil {
		return err
	}
	stored, ok := e.journal.Get(keys.Format)
	if version := keys.Version(FormatVersion); !bytes.Equal(stored, version) {
		e.journal.Set(keys.Format, version)
	}
	if !ok {
		e.meta.Clean = true
		e.saveMeta()
	}
	return nil
}
