package schema

import (
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	_ "github.com/pocketmq/mq/internal/rocketmq/grpc/pb" // registers RocketMQ's schema
	"github.com/pocketmq/mq/internal/rpc/wire"
)

const (
	protoDir   = "../../proto"
	regenerate = "run proto/generate"
)

func TestTheGeneratedCodeMatchesTheProtoFiles(t *testing.T) {
	paths, err := fs.Glob(os.DirFS(protoDir), "pocketmq/*/*.proto")
	require.NoError(t, err)
	generated := map[string]protoreflect.FileDescriptor{}
	for file := range protoregistry.GlobalFiles.RangeFiles {
		if strings.HasPrefix(file.Path(), "pocketmq/") {
			generated[file.Path()] = file
		}
	}
	require.ElementsMatch(t, paths, slices.Collect(maps.Keys(generated)), regenerate)

	sources := protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{protoDir}})
	files, err := (&protocompile.Compiler{Resolver: sources}).Compile(t.Context(), paths...)
	require.NoError(t, err)
	for _, file := range files {
		want, got := protodesc.ToFileDescriptorProto(file), protodesc.ToFileDescriptorProto(generated[file.Path()])
		require.Equal(t, prototext.Format(want), prototext.Format(got), "%s differs from its generated code; %s", file.Path(), regenerate)
	}
}

// The handlers come from another plugin than the descriptors.
func TestTheGeneratedHandlersHaveTheServicesMethods(t *testing.T) {
	for service, handler := range map[protoreflect.FullName]reflect.Type{
		wire.BrokerName:  reflect.TypeFor[wire.BrokerHandler](),
		wire.ClusterName: reflect.TypeFor[wire.ClusterHandler](),
	} {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(service)
		require.NoError(t, err)
		var declared, generated []string
		methods := found.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			declared = append(declared, string(methods.Get(i).Name()))
		}
		for method := range handler.Methods() {
			generated = append(generated, method.Name)
		}
		require.ElementsMatch(t, declared, generated, regenerate)
	}
}
