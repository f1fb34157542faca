package suite_test

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/storage/memstore"
)

// rawRig is a broker that also takes encoded heads, as a server does from its clients.
type rawRig struct {
	*rig
	engine *engine.Engine
}

func newRawRig(t *testing.T) rawRig {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	cfg := must(hooks.Configure(nil))
	e := must(engine.Open(memstore.New(), cfg))
	b := hooks.Assemble(bridge.Parts{Backend: e, Clock: cfg.Clock, Logger: cfg.Logger})
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return rawRig{&rig{t: t, Broker: b}, e}
}

func (r rawRig) sendHead(head record.Payload) error {
	return r.engine.Send(r.t.Context(), []backend.Outgoing{{Topic: topic, Head: head, Queue: backend.AnyQueue}}, make([]backend.Sent, 1))
}

func headWith(f record.Field, value string) record.Payload {
	return record.Payload(codec.Writer(binary.LittleEndian.AppendUint16(nil, uint16(f))).Text(value))
}

func TestMalformedHeadsAreRefused(t *testing.T) {
	r := newRawRig(t)
	for name, head := range map[string]record.Payload{
		"no bytes":                nil,
		"an empty dedup key":      headWith(record.DedupKey, ""),
		"an empty list of keys":   headWith(record.Keys, ""),
		"a truncated key":         headWith(record.Keys, "\x01a\x05b"),
		"a truncated name":        headWith(record.Properties, "\x05a"),
		"a name without a value":  headWith(record.Properties, "\x01a"),
		"a name twice":            headWith(record.Properties, "\x01a\x011\x01a\x012"),
		"a name twice, far apart": headWith(record.Properties, "\x01a\x011\x01b\x011\x01a\x012"),
		"a priority of zero":      headWith(record.Priority, "\x00"),
		"a truncated priority":    headWith(record.Priority, "\x80"),
		"bytes behind a priority": headWith(record.Priority, "\x02x"),
		"an empty client":         headWith(record.FromRocketMQ, ""),
		"a truncated client":      headWith(record.FromRocketMQ, "\x02id"),
		"bytes behind a client":   headWith(record.FromRocketMQ, "\x02id\x00\x00\x00\x02\x01x"),
		"a field of the engine's": headWith(record.OnlyFor, "\x02"),
		"bytes behind the last":   append(headWith(record.Tag, "paid"), 'x'),
	} {
		t.Run(name, func(t *testing.T) { require.ErrorIs(t, r.sendHead(head), mq.ErrInvalid) })
	}
}

func TestADamagedHeadIsRefusedOrMeansTheSameToAll(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	whole := record.Header{
		Group: "g", Tag: "t", Keys: []string{"k", "l"}, Properties: map[string]string{"a": "1", "b": ""}, DedupKey: "d", Priority: 1, Tenant: "n",
	}.Encode().WithClient(record.Client{ID: "i", Host: "h", Half: true})
	bubble(t, func(t *testing.T) {
		r := newRawRig(t)
		r.declareTopic(mq.TopicConfig{DedupWindow: -1})
		accepted := 0
		for range 3000 {
			f := record.Field(1) << random.IntN(13)
			value := slices.Clone(whole.Field(f))
			if n := len(value); n > 0 {
				value[random.IntN(n)] = "\x00\x01\x02ab\x80"[random.IntN(6)]
				value = value[:n-random.IntN(2)*random.IntN(n+1)]
			}
			head := headWith(f, string(value))
			if err := r.sendHead(head); err != nil {
				require.ErrorIs(t, err, mq.ErrInvalid)
				continue
			}
			accepted++
			h := head.Header()
			again := h.Encode()
			if f == record.FromRocketMQ {
				again = again.WithClient(head.Client())
			}
			require.Equal(t, head.Fields(), again.Fields(), "%q", head)
			require.NotContains(t, append(slices.Collect(maps.Keys(h.Properties)), h.Keys...), "", "%q", head)
			for name, value := range head.EachProperty() {
				require.Equal(t, string(value), h.Properties[string(name)], "%q", head)
			}
		}
		require.Greater(t, accepted, 100)
		require.NoError(t, errorOf(r.Verify(t.Context())))
		require.Len(t, r.simple().drain(), accepted)
	})
}
