// Package intake reads a request's messages within a memory budget, before Connect sees them.
//
// Connect reads into buffers that it reuses, of up to 8 MiB, so a request that waited in there would hold far more than
// it has been charged for. Here it holds only what has arrived.
package intake

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
)

const (
	// SmallBytes is the size up to which a message need not be charged for.
	SmallBytes = 32 << 10
	// weight is how many copies of a message there are at once: as it arrives, in Connect's buffer and decoded, and
	// later decoded and twice on its way to the store.
	weight = 3
	// maxDecodedBytes bounds what decoding allocates beyond the message's own bytes.
	maxDecodedBytes = 512 << 20
)

var errTooDense = fmt.Errorf("%w: the request has so many objects, keys and properties that decoding it would take over %d MiB", errs.ErrTooLarge, maxDecodedBytes>>20)

// Reader charges an account for the messages of one request. Its owner releases the account.
type Reader struct {
	Account *quota.Account
	// Type is that of the messages, or nil if they are JSON.
	Type protoreflect.MessageDescriptor
	// MaxBytes is the size limit of a message.
	MaxBytes int64
	// MaxWait, if positive, limits how long a message waits for room.
	MaxWait time.Duration
}

// Read reads a message to its end, and returns it once there is room to decode it. A negative size is unknown.
func (r Reader) Read(ctx context.Context, from io.Reader, size int64) (io.Reader, error) {
	if size < 0 {
		r.Account.Expect(weight*r.MaxBytes, 0)
	} else {
		r.Account.Expect(weight*size, size)
	}
	m := &message{}
	if err := m.fill(r.Account.Meter(ctx, from, 1, r.MaxWait)); err != nil {
		return nil, err
	}
	decoded := m.decodedBytes(r.Type)
	if decoded > maxDecodedBytes {
		return nil, errTooDense
	}
	rest := (weight-1)*int64(m.size) + decoded
	r.Account.Expect(rest, 0)
	return m, r.Account.Charge(ctx, rest, r.MaxWait)
}

type chunk [128 << 10]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// message is the bytes of one, in chunks that it gives up as they are read.
type message struct {
	chunks     []*chunk
	size, read int
}

const chunkBytes = len(chunk{})

func (m *message) fill(from io.Reader) error {
	for {
		if m.size == len(m.chunks)*chunkBytes {
			m.chunks = append(m.chunks, chunks.Get().(*chunk))
		}
		n, err := from.Read(m.chunks[len(m.chunks)-1][m.size%chunkBytes:])
		m.size += n
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// chunk returns the bytes that the i-th chunk holds.
func (m *message) chunk(i int) []byte { return m.chunks[i][:min(chunkBytes, m.size-i*chunkBytes)] }

func (m *message) Read(p []byte) (int, error) {
	if m.read == m.size {
		return 0, io.EOF
	}
	i := m.read / chunkBytes
	n := copy(p, m.chunk(i)[m.read%chunkBytes:])
	m.read += n
	if m.read == m.size || m.read/chunkBytes > i {
		chunks.Put(m.chunks[i])
		m.chunks[i] = nil
	}
	return n, nil
}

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
