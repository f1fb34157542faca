package grpc

import (
	"fmt"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pocketmq/mq/internal/rocketmq/strict"
)

const (
	maxBodyBytes    = strict.MaxBody // which producers are told
	maxSendBytes    = 4 * maxBodyBytes
	maxRequestBytes = 1 << 20 // for every other call
	// maxFields bounds what decoding a request allocates, since two bytes can stand for a large struct.
	maxFields = 1 << 15
)

// reading reads messages within the limits, and none that gRPC has compressed, which no official client does.
func reading(maxBytes int) connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithReadMaxBytes(maxBytes), connect.WithCompression("gzip", nil, nil), connect.WithCodec(codec{}))
}

type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(m any) ([]byte, error) { return proto.Marshal(m.(proto.Message)) }

func (codec) Unmarshal(data []byte, into any) error {
	m := into.(proto.Message)
	if len(data) > 2*maxFields && countFields(data, m.ProtoReflect().Descriptor(), maxFields) > maxFields {
		return fmt.Errorf("the request has more than %d fields", maxFields)
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, m)
}

// countFields counts at every depth, until there are more than limit. No type of the schema holds itself.
func countFields(data []byte, of protoreflect.MessageDescriptor, limit int) (count int) {
	for ; len(data) > 0 && count <= limit; count++ {
		number, typ, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if f := of.Fields().ByNumber(number); typ == protowire.BytesType && f != nil && f.Message() != nil {
			_, _, tagSize := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagSize:])
			count += countFields(inner, f.Message(), limit-count)
		}
		data = data[size:]
	}
	return count
}
