package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/rocketmq/remoting"
)

const (
	maxConnections = 1 << 14
	// greetingTime is how long a connection has for its handshake and its first byte.
	greetingTime = 10 * time.Second
	// The first byte of a TLS handshake, and of HTTP/2's preface. That of a remoting frame is zero.
	tlsByte, http2Byte = 0x16, 'P'
)

func (s *Server) accept() {
	slots := make(chan struct{}, maxConnections)
	for s.life.Err() == nil {
		raw, err := s.listener.Accept()
		if err != nil {
			select { // the process may be out of file descriptors for a while
			case <-time.After(100 * time.Millisecond):
			case <-s.life.Done():
			}
			continue
		}
		select {
		case slots <- struct{}{}:
			conn := &counted{raw, sync.OnceFunc(func() { <-slots })}
			s.serving.Go(func() { s.serve(conn) })
		default:
			_ = raw.Close()
		}
	}
}

// counted is a connection that holds a slot until it is closed.
type counted struct {
	net.Conn
	release func()
}

func (c *counted) Close() error {
	c.release()
	return c.Conn.Close()
}

// serve gives a connection to the protocol that it speaks, which closes it.
func (s *Server) serve(raw net.Conn) {
	stopWatching := context.AfterFunc(s.life, func() { _ = raw.Close() })
	conn, first, err := s.greet(raw)
	open := stopWatching()
	switch {
	case !open || err != nil:
		_ = raw.Close()
	case first == http2Byte:
		s.grpc.ServeConn(conn)
	default:
		remoting.Serve(s.life, s.host, conn)
	}
}

// greet unwraps TLS, and returns a connection that has yet to yield its first byte.
func (s *Server) greet(raw net.Conn) (conn net.Conn, first byte, err error) {
	if err := raw.SetDeadline(time.Now().Add(greetingTime)); err != nil {
		return nil, 0, err
	}
	conn, first, err = peek(raw)
	switch {
	case err != nil:
		return nil, 0, err
	case first == tlsByte:
		config, err := s.tls()
		if err != nil {
			return nil, 0, err
		}
		conn, first, err = peek(tls.Server(conn, config))
		if err != nil {
			return nil, 0, err
		}
	case s.requireTLS:
		return nil, 0, errors.New("the connection does not use TLS")
	}
	return conn, first, raw.SetDeadline(time.Time{})
}

func peek(conn net.Conn) (net.Conn, byte, error) {
	first := make([]byte, 1)
	_, err := io.ReadFull(conn, first)
	return &peeked{conn, first}, first[0], err
}

type peeked struct {
	net.Conn
	unread []byte
}

func (c *peeked) Read(p []byte) (int, error) {
	if n := copy(p, c.unread); n > 0 {
		c.unread = c.unread[n:]
		return n, nil
	}
	return c.Conn.Read(p)
}
