// Package gateway lets RocketMQ's official clients use a broker, unchanged. One address is name server, broker and
// proxy: it speaks gRPC to the 5.x clients and the remoting protocol to the 4.x ones, each with or without TLS.
//
// What one protocol or the Go API sends, the others can consume. Package gatewaytest starts a gateway in a test.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc"
	"github.com/pocketmq/mq/internal/rocketmq/remoting"
	"github.com/pocketmq/mq/internal/rocketmq/strict"
)

// Options configures a gateway.
type Options struct {
	// Credentials has the secret of each access key. If there are any, every request has to be signed. An address
	// other than loopback needs some.
	Credentials map[string]string
	// TLS is for clients that use it, and needs a certificate. The default has a self-signed one, which the Go and
	// Java clients accept.
	TLS *tls.Config
	// RequireTLS drops connections without it.
	RequireTLS bool
	// Advertise is the host:port that routes name, where clients reach the gateway through a proxy or NAT. A host
	// alone keeps the port that each client has reached. By default it is the address that each client has used.
	Advertise string
	// AlsoListen has more addresses of the same gateway, such as the port of RocketMQ's proxy beside its name server's.
	AlsoListen []string
	// Strict refuses what RocketMQ would, as mqtest's option of that name does: topics and groups have to be
	// declared, and RocketMQ's limits apply. It binds this gateway's clients, and not the broker's other callers.
	Strict bool
}

// Server is a listening gateway.
type Server struct {
	listeners  []net.Listener
	tls        func() (*tls.Config, error)
	requireTLS bool
	host       *rocketmq.Host
	grpc       *grpc.Server
	remoting   *remoting.Server

	life    context.Context
	end     context.CancelFunc
	closed  func() error
	serving sync.WaitGroup
}

// Listen serves b on a TCP address, such as "127.0.0.1:9876". With port 0 it takes a free one. It logs to the
// broker's logger.
func Listen(b *mq.Broker, addr string, opts *Options) (*Server, error) {
	if opts == nil {
		opts = &Options{}
	}
	listeners, err := opts.listenAll(b, addr)
	if err != nil {
		return nil, fmt.Errorf("gateway: listen: %w", err)
	}
	parts := bridge.Get[mq.Broker, mq.Options]().PartsOf(b)
	if opts.Strict {
		parts.Backend = strict.Wrap(parts.Backend, parts.Clock)
	}
	s := &Server{listeners: listeners, tls: tlsConfig(opts.TLS), requireTLS: opts.RequireTLS}
	s.life, s.end = context.WithCancel(context.Background())
	s.closed = sync.OnceValue(s.close)
	s.host = rocketmq.NewHost(s.life, parts)
	s.host.Credentials, s.host.Advertise = maps.Clone(opts.Credentials), opts.Advertise
	s.grpc, s.remoting = grpc.New(s.host), remoting.New(s.host)
	slots := make(chan struct{}, maxConnections)
	for _, listener := range listeners {
		s.serving.Go(func() { s.accept(listener, slots) })
	}
	return s, nil
}

// listenAll binds all addresses or none.
func (o *Options) listenAll(b *mq.Broker, first string) (listeners []net.Listener, _ error) {
	if b == nil {
		return nil, errs.Invalid("the broker is nil")
	} else if err := b.Err(); err != nil {
		return nil, err
	}
	for key, secret := range o.Credentials {
		if key == "" || secret == "" {
			return nil, errs.Invalid("an access key or its secret is empty")
		}
	}
	if o.Advertise != "" && !isHost(o.Advertise) && !isHostPort(o.Advertise) {
		return nil, errs.Invalid("Advertise is %.300q; it needs a host, and may have a port from 1 to 65535", o.Advertise)
	}
	if c := o.TLS; c != nil && len(c.Certificates) == 0 && c.GetCertificate == nil && c.GetConfigForClient == nil {
		return nil, errs.Invalid("TLS has no certificate; leave it nil for a self-signed one")
	}
	for _, addr := range append([]string{first}, o.AlsoListen...) {
		listener, err := o.listen(addr)
		if err != nil {
			return nil, errors.Join(err, closeAll(listeners))
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

func closeAll(listeners []net.Listener) (err error) {
	for _, listener := range listeners {
		err = errors.Join(err, listener.Close())
	}
	return err
}

func (o *Options) listen(addr string) (net.Listener, error) {
	local, err := net.ResolveTCPAddr("tcp", addr)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", mq.ErrInvalid, err)
	case !local.IP.IsLoopback() && len(o.Credentials) == 0:
		return nil, errs.Invalid("%q is not a loopback address, so it needs credentials", addr)
	}
	if local.IP.To4() != nil {
		return net.ListenTCP("tcp4", local) // or 0.0.0.0 would take IPv6 too
	}
	return net.ListenTCP("tcp", local)
}

func isHost(text string) bool { return !strings.ContainsAny(text, ":[]") || net.ParseIP(text) != nil }

func isHostPort(addr string) bool {
	host, digits, splitErr := net.SplitHostPort(addr)
	port, err := strconv.ParseUint(digits, 10, 16)
	return splitErr == nil && err == nil && host != "" && port != 0
}

// Addr returns the address that the gateway listens on. Give it to clients as their name server or endpoint.
func (s *Server) Addr() string { return s.listeners[0].Addr().String() }

// Addrs returns [Server.Addr], and then the addresses of [Options.AlsoListen].
func (s *Server) Addrs() (addrs []string) {
	for _, listener := range s.listeners {
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs
}

// Close drops all clients, and gives back the messages that their push consumers hold. The broker stays open.
// Repeating it is harmless.
func (s *Server) Close() error { return s.closed() }

func (s *Server) close() error {
	s.end()
	err := errors.Join(closeAll(s.listeners), s.grpc.Close())
	s.serving.Wait()
	s.host.Checks.Wait()
	return err
}
