// Package server serves a backend over the network. It checks no credentials, which is left to Guard.
//
// Invariants:
//   - A session runs each slot and sequence number at most once, apart from the requests that ask for the answer.
//   - All that a session holds (consumers, transactions, lanes and answers) is given up when it ends.
//   - A large request or answer is charged to the memory budget for as long as it is held.
package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Config is what a server is given.
type Config struct {
	// Pulse is how often clients have to show that they are alive, and the longest that a request of theirs
	// stays open. With zero, which suits only a test on virtual time, neither is limited.
	Pulse time.Duration
	// Verify, if set, is asked before each answer whether the backend is still the one in charge.
	Verify func() error
	// Sessionless suits a backend that is only read, and soon replaced. All clients share a session that never ends.
	Sessionless bool
	// Budget is the memory for requests and answers. It is required.
	Budget *quota.Budget
	// PeerBudget, if set, is that for the calls of other shards, whose own callers hold memory while they wait for them.
	PeerBudget *quota.Budget
	// Shards, if set, returns how many the cluster has.
	Shards func() int
}

type server struct {
	backend backend.Backend
	shard   backend.Shard // nil unless the backend is one
	cfg     Config

	mu       sync.RWMutex
	sessions map[string]*session
}

// New returns a handler for the schema's own paths; see Mount. It has no goroutine of its own.
func New(b backend.Backend, cfg Config) http.Handler {
	s := &server{backend: quota.Wrap(b), cfg: cfg, sessions: map[string]*session{}}
	s.shard, _ = b.(backend.Shard)
	_, routes := wire.NewBrokerHandler(s, wire.ServerCodecs(), connect.WithInterceptors(connect.UnaryInterceptorFunc(s.intercept)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(routes, w, r) })
}

// intercept runs a call in the session that it names, if any.
func (s *server) intercept(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, err error) {
		id := req.Header().Get(wire.SessionHeader)
		hello := req.Spec().Procedure == wire.BrokerHelloProcedure
		switch own := s.find(id); {
		case own == nil && id != "" && !hello && !s.cfg.Sessionless:
			return nil, s.failure(wire.ErrSessionLost)
		case own != nil && req.Header().Get(wire.CallHeader) != "":
			res, err = own.answer(ctx, req, next)
		default:
			account := exchangeOf(ctx).account
			if id != "" && req.Spec().IdempotencyLevel == connect.IdempotencyNoSideEffects {
				account.LimitAnswerWait(maxMemoryWait)
			}
			res, err = charged(withSession(ctx, own), account, req, next)
			if errors.Is(err, quota.ErrBusy) {
				return nil, busy()
			}
		}
		if !hello && !errors.Is(err, wire.ErrPending) {
			err = s.verify(req.Spec(), err)
		}
		if err != nil {
			return nil, s.failure(err)
		}
		return res, nil
	}
}

// verify withholds the answer of a backend that may have been replaced.
func (s *server) verify(call connect.Spec, err error) error {
	if s.cfg.Verify == nil || s.backend.Err() != nil && err != nil {
		return err
	}
	switch deposed := s.cfg.Verify(); {
	case deposed == nil:
		return err
	case call.IdempotencyLevel == connect.IdempotencyNoSideEffects:
		return fmt.Errorf("%w: %w", wire.ErrSessionLost, deposed)
	default:
		return fmt.Errorf("%w: %w: %w", errs.ErrOutcomeUnknown, wire.ErrSessionLost, deposed)
	}
}

// failure converts an error to the wire. If the broker has stopped, the client is to wait for another.
func (s *server) failure(err error) error {
	if s.backend.Err() != nil {
		err = fmt.Errorf("%w: %w", wire.ErrSessionLost, err)
	}
	return wire.ErrorOf(err)
}

// wired converts the result of a call.
func wired[Message any](plain any, err error) (*Message, error) { return wire.To[Message](plain), err }

func nothing(err error) (*wire.Nothing, error) { return &wire.Nothing{}, err }

func count[N int | int64](n N, err error) (*wire.Count, error) {
	return &wire.Count{Count: int64(n)}, wire.WithCount(err, int(n))
}
