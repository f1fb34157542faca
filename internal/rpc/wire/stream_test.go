package wire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Clients and servers of the last release frame their streams with Connect's library.
func TestFramesAreThoseOfConnect(t *testing.T) {
	echo := connect.NewBidiStreamHandler("/s/m", func(_ context.Context, stream *connect.BidiStream[wire.Count, wire.Count]) error {
		for {
			m, err := stream.Receive()
			if errors.Is(err, io.EOF) {
				return nil
			}
			require.NoError(t, err)
			require.NoError(t, stream.Send(m))
		}
	})
	frames := bytes.NewBufferString(wire.EmptyFrame)
	require.NoError(t, wire.WriteFrame(frames, &wire.Count{Count: 7}))
	want := frames.String() + wire.EndFrame
	req, res := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/s/m", frames), httptest.NewRecorder()
	req.ProtoMajor = 2
	req.Header.Set("Content-Type", wire.StreamType)
	echo.ServeHTTP(res, req)
	require.Equal(t, wire.StreamType, res.Header().Get("Content-Type"))
	require.Equal(t, want, res.Body.String())

	var m wire.Count
	for _, count := range []int64{0, 7} {
		require.NoError(t, wire.ReadFrame(res.Body, &m))
		require.Equal(t, count, m.GetCount())
	}
	require.ErrorIs(t, wire.ReadFrame(res.Body, &m), io.ErrUnexpectedEOF, "the end is no message")
}

func TestMalformedFramesAreRefused(t *testing.T) {
	for frame, want := range map[string]error{
		"": io.EOF, "\x00\x00": io.ErrUnexpectedEOF, "\x00\x00\x00\x00\x02\x08": io.ErrUnexpectedEOF, "\x00\xff\xff\xff\xff": io.ErrUnexpectedEOF,
	} {
		require.ErrorIs(t, wire.ReadFrame(strings.NewReader(frame), new(wire.Count)), want, "%q", frame)
	}
}
