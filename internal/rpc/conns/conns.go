// Package conns passes connections around within a process.
package conns

import (
	"context"
	"net"
	"sync"
)

// Listener accepts the connections that it is offered.
type Listener struct {
	addr   address
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

// NewListener returns a listener that claims to have an address.
func NewListener(addr string) *Listener {
	l := &Listener{addr: address(addr), conns: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

// Offer waits until the connection is accepted. If the listener is closed, it closes that too and reports false.
func (l *Listener) Offer(conn net.Conn) bool {
	select {
	case l.conns <- conn:
		return true
	case <-l.closed:
		_ = conn.Close()
		return false
	}
}

func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *Listener) Close() error {
	l.close()
	return nil
}

func (l *Listener) Addr() net.Addr { return l.addr }

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

// Tie returns a connection that is closed when ctx ends, and from that moment on writes nothing.
func Tie(ctx context.Context, conn net.Conn) net.Conn {
	return &tied{conn, ctx, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

type tied struct {
	net.Conn
	ctx   context.Context
	untie func() bool
}

func (c *tied) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *tied) Close() error {
	c.untie()
	return c.Conn.Close()
}
