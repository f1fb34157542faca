package main

import (
	"fmt"
	"go/types"
	"path"
	"slices"
	"strings"
	"sync"
)

// api is what programs can use of a module's packages.
type api struct {
	module   string
	features []string
	// foreign has, for each public package, the packages of other modules whose types it exposes.
	foreign map[string][]string
}

var productAPI = sync.OnceValues(func() (*api, error) { return loadAPI(root, module) })

func apiFeatures() ([]string, error) {
	a, err := productAPI()
	if err != nil {
		return nil, err
	}
	return a.features, nil
}

func loadAPI(dir, module string) (*api, error) {
	loaded, err := load(dir, 0, "./...")
	if err != nil {
		return nil, err
	}
	var public []*types.Package
	for _, p := range loaded {
		public = append(public, p.Types)
	}
	return newAPI(module, slices.DeleteFunc(public, func(p *types.Package) bool { return !isPublic(p) })), nil
}

func isPublic(p *types.Package) bool {
	elements := strings.Split(p.Path(), "/")
	return p.Name() != "main" && !slices.Contains(elements, "internal") && !slices.Contains(elements, "examples")
}

func newAPI(module string, public []*types.Package) *api {
	a := &api{module: module, foreign: map[string][]string{}}
	for _, p := range public {
		w := &walker{api: a, from: p}
		for _, name := range p.Scope().Names() {
			if obj := p.Scope().Lookup(name); obj.Exported() {
				w.object(obj)
			}
		}
		for i := 0; i < len(w.hidden); i++ { //nolint:intrange // each may add more
			w.object(w.hidden[i])
		}
	}
	return a
}

func (a *api) owns(p *types.Package) bool { return strings.HasPrefix(p.Path()+"/", a.module+"/") }

// shortPath starts the path of the module's own packages at its last element.
func (a *api) shortPath(p *types.Package) string {
	if a.owns(p) {
		return path.Base(a.module) + strings.TrimPrefix(p.Path(), a.module)
	}
	return p.Path()
}

// walker lists what one public package exposes.
type walker struct {
	*api
	from *types.Package
	// hidden has the module's unexported and internal types that from lets a program reach.
	hidden []*types.TypeName
	// in is the package of the object at hand, whose names need no qualifier.
	in *types.Package
}

func (w *walker) add(format string, args ...any) {
	w.features = append(w.features, "pkg "+w.shortPath(w.in)+", "+fmt.Sprintf(format, args...))
}

// reach notes that a type is exposed.
func (w *walker) reach(name *types.TypeName) {
	p := name.Pkg()
	first, _, _ := strings.Cut(p.Path(), "/")
	switch {
	case !w.owns(p) && strings.Contains(first, "."):
		w.foreign[w.from.Path()] = sorted(append(w.foreign[w.from.Path()], p.Path()))
	case w.owns(p) && (!name.Exported() || !isPublic(p)) && !slices.Contains(w.hidden, name):
		w.hidden = append(w.hidden, name)
	}
}

func (w *walker) object(obj types.Object) {
	w.in = obj.Pkg()
	switch obj := obj.(type) {
	case *types.Const:
		w.add("const %s %s = %s", obj.Name(), w.spell(obj.Type()), obj.Val().ExactString())
	case *types.Var:
		w.add("var %s %s", obj.Name(), w.spell(obj.Type()))
	case *types.Func:
		w.add("func %s%s", obj.Name(), w.signature(obj.Signature()))
	case *types.TypeName:
		switch t := obj.Type().(type) {
		case *types.Alias:
			w.add("type %s%s = %s", obj.Name(), w.typeParams(t.TypeParams()), w.spell(t))
		case *types.Named:
			w.named(t)
		}
	}
}

func (w *walker) named(t *types.Named) {
	name := t.Obj().Name()
	declared := "type " + name + w.typeParams(t.TypeParams())
	switch under := t.Underlying().(type) {
	case *types.Interface:
		w.iface(declared, under)
		return
	case *types.Struct:
		w.add("%s struct", declared)
		if types.Comparable(t) && isValue(t) {
			w.add("%s struct, comparable", declared)
		}
		w.fields(declared, t)
	default:
		w.add("%s %s", declared, w.spell(under))
	}
	// A method of the value is listed for the pointer too, so that a move from pointer to value only adds a line.
	for receiver, of := range map[string]types.Type{name: t, "*" + name: types.NewPointer(t)} {
		for m := range types.NewMethodSet(of).Methods() {
			if m.Obj().Exported() {
				w.add("method (%s) %s%s", receiver, m.Obj().Name(), w.signature(m.Type().(*types.Signature)))
			}
		}
	}
}

// isValue reports whether t is neither a handle nor a set of options. Those are used through pointers, and must
// stay free to gain a slice or a function.
func isValue(t *types.Named) bool {
	return !strings.HasSuffix(t.Obj().Name(), "Options") && types.NewMethodSet(t).Len() == types.NewMethodSet(types.NewPointer(t)).Len()
}

// iface puts the names of all methods on one line if programs can implement t, since one more would break them.
func (w *walker) iface(declared string, t *types.Interface) {
	var names []string
	for m := range t.Methods() {
		if m.Exported() {
			names = append(names, m.Name())
			w.add("%s interface, %s%s", declared, m.Name(), w.signature(m.Signature()))
		}
	}
	switch {
	case !t.IsMethodSet():
		w.add("%s %s", declared, w.spell(t))
	case len(names) < t.NumMethods():
		w.add("%s interface, unexported methods", declared)
	default:
		w.add("%s interface { %s }", declared, strings.Join(names, ", "))
	}
}

// fields lists what a selector finds in t. A promoted field is marked, since a literal cannot name it.
func (w *walker) fields(declared string, t types.Type) {
	seen := map[*types.Struct]bool{}
	var visit func(types.Type)
	visit = func(holder types.Type) {
		if pointer, ok := holder.Underlying().(*types.Pointer); ok {
			holder = pointer.Elem()
		}
		s, ok := holder.Underlying().(*types.Struct)
		if !ok || seen[s] {
			return
		}
		seen[s] = true
		for i := range s.NumFields() {
			f := s.Field(i)
			if found, depth, _ := types.LookupFieldOrMethod(t, true, nil, f.Name()); f.Exported() && found == f {
				field := f.Name()
				if len(depth) > 1 {
					field = "promoted " + field
				} else if f.Embedded() {
					field = "embedded " + field
				}
				w.add("%s struct, %s %s", declared, field, w.spell(f.Type()))
				if s.Tag(i) != "" {
					w.add("%s struct, %s `%s`", declared, field, s.Tag(i))
				}
			}
			if f.Embedded() {
				visit(f.Type())
			}
		}
	}
	visit(t)
}
