package marks

import (
	"encoding/binary"

	"github.com/pocketmq/mq/internal/format/keys"
)

// The keys that a dedup.Guard keeps beside its marks. A broker's store has neither, and a guard's
// has no keys.Format, which is how each knows the other's.
var (
	GuardFormat = keys.Key("Df") // the format version
	GuardTime   = keys.Key("Dt") // the history of its steady time
)

const (
	timeSize = 8
	// hasPut is set in a stored expiry if the time of the Put follows. Format 1 has none.
	hasPut = 1 << 63
)

// mark is a stored value.
type mark struct {
	put, expires int64
	value        []byte
}

func (m mark) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(m.expires)|hasPut)
	b = binary.BigEndian.AppendUint64(b, uint64(m.put))
	return append(b, m.value...)
}

func decode(stored []byte) (m mark, ok bool) {
	if len(stored) < timeSize {
		return m, false
	}
	expiry, rest := binary.BigEndian.Uint64(stored), stored[timeSize:]
	if expiry&hasPut == 0 {
		return mark{expires: int64(expiry), value: rest}, true
	}
	if len(rest) < timeSize {
		return m, false
	}
	return mark{put: int64(binary.BigEndian.Uint64(rest)), expires: int64(expiry &^ hasPut), value: rest[timeSize:]}, true
}

// ownerOf returns the owner in a mark's key.
func ownerOf(at []byte) keys.ID { return keys.ID(binary.BigEndian.Uint32(at[len(keys.Marks):])) }

// Owner returns the owner of a stored mark, and whether the mark is well formed.
func Owner(key, stored []byte) (owner keys.ID, ok bool) {
	if _, ok := decode(stored); !ok || len(key) < len(keys.Marks.ID(0)) {
		return 0, false
	}
	return ownerOf(key), true
}

// Value returns what a stored mark holds, whether or not it has expired, or nil if it is malformed.
func Value(stored []byte) []byte {
	m, _ := decode(stored)
	return m.value
}
