package remote_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// FuzzRequest's bytes seldom name a lease or a transaction that exists. These requests do, with odd values beside.
func TestRandomCallsLeaveTheBrokerSound(t *testing.T) {
	for seed := range uint64(chaosSeeds()) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			inBubble(t, func(t *testing.T, b *mq.Broker, h http.Handler) { callAtRandom(t, b, h, seed) })
		})
	}
}

var issued = regexp.MustCompile(`"(id|receipt)":\s*"(\w+)"`)

func callAtRandom(t *testing.T, b *mq.Broker, h http.Handler, seed uint64) {
	var session struct{ ID string }
	_, answer := post(h, "Hello", "")
	require.NoError(t, json.Unmarshal([]byte(answer), &session))
	c := caller{rand.New(rand.NewPCG(seed, 0)), map[protoreflect.Name][]string{"topic": {"orders", "orders", "%DLQ%g"}, "group": {"g", "h"}, "tx_group": {"g"}}}
	methods := wire.File_pocketmq_v1_broker_proto.Services().Get(0).Methods()
	for i := range 300 {
		if i%50 == 0 {
			for _, consumer := range []string{`1, "kind": "PUSH", "group": "g"`, `2, "kind": "PULL", "group": "h"`, `3, "kind": "SIMPLE", "group": "g"`} {
				post(h, "OpenConsumer", `{"subscriptions": [{"topic": "orders"}], "consumer": `+consumer+`}`, "Pocketmq-Session", session.ID)
			}
		}
		if i%10 == 0 {
			post(h, "Send", `{"messages": [{"topic": "orders", "group": "g"}, {"topic": "orders", "keys": ["g"]}, {"topic": "orders", "delay": "9s"}]}`)
			for j, call := range [][2]string{{"Receive", `{"consumer": 3, "wait": "-1s"}`}, {"Next", `{"consumer": 1, "max": 1}`}, {"Prepare", `{"txGroup": "g", "messages": [{"topic": "orders"}]}`}} {
				_, answer := post(h, call[0], call[1], "Pocketmq-Session", session.ID, "Pocketmq-Call", fmt.Sprint(j+1, ".", i+1))
				for _, m := range issued.FindAllStringSubmatch(answer, -1) {
					last := c.known[protoreflect.Name(m[1])]
					c.known[protoreflect.Name(m[1])] = append(last[max(len(last)-4, 0):], m[2])
				}
			}
		}
		m := methods.Get(c.IntN(methods.Len()))
		if m.Name() == "Goodbye" || m.IsStreamingServer() {
			continue
		}
		body, err := proto.Marshal(c.fill(dynamicpb.NewMessage(m.Input())).Interface())
		require.NoError(t, err)
		_, answer := post(h, string(m.Name()), string(body), "Content-Type", "application/proto", "Pocketmq-Session", session.ID, "Pocketmq-Call", fmt.Sprint("0.", i+1))
		require.NotContains(t, answer, `"code":"internal"`, "%s %q", m.Name(), body)
		require.NoError(t, b.Err(), "%s %q", m.Name(), body)
	}
	pass(time.Minute) // the session lapses
	_, err := b.Verify(t.Context())
	require.NoError(t, err)
}

// caller makes up requests. Known has values that the broker knows, by the name of their field.
type caller struct {
	*rand.Rand
	known map[protoreflect.Name][]string
}

func oneOf[T any](c caller, values ...T) T { return values[c.IntN(len(values))] }

func (c caller) fill(m protoreflect.Message) protoreflect.Message {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		switch f := fields.Get(i); {
		case f.IsMap(), c.known[f.Name()] == nil && f.Name() != "consumer" && c.IntN(2+i/2) > 0:
		case f.IsList():
			for range 1 + c.IntN(2) {
				list := m.Mutable(f).List()
				list.Append(c.value(f, list.NewElement()))
			}
		default:
			m.Set(f, c.value(f, m.NewField(f)))
		}
	}
	return m
}

func (c caller) value(f protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	n := oneOf[int64](c, 1, 2, 3)
	if c.IntN(4) == 0 {
		n = oneOf[int64](c, 0, -1, 4, 5, 6, 7, 1000, math.MaxInt32, math.MinInt32, math.MaxInt64, math.MinInt64)
	}
	text := oneOf(c, "g", "g", "", "*", "a > 1", "\xff", strings.Repeat("x", 70000))
	if known := c.known[f.Name()]; known != nil && c.IntN(20) > 0 {
		text = oneOf(c, known...)
	}
	switch f.Kind() {
	case protoreflect.MessageKind:
		return protoreflect.ValueOf(c.fill(empty.Message()))
	case protoreflect.StringKind:
		return protoreflect.ValueOf(text)
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte(oneOf(c, text, "sixteen bytes...")))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(true)
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(protoreflect.EnumNumber(oneOf(c, n, c.Int64N(9))))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(oneOf(c, float64(n), math.NaN(), math.Inf(1), 1e-300))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(int32(n))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(uint32(n))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOf(uint64(n))
	default:
		return protoreflect.ValueOf(n)
	}
}
