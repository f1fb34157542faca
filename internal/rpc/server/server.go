// Package server serves a backend over the network. It checks no credentials.
package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Config is what a server is given.
type Config struct {
	// Pulse is how often clients have to show that they are alive, and the longest that a request of theirs
	// stays open. With zero, which suits only a test on virtual time, neither is limited.
	Pulse    time.Duration
	ReadOnly bool
}

type server struct {
	backend backend.Backend
	cfg     Config

	mu       sync.RWMutex
	sessions map[string]*session
}

// New returns a handler that works under any prefix. It has no goroutine of its own.
func New(b backend.Backend, cfg Config) http.Handler {
	s := &server{backend: b, cfg: cfg, sessions: map[string]*session{}}
	root, routes := wire.NewBrokerHandler(s, wire.ServerCodecs(),
		connect.WithRequestGate(s.gate), connect.WithInterceptors(connect.UnaryInterceptorFunc(s.intercept)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		at := strings.LastIndex(r.URL.Path, root)
		if at < 0 {
			// The host may have stripped a prefix that ends in a slash.
			r = r.Clone(r.Context())
			r.URL.Path, at = "/"+r.URL.Path, 0
		}
		if r.URL.Path[at:] == wire.BrokerSendStreamProcedure {
			r = duplex(w, r)
		}
		http.StripPrefix(r.URL.Path[:at], routes).ServeHTTP(w, r)
	})
}

// gate refuses a call before its request is read.
func (s *server) gate(ctx context.Context, spec connect.Spec, _ connect.Peer, _ http.Header) (context.Context, error) {
	if s.cfg.ReadOnly && spec.IdempotencyLevel != connect.IdempotencyNoSideEffects &&
		spec.Procedure != wire.BrokerHelloProcedure && spec.Procedure != wire.BrokerGoodbyeProcedure {
		return nil, wire.ErrorOf(fmt.Errorf("%w: the server is read-only", errs.ErrDenied))
	}
	return ctx, nil
}

// intercept runs a call in the session that it names, if any.
func (s *server) intercept(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, err error) {
		id := req.Header().Get(wire.SessionHeader)
		switch own := s.find(id); {
		case own == nil && id != "" && req.Spec().Procedure != wire.BrokerHelloProcedure:
			err = wire.ErrSessionLost
		case own != nil && req.Header().Get(wire.CallHeader) != "":
			res, err = own.answer(ctx, req, next)
		default:
			res, err = next(withSession(ctx, own), req)
		}
		if err != nil {
			return nil, s.failure(err)
		}
		return res, nil
	}
}

// failure converts an error to the wire. If the broker has stopped, the client is to wait for another.
func (s *server) failure(err error) error {
	if s.backend.Err() != nil {
		err = fmt.Errorf("%w: %w", wire.ErrSessionLost, err)
	}
	return wire.ErrorOf(err)
}

func nothing(err error) (*wire.Nothing, error) { return &wire.Nothing{}, err }

func count[N int | int64](n N, err error) (*wire.Count, error) {
	return &wire.Count{Count: int64(n)}, wire.WithCount(err, int(n))
}
