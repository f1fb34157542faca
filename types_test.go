package mq_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// "go doc" does not follow an alias, so its comment has to name the fields.
func TestAliasesNameTheirFields(t *testing.T) {
	parse := func(name string) *ast.File {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		return file
	}
	comments := map[string]string{}
	for _, decl := range parse("types.go").Decls {
		if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.TYPE {
			comments[d.Specs[0].(*ast.TypeSpec).Name.Name] = d.Doc.Text()
		}
	}
	names, err := filepath.Glob("mqtype/*.go")
	require.NoError(t, err)
	checked := 0
	for _, name := range names {
		for node := range ast.Preorder(parse(name)) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.IsExported() {
				require.Contains(t, comments, spec.Name.Name)
				for _, field := range fieldsOf(spec) {
					assert.Regexp(t, `\b`+field+`\b`, comments[spec.Name.Name])
					checked++
				}
			}
		}
	}
	require.Positive(t, checked)
}

func fieldsOf(spec *ast.TypeSpec) (names []string) {
	if s, ok := spec.Type.(*ast.StructType); ok {
		for _, field := range s.Fields.List {
			for _, name := range field.Names {
				names = append(names, name.Name)
			}
		}
	}
	return names
}
