package remoting

import (
	"bytes"
	"io"
	"maps"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

func readCommand(r io.Reader) (*command, error) {
	c, size, err := readHeader(r)
	if err == nil {
		c.body, err = readGrowing(r, size)
	}
	return c, err
}

func FuzzFrame(f *testing.F) {
	for _, encoding := range []byte{jsonHeader, binaryHeader} {
		f.Add((&command{Code: reqSend, Opaque: -7, Remark: "r", Fields: fields{"topic": "orders", "": "\x01"}, body: []byte("hi"), encoding: encoding}).frame())
	}
	f.Add([]byte("\x00\xff\xff\xff\x00\x00\x00\x02{}"))
	f.Add([]byte("\x00\x00\x00\x08\x00\x00\x00\x04null"))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bytes.NewReader(data)
		c, err := readCommand(in)
		if err != nil {
			return
		}
		require.EqualValues(t, be.Uint32(data)+4, len(data)-in.Len(), "it reads one frame and no more")
		if len(data) > maxHeader/8 { // escapes may take it beyond the limit
			return
		}
		again, err := readCommand(bytes.NewReader(c.frame()))
		require.NoError(t, err)
		require.True(t, maps.Equal(c.Fields, again.Fields))
		c.Fields, again.Fields = nil, nil
		again.Language, again.Version = c.Language, c.Version
		require.Equal(t, c, again)
	})
}

func FuzzBatch(f *testing.F) {
	one := appendShort(appendLong(make([]byte, 16), "body"), "TAGS\x01a\x02KEYS\x01k l\x02DELAY\x013\x02own\x01x\x02")
	f.Add(one, 0)
	f.Add(append(bytes.Clone(one), one...), 0)
	f.Add([]byte("x\x9c\x03\x00\x00\x00\x00\x01"), 0)
	f.Add([]byte("\x04\x22\x4d\x18\x60\x70\x73\x00\x00\x00\x00"), 1)
	f.Add([]byte("\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00"), 2)
	f.Fuzz(func(t *testing.T, body []byte, codec int) {
		if plain, err := inflate(body, codec, func(r io.Reader) io.Reader { return r }); err == nil {
			body = plain
		}
		size := 0
		_ = eachEntry(body, func(e entry) {
			size += 22 + len(e.body)
			require.True(t, new(request).outgoing(e, record.Client{}).Head.Valid())
		})
		require.LessOrEqual(t, size, len(body))
	})
}

func FuzzProperties(f *testing.F) {
	f.Add("UNIQ_KEY\x01AB\x02TAGS\x01a\x02SHARDING_KEY\x01g\x02own\x01x\x02")
	f.Add("TIMER_DELIVER_MS\x019223372036854775807\x02\x02\x01\x01KEYS\x01 a  b ")
	f.Add("TIMER_DELAY_SEC\x01-1\x02DELAY\x01x")
	f.Fuzz(func(t *testing.T, text string) {
		store := func(text string) (backend.Outgoing, *backend.Record) {
			m := new(request).outgoing(entry{properties: parseProperties("UNIQ_KEY\x01id\x02" + text)}, record.Client{})
			return m, &backend.Record{Topic: "orders", Payload: m.Head}
		}
		sent, stored := store(text)
		require.GreaterOrEqual(t, min(int64(sent.Delay), sent.DeliverAt), int64(0))
		delivered := propertiesOf(stored)
		_, forwarded := store(string(delivered))
		require.Equal(t, parseProperties(string(delivered)), parseProperties(string(propertiesOf(forwarded))), "forwarding changes nothing")

		encoded := appendMessage(nil, stored, 0, netip.MustParseAddrPort("127.0.0.1:1"), 0, delivered)
		require.EqualValues(t, len(encoded), be.Uint32(encoded))
	})
}
