package rocketmq5_test

import (
	"path/filepath"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	node "github.com/pocketmq/mq/e2e/internal/nodeclient"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

func officialService(t *testing.T) protoreflect.FileDescriptor {
	sources := &protocompile.SourceResolver{ImportPaths: []string{filepath.Join(node.PackageDir(t), "proto")}}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}
	files, err := compiler.Compile(t.Context(), "apache/rocketmq/v2/service.proto")
	require.NoError(t, err)
	return files[0]
}

func TestSchemaAgreesWithTheOfficialOne(t *testing.T) {
	ours, theirs := pb.File_pocketmq_rocketmq_calls_proto.Services().Get(0), officialService(t).Services().Get(0)
	require.Equal(t, pb.ServicePath, "/"+string(theirs.FullName())+"/")
	require.Equal(t, theirs.Methods().Len(), ours.Methods().Len())
	for i := range theirs.Methods().Len() {
		want := theirs.Methods().Get(i)
		got := ours.Methods().ByName(want.Name())
		require.NotNil(t, got, want.Name())
		require.Equal(t, want.IsStreamingClient(), got.IsStreamingClient(), want.Name())
		require.Equal(t, want.IsStreamingServer(), got.IsStreamingServer(), want.Name())
		requireSubset(t, got.Input(), want.Input())
		requireSubset(t, got.Output(), want.Output())
	}
}

// requireSubset requires that each of our fields and enum values is one of theirs, at every depth.
func requireSubset(t *testing.T, ours, theirs protoreflect.MessageDescriptor) {
	for i := range ours.Fields().Len() {
		got := ours.Fields().Get(i)
		want := theirs.Fields().ByName(got.Name())
		require.NotNil(t, want, got.FullName())
		require.Equal(t, want.Number(), got.Number(), got.FullName())
		require.Equal(t, want.Kind(), got.Kind(), got.FullName())
		require.Equal(t, want.Cardinality(), got.Cardinality(), got.FullName())
		if got.Message() != nil {
			requireSubset(t, got.Message(), want.Message())
		}
		for i := 0; got.Enum() != nil && i < got.Enum().Values().Len(); i++ {
			value := got.Enum().Values().Get(i)
			official := want.Enum().Values().ByName(value.Name())
			require.NotNil(t, official, value.FullName())
			require.Equal(t, official.Number(), value.Number(), value.FullName())
		}
	}
}

func TestMessageRoundTripsThroughTheOfficialSchema(t *testing.T) {
	const text = `{"message": {"topic": {"name": "orders"}, "body": "aGk=", "userProperties": {"a": "b"}, "systemProperties": {
		"tag": "paid", "keys": ["k"], "messageId": "01", "messageType": "FIFO", "messageGroup": "g", "queueOffset": "0",
		"bodyDigest": {"type": "MD5", "checksum": "AB"}, "bornTimestamp": "2020-01-02T03:04:05Z", "deliveryAttempt": 2}}}`
	ours, theirs := &pb.ReceiveMessageResponse{}, dynamicpb.NewMessage(officialService(t).Messages().ByName("ReceiveMessageResponse"))
	require.NoError(t, protojson.Unmarshal([]byte(text), ours))
	data, err := proto.Marshal(ours)
	require.NoError(t, err)
	require.NoError(t, proto.Unmarshal(data, theirs))
	require.JSONEq(t, text, protojson.Format(theirs))
}

// The official Go client's generated code registers these files as it is initialised, and panics if it cannot.
func TestOfficialFilesCanBeRegisteredBesideOurs(t *testing.T) {
	var registry protoregistry.Files
	service := officialService(t)
	files := []protoreflect.FileDescriptor{pb.File_pocketmq_rocketmq_types_proto, pb.File_pocketmq_rocketmq_calls_proto, service}
	for _, file := range append(files, service.Imports().Get(service.Imports().Len()-1)) {
		require.NoError(t, registry.RegisterFile(file))
	}
	require.Equal(t, 2, registry.NumFilesByPackage("apache.rocketmq.v2"))
}
