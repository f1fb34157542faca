package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

func encode[T any](args T) ([]byte, error) {
	body, err := json.Marshal(&args) // A pointer finds the methods that decode will.
	if err != nil {
		return nil, invalid("the arguments cannot be encoded: %v", err)
	}
	if t := reflect.TypeFor[T](); string(body) == "{}" && hidesAllFields(t) {
		return nil, invalid("%v has no exported field, so its handler would get nothing", t)
	}
	return body, nil
}

func hidesAllFields(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.NumField() == 0 || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) {
		return false
	}
	return !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
}

// decode ignores the fields that T lacks, since a newer program may have added them. Its error is stored and logged, so it
// leaves out the decoder's own text, which may quote the body.
func decode[T any](body []byte, args *T) error {
	err := json.Unmarshal(body, args)
	if err == nil {
		return nil
	}
	reason := fmt.Sprintf("a value was refused with a %T", err)
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		reason = fmt.Sprintf("the body is not JSON, at byte %d of %d", e.Offset, len(body))
	} else if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		reason = fmt.Sprintf("the field %s does not fit the type %v", e.Field, e.Type)
	} else if ok {
		reason = fmt.Sprintf("a value does not fit the type %v", e.Type)
	}
	return fmt.Errorf("the arguments cannot be decoded as %v: %s", reflect.TypeFor[T](), reason)
}
