package record_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

var fields = []record.Field{
	record.Group, record.Tag, record.Keys, record.Properties, record.DedupKey,
	record.DeliverAt, record.MovedID, record.Dead, record.OnlyFor,
}

// message is what a sender provides.
type message struct {
	Group, Tag, DedupKey, Body string
	Keys                       []string
	Properties                 map[string]string
}

func (m message) encode() record.Payload {
	return slices.Concat(record.Header{Group: m.Group, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, DedupKey: m.DedupKey}.Encode(), record.Payload(m.Body))
}

func decode(p record.Payload) message {
	m := message{
		Group: string(p.Field(record.Group)), Tag: string(p.Field(record.Tag)), DedupKey: string(p.Field(record.DedupKey)),
		Body: string(p.Body()), Keys: []string{}, Properties: map[string]string{},
	}
	for key := range p.EachKey() {
		m.Keys = append(m.Keys, string(key))
	}
	for name, value := range p.EachProperty() {
		m.Properties[string(name)] = string(value)
	}
	return m
}

func TestPayloadKeepsWhatTheSenderGave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := rapid.Make[message]().Draw(t, "message")
		p := m.encode()
		require.True(t, p.Valid())
		require.False(t, p.Has(^record.SenderFields))
		require.Equal(t, m, decode(p))
	})
}

func TestHeaderReversesEncodeAndSharesNoMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := rapid.Make[record.Header]().Draw(t, "header")
		h.Tag += strings.Repeat("x", rapid.IntRange(0, 300).Draw(t, "padding"))
		if len(h.Keys) == 0 {
			h.Keys = nil
		}
		if len(h.Properties) == 0 {
			h.Properties = nil
		}
		p := record.Unplaced(h.Encode(), 1, record.NewID(1, 2, 3), []byte("body"))
		got := p.Header()
		clear(p)
		require.Equal(t, h, got)
	})
}

func TestStoredBytesStayTheSame(t *testing.T) {
	m := message{Group: "g", Tag: "t", DedupKey: "d", Body: "body", Keys: []string{"k"}, Properties: map[string]string{"b": "2", "a": "1"}}
	require.Equal(t, "\x1f\x00\x01g\x01t\x02\x01k\x08\x01a\x011\x01b\x012\x01dbody", string(m.encode()))
	require.Equal(t, "\x00\x00body", string(message{Body: "body"}.encode()))
	require.Equal(t, "0102030405060708090a0b0c0d0e0f10", record.NewID(0x010203040506, 0x0708090a, 0x0b0c0d0e0f10).String())
}

func TestWithChangesOneFieldOfACopy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, want := message{Body: "body"}.encode(), map[record.Field]string{}
		t.Repeat(map[string]func(*rapid.T){"with": func(t *rapid.T) {
			f, value := rapid.SampledFrom(fields).Draw(t, "field"), rapid.String().Draw(t, "value")
			original, before := p, slices.Clone(p)
			p, want[f] = p.With(f, []byte(value)), value
			require.Equal(t, before, original)
			require.True(t, p.Valid())
			require.Equal(t, "body", string(p.Body()))
			for _, f := range fields {
				require.Equal(t, want[f], string(p.Field(f)))
				require.Equal(t, want[f] != "", p.Has(f))
			}
		}})
	})
}

func TestEngineFieldsLeaveTheMessageAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, dead := rapid.Make[message]().Draw(t, "message"), rapid.Make[record.DeadLetter]().Draw(t, "dead")
		id, at := rapid.Make[record.ID]().Draw(t, "id"), rapid.Int64().Draw(t, "at")
		p := m.encode()
		_, moved := p.MovedID()
		require.False(t, moved)
		require.Zero(t, p.DeadLetter())
		require.Zero(t, p.Number(record.DeliverAt))

		p = p.WithDeadLetter(dead).WithID(id).WithNumber(record.DeliverAt, at)
		gotID, moved := p.MovedID()
		require.True(t, moved)
		require.Equal(t, id, gotID)
		require.Equal(t, dead, p.DeadLetter())
		require.Equal(t, at, p.Number(record.DeliverAt))
		require.Equal(t, m, decode(p))
	})
}

func TestUnplacedKeepsAFieldThatComesAfterItsOwn(t *testing.T) {
	id := record.NewID(1, 2, 3)
	head := record.Header{Tag: "tag"}.Encode().WithNumber(record.OnlyFor, 7)
	want := slices.Concat(head.WithNumber(record.DeliverAt, 99).WithID(id), record.Payload("body"))
	require.Equal(t, want, record.Unplaced(head, 99, id, []byte("body")))
}

func TestMalformedPayloadsAreInvalidButReadable(t *testing.T) {
	head := record.Header{Group: "group", Tag: "tag", Keys: []string{"key"}, Properties: map[string]string{"name": "value"}, DedupKey: "dedup"}.Encode()
	malformed := []record.Payload{{0, 0x80}} // an unknown field
	for n := range head {
		malformed = append(malformed, head[:n])
	}
	for _, p := range malformed {
		require.False(t, p.Valid(), "%q", p)
		require.Empty(t, decode(p).Body, "%q", p)
	}
}

func TestAnyBytesCanBeRewritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := record.Payload(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		rewritten := p.WithNumber(record.OnlyFor, 1)
		require.True(t, rewritten.Valid())
		require.Equal(t, decode(p), decode(rewritten))
	})
}

func TestIDsDifferByEachPart(t *testing.T) {
	ids := map[record.ID]bool{record.NewID(0, 0, 0): true, record.NewUnplacedID(0, 0, 0): true}
	for bit := range 48 {
		ids[record.NewID(1<<bit, 0, 0)] = true
	}
	for bit := range 32 {
		ids[record.NewID(0, keys.ID(1)<<bit, 0)] = true
	}
	for bit := range 47 {
		id, unplaced := record.NewID(0, 0, 1<<bit), record.NewUnplacedID(0, 0, 1<<bit)
		ids[id], ids[unplaced] = true, true
		seq, placed := id.Seq()
		require.True(t, placed)
		require.Equal(t, uint64(1)<<bit, seq)
		_, placed = unplaced.Seq()
		require.False(t, placed)
	}
	require.Len(t, ids, 2+48+32+2*47)
	for id := range ids {
		parsed, ok := record.ParseID(id.String())
		require.True(t, ok)
		require.Equal(t, id, parsed)
	}
}

func TestParseIDRefusesOtherText(t *testing.T) {
	for _, s := range []string{"", strings.Repeat("0", 30), strings.Repeat("0", record.MaxIDLength+1), strings.Repeat("0", 31) + "g"} {
		_, ok := record.ParseID(s)
		require.False(t, ok, "%q", s)
	}
}

func TestAKeptFieldDoesNotKeepALargeHead(t *testing.T) {
	const count, size = 500, 30 << 10
	head := record.Header{Tag: "paid", Properties: map[string]string{"note": strings.Repeat("x", size)}}.Encode()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	tags, before := make([]string, count), heap()
	for i := range tags {
		tags[i] = head.Header().Tag
	}
	require.Less(t, heap()-before, int64(count*size/10))
	require.Equal(t, "paid", tags[0])
}
