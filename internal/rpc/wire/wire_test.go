package wire_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// fill gives each field a value of its own, so that one which the schema lacks or confuses shows.
func fill(v reflect.Value, last *int64) {
	*last++
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), last)
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for i := range v.Len() {
			fill(v.Index(i), last)
		}
	case reflect.String:
		v.SetString(string(rune('a' + *last)))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*last).Convert(v.Type()))
	}
}

func roundTrip[Plain any, Wired proto.Message](t *testing.T, to func(Plain) Wired, from func(Wired) Plain) {
	t.Helper()
	var want Plain
	fill(reflect.ValueOf(&want).Elem(), new(int64))
	require.Equal(t, want, from(proto.CloneOf(to(want))))
}

func TestEveryFieldCrossesTheWire(t *testing.T) {
	roundTrip(t, wire.TopicOf, (*wire.Topic).Plain)
	roundTrip(t, wire.GroupOf, func(g *wire.Group) backend.Group {
		plain := g.Plain()
		for i := range plain.Subscriptions {
			plain.Subscriptions[i].Resume = true // It belongs to a request, and no group has it.
		}
		return plain
	})
	roundTrip(t, wire.StatsOf, (*wire.Stats).Plain)
	roundTrip(t, wire.BlockedGroupOf, (*wire.BlockedGroup).Plain)
	roundTrip(t, wire.EventOf, (*wire.Event).Plain)
	roundTrip(t, wire.BookmarkOf, (*wire.Bookmark).Plain)
	roundTrip(t, wire.SendResultOf, (*wire.SendResult).Plain)
	roundTrip(t, wire.AssignedQueueOf, (*wire.AssignedQueue).Plain)
	roundTrip(t, func(q backend.Query) *wire.BrowseRequest { return wire.BrowseRequestOf("", q, backend.Bookmark{}) }, (*wire.BrowseRequest).Query)
}
