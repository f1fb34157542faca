package grpc

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/guard"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

// frames is a request's body. It fails as soon as a message says that it is too large, where Connect would first
// read all of it.
type frames struct {
	io.ReadCloser
	maxBytes int
	share    *guard.Share // of the last message
	prefix   []byte       // what is unread of the flag and length in front of a message
	left     int          // of the message
}

// awaitFirst limits the time of a call that has one request, and checks that request's size.
func (f *frames) awaitFirst(w http.ResponseWriter) error {
	control, now := http.NewResponseController(w), time.Now()
	if err := errors.Join(control.SetReadDeadline(now.Add(transferTime)), control.SetWriteDeadline(now.Add(maxPoll+transferTime))); err != nil {
		return err
	}
	err := f.next()
	if _, has := errors.AsType[refusal](err); err != nil && !has {
		return refuse(pb.Code_BAD_REQUEST, "the request has no message")
	}
	return err
}

func (f *frames) next() error {
	prefix := make([]byte, 5)
	if _, err := io.ReadFull(f.ReadCloser, prefix); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(prefix[1:]))
	if size > int64(f.maxBytes) {
		return refuse(pb.Code_PAYLOAD_TOO_LARGE, "the request has %d bytes, and the limit is %d", size, f.maxBytes)
	}
	f.share.Release()
	f.prefix, f.left = prefix, int(size)
	return nil
}

func (f *frames) Read(p []byte) (n int, err error) {
	if len(f.prefix) == 0 && f.left == 0 {
		if err := f.next(); err != nil {
			return 0, err
		}
	}
	if len(f.prefix) > 0 {
		n = copy(p, f.prefix)
		f.prefix = f.prefix[n:]
		return n, nil
	}
	n, err = f.share.Count(f.ReadCloser).Read(p[:min(len(p), f.left)])
	if f.left -= n; errors.Is(err, rocketmq.ErrBusy) {
		err = connect.NewError(connect.CodeUnavailable, err)
	}
	return n, err
}
