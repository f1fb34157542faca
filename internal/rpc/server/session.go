package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// The most sessions of a server, and consumers of a session.
const maxSessions, maxConsumers = 1 << 14, 1 << 16

// session is what one client has at the server.
type session struct {
	server   *server
	id       string
	life     context.Context // the parent of its calls' contexts
	cancel   context.CancelFunc
	heard    atomic.Bool   // a request has come since the last pulse
	revision atomic.Uint32 // of the client's schema

	mu           sync.Mutex
	timer        *time.Timer
	missedPulses int // pulses
	calls        map[uint32]*call
	consumers    map[uint64]consumer
	holds        map[record.ID]bool // transactions
	endings      endings

	occupied        map[backend.Lane]bool
	occupiedVersion uint64
}

// consumer is one that a session has opened.
type consumer struct {
	id   backend.ConsumerID
	kind backend.ConsumerKind
}

type sessionKey struct{}

func withSession(ctx context.Context, s *session) context.Context {
	return context.WithValue(ctx, sessionKey{}, s)
}

var errNoSession = errs.Invalid("the call needs a session, which Hello begins")

// sessionOf returns the session of a call, or nil.
func sessionOf(ctx context.Context) *session {
	s, _ := ctx.Value(sessionKey{}).(*session)
	return s
}

func (s *server) find(id string) *session {
	s.mu.RLock()
	defer s.mu.RUnlock()
	found := s.sessions[id]
	if found != nil {
		found.heard.Store(true)
	}
	return found
}

func (s *server) Hello(ctx context.Context, req *wire.HelloRequest) (_ *wire.Session, err error) {
	if err := s.backend.Err(); err != nil {
		return nil, err
	}
	res := &wire.Session{Id: "shared", Pulse: wire.DurationOf(s.cfg.Pulse), Revision: wire.Revision}
	if s.cfg.Shards != nil {
		res.Shards = wire.Narrow(s.cfg.Shards())
	}
	own := sessionOf(ctx)
	if s.cfg.Sessionless {
		return res, nil
	} else if own == nil {
		own, err = s.begin()
		if err != nil {
			return nil, err
		}
	}
	own.forget(req.GetAnswered())
	own.revision.Store(req.GetRevision())
	res.Id = own.id
	if info, ok := connect.CallInfoForHandlerContext(ctx); ok {
		res.Forwarded, res.LeaderAddr = info.RequestHeader().Get(wire.ForwardedHeader) != "", info.RequestHeader().Get(wire.LeaderHeader)
	}
	return res, nil
}

func (s *server) Goodbye(ctx context.Context, _ *wire.Nothing) (*wire.Nothing, error) {
	if own := sessionOf(ctx); own != nil {
		return nothing(own.end(s.backend.CloseConsumer))
	}
	return nil, errNoSession
}

func (s *server) begin() (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) >= maxSessions {
		return nil, fmt.Errorf("%w: the server has %d clients, which is its limit", errs.ErrUnavailable, maxSessions)
	}
	own := &session{
		server: s, id: rand.Text(),
		calls: map[uint32]*call{}, consumers: map[uint64]consumer{}, holds: map[record.ID]bool{}, endings: endings{bySlot: map[uint32]ending{}},
	}
	own.life, own.cancel = context.WithCancel(withSession(context.Background(), own))
	s.sessions[own.id] = own
	own.mu.Lock()
	defer own.mu.Unlock()
	if s.cfg.Pulse > 0 {
		own.timer = time.AfterFunc(s.cfg.Pulse, own.pulse)
	}
	return own, nil
}

// pulse counts pulses instead of reading the clock, so that a server which was itself stopped blames no client.
func (s *session) pulse() {
	s.mu.Lock()
	s.missedPulses++
	if s.heard.Swap(false) {
		s.missedPulses = 0
	}
	dead := s.missedPulses >= wire.Pulses
	if !dead && s.life.Err() == nil {
		s.timer.Reset(s.server.cfg.Pulse)
	}
	s.mu.Unlock()
	if dead {
		_ = s.end(s.server.backend.AbandonConsumer) // nobody is there to tell
	}
}

// end cancels the session's calls, and gives up what it holds.
func (s *session) end(endConsumer func(backend.ConsumerID) error) (err error) {
	s.server.mu.Lock()
	delete(s.server.sessions, s.id)
	s.server.mu.Unlock()

	s.mu.Lock()
	s.cancel()
	if s.timer != nil {
		s.timer.Stop()
	}
	consumers, holds := s.consumers, s.holds
	s.consumers, s.holds = nil, nil
	s.occupy(nil)
	for _, c := range s.calls {
		c.forget()
	}
	s.mu.Unlock()

	for id := range holds {
		s.server.release(id, backend.TxFailed)
	}
	for _, c := range consumers {
		err = errors.Join(err, endConsumer(c.id))
	}
	return err
}

// adopt takes over an open consumer, or ends it.
func (s *session) adopt(name uint64, c consumer, end func(backend.ConsumerID) error) (err error) {
	s.mu.Lock()
	switch _, taken := s.consumers[name]; {
	case s.life.Err() != nil:
		err = wire.ErrSessionLost
	case taken:
		err = fmt.Errorf("%w: consumer %d has been opened meanwhile", errs.ErrConflict, name)
	case len(s.consumers) >= maxConsumers:
		err = fmt.Errorf("%w: the client has %d consumers, which is the limit", errs.ErrTooLarge, maxConsumers)
	default:
		s.consumers[name] = c
	}
	s.mu.Unlock()
	if err != nil {
		return errors.Join(err, end(c.id))
	}
	return nil
}

// consumer returns what the backend calls one of the session's consumers: zero, which none has, if it is closed.
func (s *session) consumer(name uint64, kinds ...backend.ConsumerKind) (backend.ConsumerID, error) {
	if s == nil {
		return 0, errNoSession
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return 0, wire.ErrSessionLost
	}
	c, open := s.consumers[name]
	if open && !slices.Contains(kinds, c.kind) {
		return 0, errs.Invalid("the call does not suit the kind of consumer %d", name)
	}
	return c.id, nil
}

// onConsumer makes a call with one of the session's consumers.
func onConsumer[Res any](ctx context.Context, name uint64, kind backend.ConsumerKind, call func(backend.ConsumerID) (*Res, error)) (*Res, error) {
	id, err := sessionOf(ctx).consumer(name, kind)
	if err != nil {
		return nil, err
	}
	return call(id)
}

func (s *session) endConsumer(name uint64, end func(backend.ConsumerID) error) error {
	id, err := s.consumer(name, backend.Simple, backend.Push, backend.Pull, backend.QueueConsumer)
	if id == 0 {
		return err
	}
	s.mu.Lock()
	delete(s.consumers, name)
	s.mu.Unlock()
	return end(id)
}

// hold takes over a transaction that is held, or releases it.
func (s *session) hold(id record.ID) {
	s.mu.Lock()
	alive := s.life.Err() == nil
	if alive {
		s.holds[id] = true
	}
	s.mu.Unlock()
	if !alive {
		s.server.release(id, backend.TxFailed)
	}
}

// unhold reports whether the session held a transaction.
func (s *session) unhold(id record.ID) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.holds[id]
	delete(s.holds, id)
	return held
}

func (s *server) release(id record.ID, state mqtype.TxState) {
	_ = s.backend.Resolve(context.Background(), id, state) // fails only if the broker has stopped
}
