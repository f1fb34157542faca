package guard

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// A client may keep the server waiting for slack, and a second more for each leastRate bytes, to send a
// body or take in a write. The handler's own time does not count. Where a server cannot set deadlines,
// there are none.
const (
	slack     = 10 * time.Second
	leastRate = 64 << 10
	// piece is how much of a large write a client that has stopped reading gets time for.
	piece = 256 << 10
	// maxStall limits one wait, however much time earlier bytes have earned. It is not shorter because a socket
	// takes more only once a third of its buffer is free, which at leastRate can be after 21 s.
	maxStall = 30 * time.Second
)

func allowance(bytes int) time.Duration { return slack + time.Duration(bytes/leastRate)*time.Second }

// Pace returns a writer and a request that fail for a client that is too slow, or whose body exceeds a size.
func Pace(w http.ResponseWriter, r *http.Request, maxBody int64) (http.ResponseWriter, *http.Request) {
	return paced(w, r, maxBody)
}

// HTTP2 returns settings under which a request that is not being read, since it waits for memory, holds up no other
// on its connection: the connection's window has room for those of all streams.
func HTTP2() *http.HTTP2Config {
	const streams, window = 256, 128 << 10
	return &http.HTTP2Config{MaxConcurrentStreams: streams, MaxReceiveBufferPerStream: window, MaxReceiveBufferPerConnection: streams * window}
}

func paced(w http.ResponseWriter, r *http.Request, maxBody int64) (*pacedWriter, *http.Request) {
	control := http.NewResponseController(w)
	if r.ContentLength != 0 {
		body := &pacedBody{ReadCloser: http.MaxBytesReader(w, r.Body, maxBody), control: control, drained: r.ProtoMajor == 1}
		if body.drained {
			_ = control.SetReadDeadline(time.Now().Add(slack))
		}
		r = new(*r)
		r.Body = body
	}
	return &pacedWriter{ResponseWriter: w, control: control}, r
}

type pacedBody struct {
	io.ReadCloser
	control *http.ResponseController
	// drained is set under HTTP/1, whose server reads what the handler has left, so a deadline has to
	// stay. Under HTTP/2 it must not: it would end the stream although nobody is reading.
	drained bool
	waited  time.Duration
	read    int
	err     error
}

func (b *pacedBody) Read(p []byte) (n int, _ error) {
	if b.err != nil { // a new deadline would cancel the request's context
		return 0, b.err
	}
	began := time.Now()
	_ = b.control.SetReadDeadline(began.Add(min(allowance(b.read)-b.waited, maxStall)))
	n, b.err = b.ReadCloser.Read(p)
	b.read += n
	b.waited += time.Since(began)
	if errors.Is(b.err, io.EOF) || !b.drained {
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, b.err
}

// pacedWriter has a deadline only while it writes, since one that passes ends an HTTP/2 stream.
type pacedWriter struct {
	http.ResponseWriter
	control  *http.ResponseController
	hijacked bool
}

func (w *pacedWriter) Write(p []byte) (written int, _ error) {
	defer w.disarm()
	for began := time.Now(); ; {
		end := min(written+piece, len(p))
		_ = w.control.SetWriteDeadline(time.Now().Add(min(allowance(end)-time.Since(began), maxStall)))
		n, err := w.ResponseWriter.Write(p[written:end])
		written += n
		if err != nil || end == len(p) {
			return written, err
		}
	}
}

func (w *pacedWriter) FlushError() error {
	w.armForFlush()
	defer w.disarm()
	return w.control.Flush()
}

// Hijack leaves the connection's deadlines to its new owner.
func (w *pacedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := w.control.Hijack()
	w.hijacked = err == nil
	return conn, buffers, err
}

func (w *pacedWriter) armForFlush() {
	if !w.hijacked {
		_ = w.control.SetWriteDeadline(time.Now().Add(slack))
	}
}

func (w *pacedWriter) disarm()                     { _ = w.control.SetWriteDeadline(time.Time{}) }
func (w *pacedWriter) Flush()                      { _ = w.FlushError() }
func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
