package main

import (
	"errors"

	"golang.org/x/tools/go/packages"
)

// load returns the packages that match pattern in dir, or the errors of those that do not compile.
func load(dir string, mode packages.LoadMode, pattern string) ([]*packages.Package, error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: mode | packages.NeedName | packages.NeedTypes}, pattern)
	for _, p := range loaded {
		for _, problem := range p.Errors {
			err = errors.Join(err, problem)
		}
	}
	return loaded, err
}
