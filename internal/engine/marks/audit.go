package marks

import "github.com/pocketmq/mq/internal/format/keys"

// Owner returns the owner of a stored mark, and whether the mark is well formed.
func Owner(key, stored []byte) (owner keys.ID, ok bool) {
	if _, ok := decode(stored); !ok || len(key) < len(keys.Marks.ID(0)) {
		return 0, false
	}
	return ownerOf(key), true
}
