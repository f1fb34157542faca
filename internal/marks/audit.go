package marks

import (
	"encoding/binary"

	"github.com/pocketmq/mq/internal/keys"
)

// Owner returns the owner of a stored mark, and whether the mark is well formed.
func Owner(key, stored []byte) (owner keys.ID, ok bool) {
	if len(key) < len(keys.Marks.ID(0)) || len(stored) < expirySize {
		return 0, false
	}
	return keys.ID(binary.BigEndian.Uint32(key[len(keys.Marks):])), true
}
