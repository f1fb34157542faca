package guard_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/rpc/guard"
)

// site is a server and its client, joined by pipes, on virtual time. It is the server's listener.
type site struct {
	t         *testing.T
	protocols http.Protocols
	client    http.Client
	incoming  chan net.Conn
	closed    chan struct{}
	dials     atomic.Int32
}

func overHTTP1(t *testing.T, test func(*testing.T, *site)) { over(t, false, test) }

func overEachProtocol(t *testing.T, test func(*testing.T, *site)) {
	t.Run("HTTP1", func(t *testing.T) { over(t, false, test) })
	t.Run("HTTP2", func(t *testing.T) { over(t, true, test) })
}

func over(t *testing.T, http2 bool, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t, incoming: make(chan net.Conn), closed: make(chan struct{})}
		s.protocols.SetHTTP1(!http2)
		s.protocols.SetUnencryptedHTTP2(http2)
		s.client.Transport = &http.Transport{
			Protocols:   &s.protocols,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return s.dial(), nil },
		}
		test(t, s)
	})
}

func (s *site) serve(p guard.Policy, h http.HandlerFunc) {
	guarded, err := p.Wrap(h)
	require.NoError(s.t, err)
	server := &http.Server{Handler: guarded, Protocols: &s.protocols}
	go func() { _ = server.Serve(s) }()
	s.t.Cleanup(func() {
		_ = server.Close()
		time.Sleep(24 * time.Hour) // for handlers and senders that are still asleep
	})
}

func (s *site) dial() net.Conn {
	near, far := net.Pipe()
	s.dials.Add(1)
	s.incoming <- far
	return near
}

func (s *site) Accept() (net.Conn, error) {
	select {
	case c := <-s.incoming:
		return c, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *site) Close() error {
	close(s.closed)
	return nil
}
func (s *site) Addr() net.Addr { return &net.TCPAddr{} }

// post returns the body of the answer.
func (s *site) post(body io.Reader) string {
	s.t.Helper()
	resp, err := s.client.Post("http://localhost/", "text/plain", body)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return string(text)
}

// trickle passes on some bytes each second.
type trickle struct {
	from       io.Reader
	rate, left int
}

func (r *trickle) Read(p []byte) (int, error) {
	if r.left == 0 {
		time.Sleep(time.Second)
		r.left = r.rate
	}
	n, err := r.from.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}
