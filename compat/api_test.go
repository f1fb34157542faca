package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func featuresOfSource(t *testing.T, source string) []string {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "", "package m\n"+source, 0)
	require.NoError(t, err)
	p, err := new(types.Config).Check("example.com/m", fset, []*ast.File{file}, nil)
	require.NoError(t, err)
	return newAPI(p.Path(), []*types.Package{p}).features
}

func TestChangesOfAPackage(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		want          error
	}{
		"parameter renamed":         {"func F(a func(b int)) {}", "func F(c func(d int)) {}", nil},
		"type parameter renamed":    {"func F[A any](A) {}", "func F[B any](B) {}", nil},
		"unexported names":          {"type T struct{ a int }; func f() {}", "type T struct{ b bool }; func (T) m() {}", nil},
		"handle made incomparable":  {"type T struct{}; func (*T) M() {}", "type T struct{ a []int }; func (*T) M() {}", nil},
		"options made incomparable": {"type Options struct{}", "type Options struct{ f func() }", nil},

		"function added":               {"func F() {}", "func F() {}; func G() {}", errOutOfDate},
		"field added":                  {"type T struct{}", "type T struct{ A int }", errOutOfDate},
		"tag added":                    {"type T struct{ A int }", "type T struct{ A int `k:\"a\"` }", errOutOfDate},
		"method moved to the value":    {"type T int; func (*T) M() {}", "type T int; func (T) M() {}", errOutOfDate},
		"method of a sealed interface": {"type I interface{ m() }", "type I interface{ m(); N() }", errOutOfDate},

		"function removed":            {"func F() {}; func G() {}", "func F() {}", errIncompatible},
		"result added":                {"func F() {}", "func F() (err error) { return }", errIncompatible},
		"made variadic":               {"func F([]int) {}", "func F(...int) {}", errIncompatible},
		"constraint narrowed":         {"func F[T ~int]() {}", "func F[T int]() {}", errIncompatible},
		"named constraint narrowed":   {"type C interface{ int | uint }", "type C interface{ int }", errIncompatible},
		"constant's value":            {"const (A = iota; B)", "const (B = iota; A)", errIncompatible},
		"constant's type":             {"const A = 1", "const A int = 1", errIncompatible},
		"variable's type":             {"var V chan int", "var V <-chan int", errIncompatible},
		"field's type":                {"type T struct{ A [1]int }", "type T struct{ A [2]int }", errIncompatible},
		"tag changed":                 {"type T struct{ A int `k:\"a\"` }", "type T struct{ A int `k:\"b\"` }", errIncompatible},
		"no longer comparable":        {"type T struct{}", "type T struct{ a []int }", errIncompatible},
		"method moved to the pointer": {"type T int; func (T) M() {}", "type T int; func (*T) M() {}", errIncompatible},
		"method of an open interface": {"type I interface{ M() }", "type I interface{ M(); N() }", errIncompatible},
		"interface sealed":            {"type I interface{ M() }", "type I interface{ M(); n() }", errIncompatible},
		"embedded interface grown":    {"type I interface{ i }; type i interface{ M() }", "type I interface{ i }; type i interface{ M(); N() }", errIncompatible},
		"promoted method removed":     {"type T struct{ t }; type t int; func (t) M() {}", "type T struct{ t }; type t int", errIncompatible},
		"promoted field removed":      {"type T struct{ *t }; type t struct{ *t; A int }", "type T struct{ *t }; type t struct{ *t }", errIncompatible},
		"promoted field shadowed":     {"type T struct{ t }; type t struct{ A int }", "type T struct{ t; A bool }; type t struct{ A int }", errIncompatible},
		"field became promoted":       {"type T struct{ A int }", "type T struct{ t }; type t struct{ A int }", errIncompatible},
		"hidden type's field":         {"var V map[int]t; type t struct{ A int }", "var V map[int]t; type t struct{}", errIncompatible},
	} {
		t.Run(name, func(t *testing.T) {
			requireVerdict(t, c.want, featuresOfSource(t, c.before), featuresOfSource(t, c.after))
		})
	}
}

func writeModule(t *testing.T, files map[string]string) string {
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	require.NoError(t, os.CopyFS(dir, tree))
	return dir
}

func TestAModulesAPIIsWhatItsPublicPackagesReach(t *testing.T) {
	a, err := loadAPI(writeModule(t, map[string]string{
		"go.mod":     "module example.com/m\ngo 1.26\nrequire example.com/lib v0.0.0\nreplace example.com/lib => ./lib",
		"lib/go.mod": "module example.com/lib",
		"lib/lib.go": "package lib; type Thing struct{ A int }",
		"m.go":       `package m; import "example.com/m/internal/x"; type Alias = x.Aliased`,
		"sub/sub.go": `package sub; import "example.com/m/internal/x"; func New() *x.Returned { return nil }`,
		"internal/x/x.go": `package x; import "example.com/lib"
			type Aliased []Deep; type Deep func(lib.Thing); type Returned int; func (*Returned) M() {}; type Unreached int`,
		"cmd/c/main.go":   "package main; func Exported() {}; func main() {}",
		"examples/e/e.go": "package e; func Exported() {}",
	}), "example.com/m")
	require.NoError(t, err)
	require.Equal(t, []string{
		"pkg m, type Alias = m/internal/x.Aliased",
		"pkg m/internal/x, method (*Returned) M()",
		"pkg m/internal/x, type Aliased []Deep",
		"pkg m/internal/x, type Deep func(example.com/lib.Thing)",
		"pkg m/internal/x, type Returned int",
		"pkg m/sub, func New() *m/internal/x.Returned",
	}, sorted(a.features))
	require.Equal(t, map[string][]string{"example.com/m": {"example.com/lib"}}, a.foreign)
}

func TestAModuleThatDoesNotCompileHasNoAPI(t *testing.T) {
	_, err := loadAPI(writeModule(t, map[string]string{"go.mod": "module example.com/m", "m.go": "package m; var V Missing"}), "example.com/m")
	require.ErrorContains(t, err, "undefined: Missing")
}
