package codec_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pocketmq/mq/internal/format/codec"
)

// sample has one value of each kind.
type sample struct {
	Uint  uint64
	Int   int64
	Bool  bool
	Bytes []byte
	Text  string
	Ints  []int64
}

func (s sample) encode() []byte {
	return codec.Writer(nil).Uint(s.Uint).Int(s.Int).Bool(s.Bool).Bytes(s.Bytes).Text(s.Text).Ints(s.Ints)
}

func decode(r *codec.Reader) sample {
	return sample{r.Uint(), r.Int(), r.Bool(), r.Bytes(), r.Text(), r.Ints([]int64{7, 7, 7})}
}

func TestReaderReturnsWhatWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[sample]().Draw(t, "sample")
		r := codec.Read(append(want.encode(), "rest"...))
		require.Equal(t, want, decode(&r))
		require.True(t, r.OK())
		require.Equal(t, "rest", string(r.Rest()))
	})
}

func TestStoredBytesStayTheSame(t *testing.T) {
	s := sample{300, -2, true, []byte{9}, "hi", []int64{1000, 1001, 999}}
	require.Equal(t, []byte{0xac, 2, 3, 1, 1, 9, 2, 'h', 'i', 3, 0xd0, 0x0f, 2, 3}, s.encode())
}

func TestEveryTruncationIsNoticed(t *testing.T) {
	value := sample{math.MaxUint64, math.MinInt64, true, []byte("abc"), "text", []int64{math.MinInt64, math.MaxInt64}}.encode()
	for n := range value {
		r := codec.Read(value[:n])
		decode(&r)
		require.False(t, r.OK(), "the first %d bytes", n)
	}
}

func TestReaderReturnsOnlyZerosAfterMalformedInput(t *testing.T) {
	for name, malformed := range map[string][]byte{
		"number overflows":    bytes.Repeat([]byte{0xff}, 11),
		"length past the end": codec.Writer(nil).Uint(100),
		"length overflows":    codec.Writer(nil).Uint(math.MaxUint64),
	} {
		t.Run(name, func(t *testing.T) {
			r := codec.Read(append(malformed, sample{Uint: 1, Int: 1, Bool: true, Text: "x"}.encode()...))
			require.Empty(t, r.Bytes())
			require.Equal(t, sample{Ints: []int64{}}, decode(&r))
			require.False(t, r.OK())
			require.Empty(t, r.Rest())
		})
	}
}

func TestAppendingToReadBytesLeavesTheValueAlone(t *testing.T) {
	r := codec.Read(codec.Writer(nil).Text("a").Text("b"))
	require.Equal(t, "axx", string(append(r.Bytes(), "xx"...)))
	require.Equal(t, "b", r.Text())
}

func TestHexIsTheUsualOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Uint64().Draw(t, "n")
		require.Equal(t, fmt.Sprintf("x%016x", n), string(codec.AppendHex64([]byte("x"), n)))
	})
}
