package intake

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"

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
		return (&cursor{message: m}).fields(m.size, costsOf(of))
	}
	total = int64(m.size) // Base64 is unquoted before it is decoded.
	for i := range m.chunks {
		count := func(sign byte) int64 { return int64(bytes.Count(m.chunk(i), []byte{sign})) }
		total += count('{')*objectBytes + count(':')*(entryBytes-itemBytes) + count(',')*itemBytes
	}
	return total
}

// costs says what decoding allocates for each field of a type, by number.
type costs []fieldCost

type fieldCost struct {
	each, perByte int64
	inner         costs // of a field that is a message
}

var knownCosts sync.Map // by descriptor

// costsOf ends, since no type of the schemas holds itself.
func costsOf(of protoreflect.MessageDescriptor) costs {
	if known, ok := knownCosts.Load(of); ok {
		return known.(costs)
	}
	var all costs
	for i := range of.Fields().Len() {
		f := of.Fields().Get(i)
		for len(all) <= int(f.Number()) {
			all = append(all, fieldCost{})
		}
		switch cost := &all[f.Number()]; {
		case f.IsMap():
			cost.each = entryBytes
		case f.Message() != nil:
			cost.each, cost.inner = objectBytes, costsOf(f.Message())
		case !f.IsList():
		case f.Kind() == protoreflect.StringKind || f.Kind() == protoreflect.BytesKind:
			cost.each = itemBytes
		default:
			cost.each, cost.perByte = numberBytes, numberBytes
		}
	}
	knownCosts.Store(of, all)
	return all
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

// fields returns the cost of the fields up to an end. It stops at a malformed one, as decoding will.
func (c *cursor) fields(end int, of costs) (total int64) {
	for groups := 0; c.at < end; {
		number, typ, size, ok := c.next(end)
		if !ok {
			break
		}
		valueEnd := c.at + size
		switch {
		case typ == protowire.StartGroupType: // The schemas have none, so decoding skips all that is in it.
			groups++
		case typ == protowire.EndGroupType:
			groups--
		case groups == 0 && number > 0 && int(number) < len(of):
			cost := &of[number]
			total += cost.each + cost.perByte*int64(size)
			if cost.inner != nil {
				total += c.fields(valueEnd, cost.inner)
			}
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
