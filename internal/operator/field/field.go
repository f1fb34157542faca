// Package field lists the fields of a message, beside its topic and body, for all that reads or shows them for people:
// the flags of send, JSON Lines, the output of tail and find, the dashboard's message page and form, and mqtest.
//
// A new field of [mq.Message] needs an entry in [All], and no other change in those places.
package field

import (
	"slices"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/input"
)

// Field says how one field is called, read and shown.
type Field struct {
	// Name is the member in JSON Lines. Label stands in a description of a message, and Short, if set, in a line of tail.
	Name, Label, Short string
	// Flag and Usage are for send. Kind is the type that its help shows, by default "string".
	Flag, Usage, Kind string
	// InForm gives it an input in the dashboard's form, which is named like the flag and has Hint as its placeholder.
	InForm bool
	Hint   string
	// Binary marks a string that need not be text. JSON Lines has it in base64 then, under Name + "Base64".
	Binary bool
	// Get returns the value, and whether it is set.
	Get func(*mq.Message) (any, bool)
	// Parse sets it from text. It is nil for keys and properties, whose syntax differs from place to place.
	Parse func(m *mq.Message, text string) error
}

// All is in the order of JSON Lines.
var All = []Field{
	{
		Name: "tag", Label: "Tag", Short: "tag", Flag: "tag", Usage: "the `tag`", InForm: true,
		Get:   func(m *mq.Message) (any, bool) { return m.Tag, m.Tag != "" },
		Parse: func(m *mq.Message, text string) error { return set(&m.Tag, verbatim, text) },
	},
	{
		Name: "keys", Label: "Keys", Short: "keys", Flag: "key",
		Get: func(m *mq.Message) (any, bool) { return m.Keys, len(m.Keys) > 0 },
	},
	{
		Name: "properties", Label: "Properties", Short: "properties", Flag: "property",
		Get: func(m *mq.Message) (any, bool) { return m.Properties, len(m.Properties) > 0 },
	},
	{
		Name: "messageGroup", Label: "Message group", Short: "group", InForm: true,
		Flag: "message-group", Usage: "the message `group` within which it keeps its order",
		Get:   func(m *mq.Message) (any, bool) { return m.Group, m.Group != "" },
		Parse: func(m *mq.Message, text string) error { return set(&m.Group, verbatim, text) },
	},
	{
		Name: "priority", Label: "Priority", Short: "priority", InForm: true, Hint: "0 to 9",
		Flag: "priority", Kind: "int", Usage: "the priority, from 0 to 9; a higher one goes first",
		Get:   func(m *mq.Message) (any, bool) { return m.Priority, m.Priority != 0 },
		Parse: func(m *mq.Message, text string) error { return set(&m.Priority, input.Whole[int], text) },
	},
	{
		Name: "tenant", Label: "Tenant", Short: "tenant", InForm: true, Flag: "tenant", Usage: "the `tenant` whose turn it waits for",
		Get:   func(m *mq.Message) (any, bool) { return m.Tenant, m.Tenant != "" },
		Parse: func(m *mq.Message, text string) error { return set(&m.Tenant, verbatim, text) },
	},
	{
		Name: "dedupKey", Label: "Dedup key", Binary: true, Flag: "dedup-key", Usage: "store nothing if the topic has seen this `key`",
		Get:   func(m *mq.Message) (any, bool) { return m.DedupKey, m.DedupKey != "" },
		Parse: func(m *mq.Message, text string) error { return set(&m.DedupKey, verbatim, text) },
	},
	{
		Name: "dedupMode", Label: "Dedup mode", Flag: "dedup-mode", Usage: "what the dedup key does; the `mode` is within-window, until-done or replace",
		Get:   func(m *mq.Message) (any, bool) { return m.DedupMode.String(), m.DedupMode != mq.DedupWithinWindow },
		Parse: func(m *mq.Message, text string) error { return m.DedupMode.UnmarshalText([]byte(text)) },
	},
	{
		Name: "delay", Label: "Delay", InForm: true, Hint: "such as 90s, 2h or 7d", Flag: "delay", Kind: "duration", Usage: "deliver it after this long",
		Get:   func(m *mq.Message) (any, bool) { return m.Delay, m.Delay != 0 },
		Parse: func(m *mq.Message, text string) error { return set(&m.Delay, input.Duration, text) },
	},
	{
		Name: "deliverAt", Label: "Deliver at",
		Flag: "at", Kind: "time", Usage: "deliver it at this time, such as '2030-01-02 15:04', which is local unless it has a zone",
		Get:   func(m *mq.Message) (any, bool) { return m.DeliverAt.UTC(), !m.DeliverAt.IsZero() },
		Parse: func(m *mq.Message, text string) error { return set(&m.DeliverAt, localTime, text) },
	},
}

func set[T any](into *T, parse func(string) (T, error), text string) (err error) {
	*into, err = parse(text)
	return err
}

func verbatim[T ~string](text string) (T, error) { return T(text), nil }

// localTime has the zone of the times that commands print as its default.
func localTime(text string) (time.Time, error) { return input.Time(text, time.Local) }

// Ordered returns all fields, starting with those that are named.
func Ordered(names ...string) []Field {
	var first []Field
	for _, name := range names {
		first = append(first, All[slices.IndexFunc(All, func(f Field) bool { return f.Name == name })])
	}
	return append(first, Except(names...)...)
}

// Except returns the fields that are not named.
func Except(names ...string) []Field {
	return slices.DeleteFunc(slices.Clone(All), func(f Field) bool { return slices.Contains(names, f.Name) })
}
