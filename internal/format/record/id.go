package record

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// Epoch is 48 bits drawn at random each time a store is opened. It keeps IDs unique when a power cut
// or a restore makes a topic hand out the same sequence numbers again.
type Epoch uint64

// ID names a message for good: 6 bytes of epoch, 4 of topic and 6 of number. For a message that went
// straight into its topic the number is its sequence number, so the ID is neither stored nor indexed.
type ID [16]byte

// IDLength is the length of an ID as text.
const IDLength = 2 * len(ID{})

// unplaced marks the number of a message that had no place in its topic when it was sent.
const unplaced = 1 << 47

// SerialMask is the bits of a serial number that an ID keeps.
const SerialMask = unplaced - 1

// NewID returns the ID of the message at seq.
func NewID(epoch Epoch, topic keys.ID, seq uint64) (id ID) {
	binary.BigEndian.PutUint64(id[:], uint64(epoch)<<16|uint64(topic>>16))
	binary.BigEndian.PutUint64(id[8:], uint64(topic)<<48|seq)
	return id
}

// NewUnplacedID returns the ID of a delayed or half message, or of a transaction. Serial must be
// unique within the epoch.
func NewUnplacedID(epoch Epoch, topic keys.ID, serial uint64) ID {
	return NewID(epoch, topic, unplaced|serial&SerialMask)
}

// Seq returns where the message was first stored, if it went straight into its topic.
func (id ID) Seq() (seq uint64, ok bool) {
	seq = binary.BigEndian.Uint64(id[8:]) & (1<<48 - 1)
	return seq, seq < unplaced
}

// Shard returns the shard that has made the ID. It means nothing if a client has chosen that.
func (id ID) Shard() int { return int(id[6]) }

// IsOwnTx reports whether the ID has the form of a transaction's that no client has chosen.
func (id ID) IsOwnTx() bool {
	_, placed := id.Seq()
	return !placed && id[7]|id[8]|id[9] == 0
}

// AppendTo appends the ID as 32 hexadecimal digits.
func (id ID) AppendTo(b []byte) []byte {
	return codec.AppendHex64(codec.AppendHex64(b, binary.BigEndian.Uint64(id[:])), binary.BigEndian.Uint64(id[8:]))
}

func (id ID) String() string { return string(id.AppendTo(make([]byte, 0, IDLength))) }

// MaxIDLength is the longest ID that a client may choose.
const MaxIDLength = 128

func isHexID(s string) bool {
	return len(s) >= IDLength && len(s) <= MaxIDLength && strings.Trim(s, "0123456789abcdefABCDEF") == ""
}

// ParseID reverses String and [Payload.Name].
func ParseID(s string) (id ID, ok bool) {
	if !isHexID(s) {
		return id, false
	}
	return IDFor(s), true
}

// IDFor returns the ID that any text stands for. This can never change.
func IDFor(s string) (id ID) {
	if isHexID(s) {
		s = strings.ToLower(s)
		if len(s) == IDLength {
			_, _ = hex.Decode(id[:], []byte(s))
			return id
		}
	}
	sum := sha256.Sum256([]byte(s))
	return ID(sum[:len(id)])
}

// MovedID returns the ID that p carries, if it has one.
func (p Payload) MovedID() (id ID, ok bool) { return id, copy(id[:], p.Field(MovedID)) == len(id) }

// WithID returns a copy of p that keeps the given ID wherever it is stored.
func (p Payload) WithID(id ID) Payload { return p.With(MovedID, id[:]) }

// AsTombstone returns what is kept of a cancelled message: a copy with its ID and without its body, which is only for
// group 0. No group has that number.
func (p Payload) AsTombstone(id ID) Payload {
	return p[:len(p)-len(p.Body())].WithID(id).WithNumber(OnlyFor, 0)
}

// Cancelled reports whether p is a tombstone.
func (p Payload) Cancelled() bool { return p.Has(OnlyFor) && p.Number(OnlyFor) == 0 }
