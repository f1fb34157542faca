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
	// Advertise is the host:port that routes name, where clients reach the gateway through a proxy or NAT. By
	// default it is the address that each client has used.
	Advertise string
	// Strict refuses what RocketMQ would, as mqtest's option of that name does: topics and groups have to be
	// declared, and RocketMQ's limits apply. It binds this gateway's clients, and not the broker's other callers.
	Strict bool
}

// Server is a listening gateway.
type Server struct {
	listener   net.Listener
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
	listener, err := opts.listen(b, addr)
	if err != nil {
		return nil, fmt.Errorf("gateway: listen: %w", err)
	}
	parts := bridge.Get[mq.Broker, mq.Options]().PartsOf(b)
	if opts.Strict {
		parts.Backend = strict.Wrap(parts.Backend, parts.Clock)
	}
	s := &Server{listener: listener, tls: tlsConfig(opts.TLS), requireTLS: opts.RequireTLS}
	s.life, s.end = context.WithCancel(context.Background())
	s.closed = sync.OnceValue(s.close)
	s.host = rocketmq.NewHost(s.life, parts)
	s.host.Credentials, s.host.Advertise = maps.Clone(opts.Credentials), opts.Advertise
	s.grpc, s.remoting = grpc.New(s.host), remoting.New(s.host)
	s.serving.Go(s.accept)
	return s, nil
}

func (o *Options) listen(b *mq.Broker, addr string) (net.Listener, error) {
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
	if o.Advertise != "" && !isHostPort(o.Advertise) {
		return nil, errs.Invalid("Advertise is %.300q; it needs a host, and a port from 1 to 65535", o.Advertise)
	}
	if c := o.TLS; c != nil && len(c.Certificates) == 0 && c.GetCertificate == nil && c.GetConfigForClient == nil {
		return nil, errs.Invalid("TLS has no certificate; leave it nil for a self-signed one")
	}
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

func isHostPort(addr string) bool {
	host, digits, splitErr := net.SplitHostPort(addr)
	port, err := strconv.ParseUint(digits, 10, 16)
	return splitErr == nil && err == nil && host != "" && port != 0
}

// Addr returns the address that the gateway listens on. Give it to clients as their name server or endpoint.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close drops all clients, and gives back the messages that their push consumers hold. The broker stays open.
// Repeating it is harmless.
func (s *Server) Close() error { return s.closed() }

func (s *Server) close() error {
	s.end()
	err := errors.Join(s.listener.Close(), s.grpc.Close())
	s.serving.Wait()
	s.host.Checks.Wait()
	return err
}
