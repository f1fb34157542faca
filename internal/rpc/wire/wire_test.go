package wire_test

import (
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// fill gives each field a value of its own, so that one which the schema lacks or confuses shows.
func fill(v reflect.Value, last *int64) {
	*last++
	switch v.Kind() {
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			v.Set(reflect.ValueOf(time.Unix(0, *last)))
			return
		}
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

// crosses takes functions that fill in the fields which are meant to stay in their process.
func crosses[Plain, Message any](t *testing.T, local ...func(*Plain)) {
	t.Helper()
	roundTrip(t, func(p Plain) proto.Message { return any(wire.To[Message](p)).(proto.Message) }, func(m proto.Message) Plain {
		plain := wire.From[Plain](m)
		for _, fill := range local {
			fill(&plain)
		}
		return plain
	})
}

func TestEveryFieldCrossesTheWire(t *testing.T) {
	crosses[[]backend.Topic, wire.Topics](t)
	crosses[mqtype.Stats, wire.Stats](t)
	crosses[[]backend.BlockedGroup, wire.BlockedGroups](t)
	crosses[[]mqtype.TraceEvent, wire.Trace](t)
	crosses[[]mqtype.AssignedQueue, wire.Assignment](t)
	crosses[[]backend.ScheduleStats, wire.ScheduleStatsList](t)
	crosses[backend.Bookmark, wire.Bookmark](t)
	crosses[backend.Query, wire.BrowseRequest](t, func(q *backend.Query) { q.Copies = true })
	crosses[backend.QueueOffset, wire.QueueOffset](t)
	crosses[backend.Lane, wire.Lane](t)
	crosses[backend.ConsumerSpec, wire.OpenConsumerRequest](t, func(s *backend.ConsumerSpec) { s.Manual = true })
	roundTrip(t, wire.SendResultOf, (*wire.SendResult).Plain)
	crosses[backend.Group, wire.Group](t, func(plain *backend.Group) {
		for i := range plain.Subscriptions {
			plain.Subscriptions[i].Resume = true // It belongs to a request, and no group has it.
		}
	})
}

func TestConversionKeepsZerosAndStaysOutOfRange(t *testing.T) {
	config := mqtype.ConsumerGroupConfig{Backoff: []time.Duration{0, time.Second}}
	text, err := protojson.Marshal(wire.To[wire.GroupConfig](config))
	require.NoError(t, err)
	require.JSONEq(t, `{"backoff": ["0s", "1s"]}`, string(text))
	data, err := proto.Marshal(wire.To[wire.GroupConfig](config))
	require.NoError(t, err)
	var decoded wire.GroupConfig
	require.NoError(t, proto.Unmarshal(data, &decoded))
	require.Equal(t, config, wire.From[mqtype.ConsumerGroupConfig](&decoded))

	require.Zero(t, wire.From[mqtype.Stats]((*wire.Stats)(nil)))
	require.Zero(t, wire.From[mqtype.MessageStatus](wire.To[wire.Status](mqtype.MessageStatus{})))
	require.EqualValues(t, math.MaxInt32, wire.To[wire.TopicConfig](mqtype.TopicConfig{Queues: math.MaxInt}).GetQueues())
}
