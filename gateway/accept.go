package gateway

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	maxConnections = 1 << 14
	// greetingTime is how long a connection has for its handshake and its first byte.
	greetingTime = 10 * time.Second
	// The first byte of a TLS handshake, and of HTTP/2's preface. That of a remoting frame is zero.
	tlsByte, http2Byte = 0x16, 'P'
)

func (s *Server) accept(listener net.Listener, slots chan struct{}) {
	for s.life.Err() == nil {
		raw, err := listener.Accept()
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
		s.remoting.Serve(s.life, conn)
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
	return peeked{conn, io.MultiReader(bytes.NewReader(first), conn)}, first[0], err
}

type peeked struct {
	net.Conn
	whole io.Reader
}

func (c peeked) Read(p []byte) (int, error) { return c.whole.Read(p) }

// tlsConfig returns the configuration for connections, which it makes when the first needs it.
func tlsConfig(given *tls.Config) func() (*tls.Config, error) {
	config := given.Clone()
	return sync.OnceValues(func() (*tls.Config, error) {
		if config == nil {
			certificate, err := selfSigned()
			if err != nil {
				return nil, err
			}
			config = &tls.Config{Certificates: []tls.Certificate{certificate}}
		}
		config.NextProtos = []string{"h2"}
		return config, nil
	})
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(10, 0, 0),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	template.Subject.CommonName = "PocketMQ"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
