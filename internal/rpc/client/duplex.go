package client

import (
	"encoding/binary"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// duplex lets a stream run on HTTP/1.1, which Connect refuses because not every server and proxy can.
type duplex struct{ connect.HTTPClient }

func (d duplex) Do(r *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(r.URL.Path, wire.BrokerSendStreamProcedure) {
		return d.HTTPClient.Do(r)
	}
	r = r.Clone(r.Context())
	r.Body = &frames{ReadCloser: r.Body}
	res, err := d.HTTPClient.Do(r)
	if err != nil {
		return nil, err
	}
	seen := *res
	seen.ProtoMajor = 2
	return &seen, nil
}

// frames reads a frame's prefix together with its content. Connect writes them apart, and each read becomes a packet.
type frames struct {
	io.ReadCloser
	left int // of the frame that has begun
}

const prefixBytes = 5 // a byte of flags, and the length

func (f *frames) Read(p []byte) (n int, err error) {
	if f.left == 0 {
		if len(p) < prefixBytes {
			return 0, io.ErrShortBuffer
		}
		n, err = io.ReadFull(f.ReadCloser, p[:prefixBytes])
		if err != nil {
			return n, err
		}
		f.left = int(binary.BigEndian.Uint32(p[1:]))
	}
	more, err := io.ReadFull(f.ReadCloser, p[n:min(len(p), n+f.left)])
	f.left -= more
	return n + more, err
}
