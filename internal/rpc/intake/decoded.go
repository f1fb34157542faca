package intake

import (
	"bytes"
	"encoding/binary"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// What decoding allocates for two or three bytes on the wire, with the growth of lists and maps, and with the
// conversion to the backend's types.
const (
	objectBytes = 384
	entryBytes  = 96
	itemBytes   = 48
	numberBytes = 16
)

// decodedBytes estimates what decoding the message allocates beyond its own bytes. A nil type stands for JSON.
func (m *message) decodedBytes(of protoreflect.MessageDescriptor) (total int64) {
	if m.size <= SmallBytes {
		return 0
	}
	if of != nil {
		return (&cursor{message: m}).fields(m.size, of)
	}
	total = int64(m.size) // Base64 is unquoted before it is decoded.
	for i := range m.chunks {
		count := func(sign byte) int64 { return int64(bytes.Count(m.chunk(i), []byte{sign})) }
		total += count('{')*objectBytes + count(':')*(entryBytes-itemBytes) + count(',')*itemBytes
	}
	return total
}

// cursor walks a message in the binary format, without consuming it.
type cursor struct {
	*message
	at int
}

func (c *cursor) ReadByte() (byte, error) {
	if c.at >= c.size {
		return 0, io.ErrUnexpectedEOF
	}
	b := c.chunks[c.at/chunkBytes][c.at%chunkBytes]
	c.at++
	return b, nil
}

// fields returns the cost of the fields up to an end. It stops at a malformed one, as decoding will. No type of the
// schemas holds itself, so the depth is bounded.
func (c *cursor) fields(end int, of protoreflect.MessageDescriptor) (total int64) {
	fields := of.Fields()
	for groups := 0; c.at < end; {
		number, typ, size, ok := c.next(end)
		if !ok {
			break
		}
		valueEnd := c.at + size
		switch f := fields.ByNumber(number); {
		case typ == protowire.StartGroupType: // The schemas have none, so decoding skips all that is in it.
			groups++
		case typ == protowire.EndGroupType:
			groups--
		case f == nil || groups > 0:
		case f.IsMap():
			total += entryBytes
		case f.Message() != nil:
			total += objectBytes + c.fields(valueEnd, f.Message())
		case !f.IsList():
		case f.Kind() == protoreflect.StringKind || f.Kind() == protoreflect.BytesKind:
			total += itemBytes
		default:
			total += numberBytes * int64(max(size, 1))
		}
		c.at = valueEnd
	}
	return total
}

// next moves past a field's tag and any varint that follows it, and returns how many bytes of the field are left.
func (c *cursor) next(end int) (_ protowire.Number, _ protowire.Type, size int, ok bool) {
	tag, err := binary.ReadUvarint(c)
	number, typ := protowire.DecodeTag(tag)
	var left uint64
	switch {
	case err != nil:
	case typ == protowire.VarintType:
		_, err = binary.ReadUvarint(c)
	case typ == protowire.BytesType:
		left, err = binary.ReadUvarint(c)
	case typ == protowire.Fixed32Type:
		left = 4
	case typ == protowire.Fixed64Type:
		left = 8
	}
	return number, typ, int(left), err == nil && c.at <= end && left <= uint64(end-c.at)
}
