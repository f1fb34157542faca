package guard

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// A client may take slack, and a second more for each leastRate bytes, to send a body or take in a write.
// The time between the two is the handler's. Where a server cannot set deadlines, there are none.
const (
	slack     = 10 * time.Second
	leastRate = 64 << 10
)

func allowance(bytes int) time.Duration { return slack + time.Duration(bytes/leastRate)*time.Second }

func paced(w http.ResponseWriter, r *http.Request, maxBody int64) (http.ResponseWriter, *http.Request) {
	control := http.NewResponseController(w)
	if r.ContentLength != 0 {
		body := &pacedBody{ReadCloser: http.MaxBytesReader(w, r.Body, maxBody), control: control, began: time.Now()}
		_ = control.SetReadDeadline(body.began.Add(slack))
		own := *r
		own.Body, r = body, &own
	}
	return &pacedWriter{w, control}, r
}

type pacedBody struct {
	io.ReadCloser
	control *http.ResponseController
	began   time.Time
	read    int
}

func (b *pacedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	before := allowance(b.read)
	if b.read += n; errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{})
	} else if now := allowance(b.read); now != before {
		_ = b.control.SetReadDeadline(b.began.Add(now))
	}
	return n, err
}

type pacedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(allowance(len(p))))
	return w.ResponseWriter.Write(p)
}

func (w *pacedWriter) Flush()                      { _ = w.control.Flush() }
func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
