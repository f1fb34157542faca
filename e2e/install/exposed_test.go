package install

import (
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// A library's type in a signature would make its next major version ours too.
func TestOnlyAdaptersExposeOtherModulesTypes(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Dir: checkout, Mode: packages.NeedName | packages.NeedTypes}, "./...")
	require.NoError(t, err)
	exposed := map[string][]string{}
	for _, p := range loaded {
		require.Empty(t, p.Errors, p.ID)
		if p.Name == "main" || strings.Contains(p.PkgPath, "/internal/") {
			continue
		}
		w := typeWalk{seen: map[types.Type]bool{}, libraries: map[string]bool{}}
		for _, name := range p.Types.Scope().Names() {
			w.object(p.Types.Scope().Lookup(name))
		}
		if len(w.libraries) > 0 {
			exposed[p.PkgPath] = slices.Sorted(maps.Keys(w.libraries))
		}
	}
	require.Equal(t, map[string][]string{
		modulePath + "/dedup/redisdedup": {"github.com/redis/go-redis/v9"},
		modulePath + "/metrics": {
			"github.com/prometheus/client_golang/prometheus",
			"go.opentelemetry.io/otel/propagation",
			"go.opentelemetry.io/otel/trace",
		},
	}, exposed)
}

// typeWalk collects the packages of other modules whose types a program reaches through exported names.
type typeWalk struct {
	seen      map[types.Type]bool
	libraries map[string]bool
}

func (w typeWalk) object(o types.Object) {
	if v, ok := o.(*types.Var); o.Exported() || ok && v.Embedded() {
		w.visit(o.Type())
	}
}

func (w typeWalk) visit(t types.Type) {
	if w.seen[t] {
		return
	}
	w.seen[t] = true
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		for argument := range t.TypeArgs().Types() {
			w.visit(argument)
		}
		switch p := t.Obj().Pkg(); {
		case p == nil:
		case strings.HasPrefix(p.Path(), modulePath):
			w.visit(t.Underlying())
			for method := range t.Methods() {
				w.object(method)
			}
		case strings.Contains(p.Path(), "."):
			w.libraries[p.Path()] = true
		}
	case *types.Struct:
		for field := range t.Fields() {
			w.object(field)
		}
	case *types.Interface:
		for method := range t.Methods() {
			w.object(method)
		}
	case *types.Signature:
		for _, v := range slices.AppendSeq(slices.Collect(t.Params().Variables()), t.Results().Variables()) {
			w.visit(v.Type())
		}
	case *types.Map:
		w.visit(t.Key())
		w.visit(t.Elem())
	case interface{ Elem() types.Type }:
		w.visit(t.Elem())
	}
}
