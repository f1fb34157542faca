// Package record encodes messages. A message is encoded once, when it is sent, and decoded once for
// each delivery; in between, the engine looks only at the fields that it needs.
package record

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/mqtype"
)

// Field is an optional part of a message.
type Field uint16

// The fields, in their stored order. A sender may set those in SenderFields; the engine adds the rest.
const (
	Group        Field = 1 << 0  // text
	Tag          Field = 1 << 1  // text
	Keys         Field = 1 << 2  // a series of texts
	Properties   Field = 1 << 3  // a series of names and values
	DedupKey     Field = 1 << 4  // text
	FromRocketMQ Field = 1 << 5  // what a RocketMQ client has said of it, as a Client
	DeliverAt    Field = 1 << 6  // Unix nanoseconds
	MovedID      Field = 1 << 7  // the ID of a message that does not lie where it was first stored, or whose client chose it
	Dead         Field = 1 << 8  // a DeadLetter
	OnlyFor      Field = 1 << 9  // the number of the one consumer group that may receive it
	Priority     Field = 1 << 10 // a number up to MaxPriority
	Tenant       Field = 1 << 11 // text
	DedupMode    Field = 1 << 12 // an mqtype.DedupMode

	// Class is the fields that decide whose turn it is.
	Class = Priority | Tenant

	allFields    = DedupMode<<1 - 1
	SenderFields = Group | Tag | Keys | Properties | DedupKey | FromRocketMQ | Priority | Tenant | DedupMode
)

// MaxPriority is the highest priority. The lowest is zero.
const MaxPriority = 9

// Payload is an encoded message: two bytes that say which fields it has, each of those behind its
// length, and then the body. Its methods tolerate any bytes, and return slices of it.
type Payload []byte

var plain = Payload{0, 0}

// Header is the fields that a sender sets.
type Header struct {
	Group, Tag string
	Keys       []string
	Properties map[string]string
	DedupKey   string
	Priority   int64
	Tenant     string
	DedupMode  mqtype.DedupMode
}

// Encode returns the fields as a payload without a body.
func (h Header) Encode() Payload {
	if len(h.Group)+len(h.Tag)+len(h.Keys)+len(h.Properties)+len(h.DedupKey)+len(h.Tenant) == 0 && h.Priority == 0 && h.DedupMode == 0 {
		return plain
	}
	var buf [256]byte
	var list [128]byte
	w := codec.Writer(buf[:2])
	w = put(w, Group, h.Group)
	w = put(w, Tag, h.Tag)
	w = put(w, Keys, appendKeys(list[:0], h.Keys))
	w = put(w, Properties, appendProperties(list[:0], h.Properties))
	w = put(w, DedupKey, h.DedupKey)
	w = putNumber(w, Priority, h.Priority)
	w = put(w, Tenant, h.Tenant)
	w = putNumber(w, DedupMode, int64(h.DedupMode))
	return bytes.Clone(w)
}

func appendKeys(w codec.Writer, keys []string) codec.Writer {
	for _, key := range keys {
		w = w.Text(key)
	}
	return w
}

func appendProperties(w codec.Writer, properties map[string]string) codec.Writer {
	names := make([]string, 0, 16) // So few stay on the stack.
	for name := range properties {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		w = w.Text(name).Text(properties[name])
	}
	return w
}

// maxSharedBytes is the size up to which the texts of a head share one allocation, which any of them keeps in memory.
const maxSharedBytes = 512

// Header reverses Encode. It copies the fields.
func (p Payload) Header() (h Header) {
	if !p.Has(SenderFields &^ FromRocketMQ) {
		return h
	}
	head := p[:len(p)-len(p.Body())]
	var shared string
	if len(head) <= maxSharedBytes {
		shared = string(head)
	}
	text := func(r *codec.Reader, end int) string { // The reader's bytes end at this place in head.
		b := r.Bytes()
		if shared == "" {
			return string(b)
		}
		end -= len(r.Rest())
		return shared[end-len(b) : end]
	}
	r := head.skip(0)
	for present := p.Fields() & allFields; present != 0; present &= present - 1 {
		switch present & -present {
		case Group:
			h.Group = text(&r, len(head))
		case Tag:
			h.Tag = text(&r, len(head))
		case Keys:
			for list := codec.Read(r.Bytes()); len(list.Rest()) > 0; {
				h.Keys = append(h.Keys, text(&list, len(head)-len(r.Rest())))
			}
		case Properties:
			h.Properties = map[string]string{}
			for list, end := codec.Read(r.Bytes()), len(head)-len(r.Rest()); len(list.Rest()) > 0; {
				name := text(&list, end)
				h.Properties[name] = text(&list, end)
			}
		case DedupKey:
			h.DedupKey = text(&r, len(head))
		case Tenant:
			h.Tenant = text(&r, len(head))
		default:
			r.Bytes()
		}
	}
	h.Priority, h.DedupMode = p.Number(Priority), p.DedupMode()
	return h
}

// put adds a field to a payload that has no body yet, unless the value is empty. The field goes to its place among those
// that are there, so they may be put in any order.
func put[T ~string | ~[]byte](w codec.Writer, f Field, value T) codec.Writer {
	if len(value) == 0 {
		return w
	}
	var later []byte
	if Payload(w).Fields() > f {
		r := Payload(w).skip(f - 1)
		later = slices.Clone(r.Rest())
		w = w[:len(w)-len(later)]
	}
	binary.LittleEndian.PutUint16(w, uint16(Payload(w).Fields()|f))
	w = append(w.Uint(uint64(len(value))), value...)
	return append(w, later...)
}

// putNumber is put for a numeric field, which is left out if it is zero.
func putNumber(w codec.Writer, f Field, n int64) codec.Writer {
	if n == 0 {
		return w
	}
	var number [10]byte
	return put(w, f, codec.Writer(number[:0]).Int(n))
}

// Fields returns the set of fields that are present.
func (p Payload) Fields() Field {
	if len(p) < 2 {
		return 0
	}
	return Field(binary.LittleEndian.Uint16(p))
}

// Has reports whether any of the fields is present.
func (p Payload) Has(fields Field) bool { return p.Fields()&fields != 0 }

// skip returns a reader that stands behind the given leading fields.
func (p Payload) skip(fields Field) codec.Reader {
	r := codec.Read(p[min(2, len(p)):])
	for present := p.Fields() & fields; present != 0; present &= present - 1 {
		r.Bytes()
	}
	return r
}

// Field returns a field's bytes, or nil.
func (p Payload) Field(f Field) []byte {
	if !p.Has(f) {
		return nil
	}
	r := p.skip(f - 1)
	return r.Bytes()
}

// Number returns a numeric field, or 0.
func (p Payload) Number(f Field) int64 {
	r := codec.Read(p.Field(f))
	return r.Int()
}

// DedupMode returns the field of that name.
func (p Payload) DedupMode() mqtype.DedupMode { return mqtype.DedupMode(p.Number(DedupMode)) }

// Body returns the body.
func (p Payload) Body() []byte {
	r := p.skip(allFields)
	return r.Rest()
}

// Valid reports whether p is well formed.
func (p Payload) Valid() bool {
	r := p.skip(allFields)
	return len(p) >= 2 && !p.Has(^allFields) && r.OK()
}

// ValidHead reports whether p has the form that Header.Encode and WithClient give. In any other, one reader could find a
// field or a value where another finds none.
func (p Payload) ValidHead() bool {
	if len(p) < 2 || p.Has(^SenderFields) {
		return false
	}
	r := p.skip(0)
	for present := p.Fields(); present != 0; present &= present - 1 {
		if !validField(present&-present, r.Bytes()) {
			return false
		}
	}
	return len(r.Rest()) == 0
}

func validField(f Field, value []byte) bool {
	r := codec.Read(value)
	switch f {
	case Keys:
		for len(r.Rest()) > 0 {
			r.Bytes()
		}
	case Properties:
		for last := []byte(nil); len(r.Rest()) > 0; r.Bytes() {
			name := r.Bytes()
			if last != nil && bytes.Compare(last, name) >= 0 {
				return false
			}
			last = name
		}
	case Priority, DedupMode:
		return r.Int() != 0 && len(r.Rest()) == 0
	case FromRocketMQ:
		return validClient(value)
	}
	return len(value) > 0 && r.OK()
}

// With returns a copy of p in which f has the given value. An empty value removes the field.
func (p Payload) With(f Field, value []byte) Payload {
	w := make(codec.Writer, 2, len(p)+len(value)+4)
	for each := Field(1); each <= allFields; each <<= 1 {
		if each == f {
			w = put(w, f, value)
		} else {
			w = put(w, each, p.Field(each))
		}
	}
	return append(Payload(w), p.Body()...)
}

// WithNumber is With for a numeric field.
func (p Payload) WithNumber(f Field, n int64) Payload { return p.With(f, codec.Writer(nil).Int(n)) }

// EachKey yields the message's keys.
func (p Payload) EachKey() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := codec.Read(p.Field(Keys)); len(r.Rest()) > 0; {
			if !yield(r.Bytes()) {
				return
			}
		}
	}
}

// EachProperty yields the names and values of the message's properties.
func (p Payload) EachProperty() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for r := codec.Read(p.Field(Properties)); len(r.Rest()) > 0; {
			if !yield(r.Bytes(), r.Bytes()) {
				return
			}
		}
	}
}
