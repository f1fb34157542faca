package main

import (
	"fmt"
	"go/types"
	"iter"
	"strings"
)

// spell writes a type without the names of parameters and type parameters, which are free to change, and
// reaches each named type in it.
func (w *walker) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name := t.Obj().Name()
		if p := t.Obj().Pkg(); p != nil {
			w.reach(t.Obj())
			if p != w.in {
				name = w.shortPath(p) + "." + name
			}
		}
		return name + bracketed(each(t.TypeArgs().Types(), w.spell))
	case *types.TypeParam:
		return fmt.Sprint("$", t.Index())
	case *types.Pointer:
		return "*" + w.spell(t.Elem())
	case *types.Slice:
		return "[]" + w.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), w.spell(t.Elem()))
	case *types.Map:
		return "map[" + w.spell(t.Key()) + "]" + w.spell(t.Elem())
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + w.spell(t.Elem())
	case *types.Signature:
		return "func" + w.signature(t)
	case *types.Struct:
		fields := each(t.Fields(), func(f *types.Var) string { return f.Name() + " " + w.spell(f.Type()) })
		for i := range fields {
			if t.Tag(i) != "" {
				fields[i] += " `" + t.Tag(i) + "`"
			}
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
		methods := each(t.ExplicitMethods(), func(m *types.Func) string { return m.Name() + w.signature(m.Signature()) })
		return "interface{" + strings.Join(append(each(t.EmbeddedTypes(), w.spell), methods...), "; ") + "}"
	case *types.Union:
		return strings.Join(each(t.Terms(), func(term *types.Term) string {
			if term.Tilde() {
				return "~" + w.spell(term.Type())
			}
			return w.spell(term.Type())
		}), " | ")
	default:
		return t.String()
	}
}

func (w *walker) signature(s *types.Signature) string {
	typeOf := func(v *types.Var) string { return w.spell(v.Type()) }
	params, results := each(s.Params().Variables(), typeOf), each(s.Results().Variables(), typeOf)
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := w.typeParams(s.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (w *walker) typeParams(list *types.TypeParamList) string {
	return bracketed(each(list.TypeParams(), func(p *types.TypeParam) string { return w.spell(p) + " " + w.spell(p.Constraint()) }))
}

func bracketed(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func each[T any](items iter.Seq[T], text func(T) string) (texts []string) {
	for item := range items {
		texts = append(texts, text(item))
	}
	return texts
}
