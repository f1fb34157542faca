package main

import (
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const sampleSchema = `edition = "2023"; package p; option features.field_presence = IMPLICIT;
	service S { rpc Get(M) returns (M) { option idempotency_level = NO_SIDE_EFFECTS; } }
	message M { int32 a_b = 1; map<string, E> c = 2; message N { bytes d = 1; } }
	enum E { ZERO = 0; ONE = 1; }`

func compileText(t *testing.T, text string) protoreflect.FileDescriptor {
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"p.proto": text})}
	files, err := (&protocompile.Compiler{Resolver: sources}).Compile(t.Context(), "p.proto")
	require.NoError(t, err)
	return files[0]
}

func TestChangesOfASchema(t *testing.T) {
	for name, c := range map[string]struct {
		old, new string
		want     error
	}{
		"comment": {"message M", "/* M */ message M", nil},

		"field added":  {"= 2;", "= 2; bool e = 3;", errOutOfDate},
		"value added":  {"ONE = 1;", "ONE = 1; TWO = 2;", errOutOfDate},
		"method added": {"rpc Get", "rpc Put(M) returns (M); rpc Get", errOutOfDate},

		"package renamed":      {"package p", "package q", errIncompatible},
		"method renamed":       {"Get", "Fetch", errIncompatible},
		"request streams":      {"Get(M)", "Get(stream M)", errIncompatible},
		"response's type":      {"returns (M)", "returns (M.N)", errIncompatible},
		"side effects":         {"NO_SIDE_EFFECTS", "IDEMPOTENT", errIncompatible},
		"field renamed":        {"a_b", "aB", errIncompatible},
		"field renumbered":     {"a_b = 1", "a_b = 3", errIncompatible},
		"field's type":         {"int32", "sint32", errIncompatible},
		"field's JSON name":    {"a_b = 1", `a_b = 1 [json_name = "x"]`, errIncompatible},
		"field's presence":     {"a_b = 1", "a_b = 1 [features.field_presence = EXPLICIT]", errIncompatible},
		"field repeated":       {"int32", "repeated int32", errIncompatible},
		"field put in a oneof": {"int32 a_b = 1;", "oneof o { int32 a_b = 1; }", errIncompatible},
		"map's value":          {"string, E", "string, M", errIncompatible},
		"nested field removed": {"bytes d = 1;", "reserved 1;", errIncompatible},
		"value renamed":        {"ONE", "FIRST", errIncompatible},
		"value renumbered":     {"ONE = 1", "ONE = 2", errIncompatible},
	} {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, sampleSchema, c.old)
			var before, after schema
			before.file(compileText(t, sampleSchema))
			after.file(compileText(t, strings.Replace(sampleSchema, c.old, c.new, 1)))
			requireVerdict(t, c.want, before, after)
		})
	}
}
