package field_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/field"
)

func TestEachFieldOfAMessageHasOneEntry(t *testing.T) {
	for _, declared := range reflect.VisibleFields(reflect.TypeFor[mq.Message]()) {
		if !declared.IsExported() || declared.Name == "Topic" || declared.Name == "Body" {
			continue
		}
		var m mq.Message
		fill(t, reflect.ValueOf(&m).Elem().FieldByIndex(declared.Index))
		require.Len(t, setIn(&m), 1, "mq.Message.%s needs one entry in field.All", declared.Name)
	}
	require.Empty(t, setIn(&mq.Message{}))
}

func TestAnEntryParsesIntoItsOwnField(t *testing.T) {
	for _, f := range field.Except("keys", "properties") {
		require.NotNil(t, f.Parse, f.Name)
		var m mq.Message
		for _, text := range []string{"1", "1s", "true", "2030-01-02"} { // one suits each type
			if err := f.Parse(&m, text); err == nil {
				break
			}
		}
		require.Equal(t, []string{f.Name}, setIn(&m))
	}
}

func setIn(m *mq.Message) (names []string) {
	for _, f := range field.All {
		if _, set := f.Get(m); set {
			names = append(names, f.Name)
		}
	}
	return names
}

// fill gives v a value that is not empty.
func fill(t *testing.T, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1, 0)))
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
	case reflect.TypeFor[int]().ConvertibleTo(v.Type()):
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	default:
		t.Fatalf("this test has no sample of type %s", v.Type())
	}
}
