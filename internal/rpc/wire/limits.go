package wire

import (
	"bytes"
	"cmp"
	"fmt"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/intake"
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
	count, sends := 0, 0
	for _, o := range outcomes {
		count += max(len(o.GetPackedAcks())/ackBytes, 1)
		sends += len(o.GetSends())
	}
	return cmp.Or(backend.CheckBatchLength(max(count, sends)), CheckSize(&SettleRequest{Outcomes: outcomes}))
}

// ServerCodecs reads requests within the limits, and none that are compressed.
func ServerCodecs() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithReadMaxBytes(MaxRequestBytes), connect.WithCompression("gzip", nil, nil),
		connect.WithCodec(binaryCodec), connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
	)
}

var binaryCodec = appendingCodec{intake.Codec{MaxFields: maxObjects, ErrTooMany: errTooManyObjects, ObjectsOnly: true}}

// appendingCodec lets Connect encode into the buffers that it reuses.
type appendingCodec struct{ intake.Codec }

func (appendingCodec) MarshalAppend(b []byte, m any) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(b, m.(proto.Message))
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
