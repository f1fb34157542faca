package main

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

func TestRoutesAndHeadersAreReadFromTheSource(t *testing.T) {
	loaded, err := load(writeModule(t, map[string]string{
		"go.mod": "module example.com/m",
		"a/a.go": `package a; import "net/http"
			const KeyHeader, maxHeader, prefix = "M-Key", 1, "/v1"
			func f(mux *http.ServeMux) { mux.Handle(prefix+"/a", nil); mux.HandleFunc("GET /b", nil); mux.Handler(nil) }`,
		"b/b.go": `package b; import "net/http"; func f(mux *http.ServeMux, path string) { mux.Handle(path, nil) }`,
	}), packages.NeedSyntax|packages.NeedTypesInfo, "./...")
	require.NoError(t, err)

	features, err := routes(loaded[0].Syntax, loaded[0].TypesInfo)
	require.NoError(t, err)
	require.Equal(t, []string{"route /v1/a", "route GET /b"}, features)
	require.Equal(t, []string{"header M-Key"}, headers(loaded[0].Types))

	_, err = routes(loaded[1].Syntax, loaded[1].TypesInfo)
	require.ErrorContains(t, err, "the route path is not a constant")
}
