package engine_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// takesLock lists the functions through which a caller without the lock gets it.
var takesLock = []string{"lock", "call", "read", "change", "inspect", "removing", "withMessage"}

func mayUnlock(name string) bool {
	return strings.HasPrefix(name, "await") || strings.HasSuffix(name, "MayUnlock")
}

func TestNamesTellWhichFunctionsMayLetGoOfTheLock(t *testing.T) {
	names, err := filepath.Glob("*.go")
	require.NoError(t, err)
	checked := 0
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		for _, decl := range file.Decls {
			f, ok := decl.(*ast.FuncDecl)
			if !ok {
				continue
			}
			calls := functionsCalled(f)
			first := slices.IndexFunc(calls, func(call string) bool { return call == "unlock" || mayUnlock(call) })
			locks := slices.ContainsFunc(calls[:max(first, 0)], func(call string) bool { return slices.Contains(takesLock, call) })
			if !locks && f.Name.Name != "unlock" {
				assert.Equal(t, first >= 0, mayUnlock(f.Name.Name), "%s in %s calls %v", f.Name.Name, name, calls)
				checked++
			}
		}
	}
	require.Greater(t, checked, 100)
}

// functionsCalled returns their names in the order of the source.
func functionsCalled(f *ast.FuncDecl) (names []string) {
	for node := range ast.Preorder(f) {
		if call, ok := node.(*ast.CallExpr); ok {
			text := types.ExprString(call.Fun)
			names = append(names, text[strings.LastIndex(text, ".")+1:])
		}
	}
	return names
}
