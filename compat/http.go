package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

// httpFeatures lists the routes of "pocketmq serve", and the headers of the network API.
func httpFeatures() ([]string, error) {
	server, err := load(root, packages.NeedSyntax|packages.NeedTypesInfo, "./internal/cli/server")
	if err != nil {
		return nil, err
	}
	wire, err := load(root, 0, "./internal/rpc/wire")
	if err != nil {
		return nil, err
	}
	features, err := routes(server[0].Syntax, server[0].TypesInfo)
	return append(features, headers(wire[0].Types)...), err
}

// routes reads the patterns from the source, since a ServeMux does not tell them.
func routes(files []*ast.File, info *types.Info) (features []string, err error) {
	for _, file := range files {
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			if f := typeutil.StaticCallee(info, call); f == nil || !strings.HasPrefix(f.FullName(), "(*net/http.ServeMux).Handle") || f.Name() == "Handler" {
				continue
			}
			pattern := info.Types[call.Args[0]].Value
			if pattern == nil {
				return nil, fmt.Errorf("the route %s is not a constant", types.ExprString(call.Args[0]))
			}
			features = append(features, "route "+constant.StringVal(pattern))
		}
	}
	return features, nil
}

// headers lists the values of the constants whose names end in Header.
func headers(p *types.Package) (features []string) {
	for _, name := range p.Scope().Names() {
		if c, ok := p.Scope().Lookup(name).(*types.Const); ok && strings.HasSuffix(name, "Header") && c.Val().Kind() == constant.String {
			features = append(features, "header "+constant.StringVal(c.Val()))
		}
	}
	return features
}
