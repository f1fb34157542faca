package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"google.golang.org/protobuf/proto"
)

// Connect's library runs a stream in both directions only on HTTP/2, and Go's HTTP/1.1 can do so too. So SendStream is
// framed here, as the Connect protocol specifies: each message comes behind a byte of flags and its length.
const (
	// StreamType is the content type of a stream's request and response.
	StreamType = "application/connect+proto"
	// EmptyFrame is a message without any field.
	EmptyFrame = "\x00\x00\x00\x00\x00"
	// EndFrame ends a stream without an error.
	EndFrame = "\x02\x00\x00\x00\x02{}"

	prefixBytes = len(EmptyFrame)
	// maxSpareBytes is the size of the largest buffer that is used again.
	maxSpareBytes = 8 << 20
)

var spareBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func recycle(b *bytes.Buffer) {
	if b.Cap() <= maxSpareBytes {
		b.Reset()
		spareBuffers.Put(b)
	}
}

// WriteFrame writes a message in one piece, since each piece may become a packet.
func WriteFrame(w io.Writer, m proto.Message) error {
	b := spareBuffers.Get().(*bytes.Buffer)
	defer recycle(b)
	b.Grow(prefixBytes + proto.Size(m))
	frame, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(append(b.AvailableBuffer(), EmptyFrame...), m)
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-prefixBytes))
	_, err = w.Write(frame)
	return err
}

// ReadFrame reads the next message. It returns io.EOF at the end of a request, and io.ErrUnexpectedEOF for a frame that
// is cut short, too large or no plain message.
func ReadFrame(r io.Reader, into proto.Message) error {
	var prefix [prefixBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(prefix[1:])
	if prefix[0] != 0 || size > MaxRequestBytes {
		return io.ErrUnexpectedEOF
	}
	b := spareBuffers.Get().(*bytes.Buffer)
	defer recycle(b)
	if _, err := io.CopyN(b, r, int64(size)); err != nil { // which allocates only as the bytes arrive
		return io.ErrUnexpectedEOF
	}
	return binaryCodec.Unmarshal(b.Bytes(), into)
}

// FrameOf returns the frame for a request of Send, Next, Receive or Settle.
func FrameOf(id Call, request any) *SendFrame {
	frame := &SendFrame{Slot: id.Slot, Sequence: id.Seq}
	switch r := request.(type) {
	case *SendRequest:
		frame.Request = r
	case *NextRequest:
		frame.Next = r
	case *ReceiveRequest:
		frame.Receive = r
	case *SettleRequest:
		frame.Settle = r
	}
	return frame
}

// AnswerOf returns the answer for the response to such a request.
func AnswerOf(response any, kept bool) *Answer {
	answer := &Answer{Kept: kept}
	switch r := response.(type) {
	case *SendResults:
		answer.Results, answer.Packed = r.GetResults(), r.GetPacked()
	case *Leases:
		answer.Leases = r
	case *Nothing:
		answer.Settled = r
	}
	return answer
}

// Response reverses AnswerOf, and returns nil for an empty answer.
func (a *Answer) Response() any {
	switch {
	case len(a.GetResults()) > 0 || a.GetPacked() != nil:
		return &SendResults{Results: a.GetResults(), Packed: a.GetPacked()}
	case a.GetLeases() != nil:
		return a.GetLeases()
	case a.GetSettled() != nil:
		return a.GetSettled()
	}
	return nil
}
