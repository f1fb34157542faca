package intake

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Codec is Connect's binary codec with a bound on what decoding allocates, since two bytes can stand for a large struct.
type Codec struct {
	// MaxFields is the most fields that a message may have, at all depths together. ErrTooMany refuses one with more.
	MaxFields  int
	ErrTooMany error
	// ObjectsOnly counts only the fields that are messages, and no entries of maps.
	ObjectsOnly bool
}

func (Codec) Name() string { return "proto" }

func (Codec) Marshal(m any) ([]byte, error) { return proto.Marshal(m.(proto.Message)) }

func (c Codec) Unmarshal(data []byte, into any) error {
	m := into.(proto.Message)
	if len(data) > 2*c.MaxFields && c.count(data, m.ProtoReflect().Descriptor(), c.MaxFields) > c.MaxFields {
		return c.ErrTooMany
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, m)
}

// count counts fields until there are more than limit. No type of the schemas holds itself.
func (c Codec) count(data []byte, of protoreflect.MessageDescriptor, limit int) (n int) {
	for len(data) > 0 && n <= limit {
		number, typ, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		f := of.Fields().ByNumber(number)
		switch nested := typ == protowire.BytesType && f != nil && f.Message() != nil; {
		case nested && (!c.ObjectsOnly || !f.IsMap()):
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			n += 1 + c.count(inner, f.Message(), limit-n)
		case !c.ObjectsOnly:
			n++
		}
		data = data[size:]
	}
	return n
}
