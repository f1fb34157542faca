package wire

import (
	"bytes"
	"cmp"
	"fmt"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

const (
	// MaxRequestBytes holds the largest batch, with the topic of each message.
	MaxRequestBytes = 160 << 20
	// envelopeBytes is room for the fields that a client adds after its check.
	envelopeBytes = 1 << 10
	// maxObjects bounds what decoding a request allocates, since two bytes can stand for a large struct.
	maxObjects = 6 * backend.MaxBatchLength
)

var errTooManyObjects = fmt.Errorf("%w: the request has more than %d objects", errs.ErrTooLarge, maxObjects)

// CheckSize lets a client refuse a request that the server would not read.
func CheckSize(request proto.Message) error {
	if size := proto.Size(request); size > MaxRequestBytes-envelopeBytes {
		return fmt.Errorf("%w: the request has %d bytes, and the limit is %d", errs.ErrTooLarge, size, MaxRequestBytes-envelopeBytes)
	}
	return nil
}

// CheckOutcomes is CheckSize for the outcomes of one request.
func CheckOutcomes(outcomes []*Outcome) error {
	sends := 0
	for _, o := range outcomes {
		sends += len(o.GetSends())
	}
	return cmp.Or(backend.CheckBatchLength(max(len(outcomes), sends)), CheckSize(&SettleRequest{Outcomes: outcomes}))
}

// ServerCodecs reads requests within the limits, and none that are compressed.
func ServerCodecs() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithReadMaxBytes(MaxRequestBytes), connect.WithCompression("gzip", nil, nil),
		connect.WithCodec(binaryCodec{}), connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
	)
}

type binaryCodec struct{}

func (binaryCodec) Name() string { return "proto" }

func (c binaryCodec) Marshal(m any) ([]byte, error) { return c.MarshalAppend(nil, m) }

func (binaryCodec) MarshalAppend(b []byte, m any) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(b, m.(proto.Message))
}

func (binaryCodec) Unmarshal(data []byte, into any) error {
	m := into.(proto.Message)
	if len(data) > 2*maxObjects && countObjects(data, m.ProtoReflect().Descriptor(), maxObjects) > maxObjects {
		return errTooManyObjects
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, m)
}

// countObjects counts the messages within one, until there are more than limit. No type of the schema holds itself.
func countObjects(data []byte, of protoreflect.MessageDescriptor, limit int) (count int) {
	for len(data) > 0 && count <= limit {
		number, typ, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if f := of.Fields().ByNumber(number); typ == protowire.BytesType && f != nil && f.Message() != nil && !f.IsMap() {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			count += 1 + countObjects(inner, f.Message(), limit-count)
		}
		data = data[size:]
	}
	return count
}

// jsonCodec refuses unknown fields, unlike Connect's own: a mistyped selection would purge everything.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (jsonCodec) Marshal(m any) ([]byte, error) {
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.(proto.Message))
}

func (jsonCodec) Unmarshal(data []byte, into any) error {
	if bytes.Count(data, []byte("{")) > maxObjects {
		return errTooManyObjects
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	return protojson.Unmarshal(data, into.(proto.Message))
}
