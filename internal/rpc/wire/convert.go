package wire

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// To converts plain data to a message, field by field. A field goes to the one of the same name, whatever its case, and
// a list may stand for a message that has nothing else. A field that the schema lacks is left out, which
// TestEveryFieldCrossesTheWire reports.
func To[Message any](plain any) *Message {
	var m *Message
	toWire(reflect.ValueOf(&m).Elem(), reflect.ValueOf(plain))
	return m
}

// ToEach is To for the items of a list.
func ToEach[Message, Plain any](items []Plain) []*Message {
	return Each(items, func(plain Plain) *Message { return To[Message](plain) })
}

// FromEach reverses ToEach.
func FromEach[Plain any, Message proto.Message](items []Message) []Plain {
	return Each(items, func(m Message) Plain { return From[Plain](m) })
}

// From reverses To. It takes nil for the zero value.
func From[Plain any](m proto.Message) (plain Plain) {
	fromWire(reflect.ValueOf(&plain).Elem(), reflect.ValueOf(m))
	return plain
}

// wireNames has the other name that a plain field may have in the schema.
var wireNames = map[string]string{"ConsumerGroup": "Group", "Group": "MessageGroup", "Expr": "Expression"}

var durationType, timestampType = reflect.TypeFor[*durationpb.Duration](), reflect.TypeFor[*timestamppb.Timestamp]()

var idType, bytesType = reflect.TypeFor[record.ID](), reflect.TypeFor[[]byte]()

func toWire(to, plain reflect.Value) {
	switch t := to.Type(); {
	case t == durationType:
		to.Set(reflect.ValueOf(DurationOf(time.Duration(plain.Int()))))
	case t == timestampType && plain.CanInt():
		to.Set(reflect.ValueOf(TimeOf(plain.Int())))
	case t == timestampType:
		if at := plain.Interface().(time.Time); !at.IsZero() {
			to.Set(reflect.ValueOf(timestamppb.New(at)))
		}
	case t.Kind() == reflect.Pointer:
		to.Set(reflect.New(t.Elem()))
		eachField(plain, to.Elem(), func(plain, wired reflect.Value) { toWire(wired, plain) })
	case plain.Type() == idType:
		to.SetString(plain.Interface().(record.ID).String())
	case t.Kind() == reflect.Slice && t != bytesType:
		eachItem(to, plain, toWire)
	case t.Kind() == reflect.Int32:
		to.SetInt(int64(Narrow(int(plain.Int()))))
	case t == plain.Type(): // Convert would allocate.
		to.Set(plain)
	default:
		to.Set(plain.Convert(t))
	}
}

func fromWire(to, wired reflect.Value) {
	switch t := wired.Type(); {
	case wired.IsZero():
	case t == durationType:
		to.SetInt(int64(wired.Interface().(*durationpb.Duration).AsDuration()))
	case t == timestampType && to.CanInt():
		to.SetInt(Nanos(wired.Interface().(*timestamppb.Timestamp)))
	case t == timestampType:
		to.Set(reflect.ValueOf(backend.TimeOf(Nanos(wired.Interface().(*timestamppb.Timestamp)))))
	case t.Kind() == reflect.Pointer:
		eachField(to, wired.Elem(), fromWire)
	case to.Type() == idType:
		to.Set(reflect.ValueOf(idOf(wired.String())))
	case t.Kind() == reflect.Slice && t != bytesType:
		eachItem(to, wired, fromWire)
	case t == to.Type():
		to.Set(wired)
	default:
		to.Set(wired.Convert(to.Type()))
	}
}

// eachItem fills one list from another. An empty one stays nil.
func eachItem(to, from reflect.Value, convert func(to, from reflect.Value)) {
	to.Grow(from.Len())
	to.SetLen(from.Len())
	for i := range from.Len() {
		convert(to.Index(i), from.Index(i))
	}
}

// eachField visits the parts of plain data with those of a message that stand for them.
func eachField(plain, message reflect.Value, visit func(plain, wired reflect.Value)) {
	for _, p := range pairsOf(plain.Type(), message.Type()) {
		part := plain
		if p.plain != nil {
			part = plain.FieldByIndex(p.plain)
		}
		visit(part, message.FieldByIndex(p.wired))
	}
}

// fieldPair has the indexes of two fields that match. The plain one is nil for a whole list.
type fieldPair struct{ plain, wired []int }

var knownPairs sync.Map // by the two types

func pairsOf(plain, message reflect.Type) (pairs []fieldPair) {
	key := [2]reflect.Type{plain, message}
	if known, ok := knownPairs.Load(key); ok {
		return known.([]fieldPair)
	}
	wired := slices.DeleteFunc(reflect.VisibleFields(message), func(f reflect.StructField) bool { return !f.IsExported() })
	if plain.Kind() == reflect.Slice {
		pairs = []fieldPair{{wired: wired[0].Index}}
	} else {
		for _, f := range reflect.VisibleFields(plain) {
			i := slices.IndexFunc(wired, func(w reflect.StructField) bool {
				return strings.EqualFold(w.Name, f.Name) || w.Name == wireNames[f.Name]
			})
			if i >= 0 && !f.Anonymous {
				pairs = append(pairs, fieldPair{f.Index, wired[i].Index})
			}
		}
	}
	knownPairs.Store(key, pairs)
	return pairs
}
