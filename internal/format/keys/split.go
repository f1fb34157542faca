package keys

import (
	"bytes"
	"encoding/binary"
)

// Split reverses In: it takes apart a key that lies under a topic or subscription.
func Split(key []byte) (id ID, t Table, rest []byte, ok bool) {
	prefix := Of(0)
	n := len(prefix)
	if len(key) <= n || !bytes.HasPrefix(key, prefix[:n-4]) {
		return 0, 0, nil, false
	}
	return ID(binary.BigEndian.Uint32(key[n-4:])), Table(key[n]), key[n+1:], true
}
