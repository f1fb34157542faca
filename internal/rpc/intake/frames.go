package intake

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/pocketmq/mq/internal/errs"
)

// Frames is a body whose messages each come behind a flag and a length, as those of gRPC and of streams do.
type Frames struct {
	io.ReadCloser
	ctx    context.Context
	reader Reader

	prefix  bytes.Reader // what is unread of the flag and the length
	raw     [5]byte
	message io.LimitedReader
}

// Frames returns a body that reads each message of another as Read does.
func (r Reader) Frames(ctx context.Context, body io.ReadCloser) *Frames {
	return &Frames{ReadCloser: body, ctx: ctx, reader: r}
}

// Next takes in the next message, which Read otherwise does when it gets there. It fails as soon as a message says that
// it is too large, where Connect would first read all of it.
func (f *Frames) Next() error {
	if _, err := io.ReadFull(f.ReadCloser, f.raw[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(f.raw[1:]))
	if size > f.reader.MaxBytes {
		return fmt.Errorf("%w: the request has %d bytes, and the limit is %d", errs.ErrTooLarge, size, f.reader.MaxBytes)
	}
	var message io.Reader = f.ReadCloser
	if size > SmallBytes {
		var err error
		message, err = f.reader.Read(f.ctx, io.LimitReader(f.ReadCloser, size), size)
		if err != nil {
			return err
		}
	}
	f.prefix.Reset(f.raw[:])
	f.message = io.LimitedReader{R: message, N: size}
	return nil
}

func (f *Frames) Read(p []byte) (int, error) {
	if f.prefix.Len() == 0 && f.message.N == 0 {
		if err := f.Next(); err != nil {
			return 0, err
		}
	}
	if f.prefix.Len() > 0 {
		return f.prefix.Read(p)
	}
	return f.message.Read(p)
}
