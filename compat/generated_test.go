package main

import (
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/testing/protocmp"

	_ "github.com/pocketmq/mq/internal/rocketmq/grpc/pb" // registers RocketMQ's schema
	"github.com/pocketmq/mq/internal/rpc/wire"
)

const regenerate = "run proto/generate"

func difference(a, b protoreflect.FileDescriptor) string {
	return cmp.Diff(protodesc.ToFileDescriptorProto(a), protodesc.ToFileDescriptorProto(b), protocmp.Transform())
}

func TestTheGeneratedCodeMatchesTheProtoFiles(t *testing.T) {
	paths, err := fs.Glob(os.DirFS(root+"/proto"), "pocketmq/*/*.proto")
	require.NoError(t, err)
	generated := map[string]protoreflect.FileDescriptor{}
	var generatedPaths []string
	for file := range protoregistry.GlobalFiles.RangeFiles {
		if strings.HasPrefix(file.Path(), "pocketmq/") {
			generated[file.Path()], generatedPaths = file, append(generatedPaths, file.Path())
		}
	}
	require.ElementsMatch(t, paths, generatedPaths, regenerate)

	sources := protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{root + "/proto"}})
	files, err := (&protocompile.Compiler{Resolver: sources}).Compile(t.Context(), paths...)
	require.NoError(t, err)
	for _, file := range files {
		if diff := difference(generated[file.Path()], file); diff != "" {
			t.Errorf("%s differs from its generated code; %s:\n%s", file.Path(), regenerate, diff)
		}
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
		require.ElementsMatch(t,
			each(all(found.(protoreflect.ServiceDescriptor).Methods()), func(m protoreflect.MethodDescriptor) string { return string(m.Name()) }),
			each(handler.Methods(), func(m reflect.Method) string { return m.Name }), regenerate)
	}
}

func TestOnlyAFilesCommentsAndLayoutMayDiffer(t *testing.T) {
	sample := compileText(t, sampleSchema)
	require.Empty(t, difference(sample, compileText(t, "// A comment.\n"+sampleSchema)))
	require.Contains(t, difference(sample, compileText(t, sampleSchema+"message Added {}")), "Added")
}
