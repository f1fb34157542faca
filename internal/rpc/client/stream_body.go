package client

import (
	"io"
	"sync"
)

// streamBody is the body of a stream's request: a pipe, unless the transport asks it to write to the connection, as that
// of HTTP/1.1 does. A frame then goes there in one piece, from its caller's goroutine.
type streamBody struct {
	*io.PipeReader
	pipe *io.PipeWriter

	mu sync.Mutex
	to io.Writer
}

func newStreamBody() *streamBody {
	r, w := io.Pipe()
	return &streamBody{PipeReader: r, pipe: w, to: w}
}

func (b *streamBody) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.to.Write(p)
}

// WriteTo returns once the pipe is closed, and nobody writes to the connection any more.
func (b *streamBody) WriteTo(conn io.Writer) (int64, error) {
	b.redirect(conn)
	defer b.redirect(b.pipe)
	return io.Copy(b, b.PipeReader)
}

func (b *streamBody) redirect(to io.Writer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.to = to
}
