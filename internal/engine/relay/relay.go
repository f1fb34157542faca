// Package relay is a backend that outlives its engine. When the store fails, it reopens that and goes on with a new
// engine, which inherits the consumers and what they hold.
//
// A call goes straight to the current engine, for one atomic load. Only one that a stopped engine has turned away
// takes the relay's lock. It is repeated on the successor if there is one, and otherwise refused, unless it is of a kind
// that waits anyway. A call whose outcome is unknown is never repeated.
package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/engine/outage"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage"
)

const owner = "the broker"

var errClosed = fmt.Errorf("the broker is %w", errs.ErrClosed)

// Relay passes calls on to the current engine.
type Relay struct {
	store   storage.Store
	cfg     engine.Config
	current atomic.Pointer[engine.Engine] // It stays while it is stopped, until its successor is ready.

	life     context.Context // ends, with the reason, when the relay closes or gives up
	end      context.CancelCauseFunc
	restarts chan chan error
	finished chan struct{} // closed when the store is
	closeErr error         // set before that

	mu          sync.Mutex        // taken before an engine's, and never held while waiting for a commit
	carryover   *engine.Carryover // set while the current engine has stopped
	final       error             // the answer to all calls once life has ended
	changed     chan struct{}     // closed and replaced when a waiting call has to look again
	pausedLanes []backend.Lane
}

var _ backend.Part = (*Relay)(nil)

// Open opens an engine on a store, which the relay owns if it succeeds.
func Open(store storage.Store, cfg engine.Config) (*Relay, error) {
	cfg.KeepStore = true
	e, err := engine.Open(store, cfg)
	if err != nil {
		return nil, err
	}
	r := &Relay{store: store, cfg: cfg, restarts: make(chan chan error), finished: make(chan struct{}), changed: make(chan struct{})}
	r.life, r.end = context.WithCancelCause(context.Background())
	r.current.Store(e)
	go r.run()
	return r, nil
}

// Engine returns the current engine, for a test kit.
func (r *Relay) Engine() *engine.Engine { return r.current.Load() }

// Restart closes the engine and opens another, for a test kit. Calls wait meanwhile.
func (r *Relay) Restart() error {
	result := make(chan error, 1)
	select {
	case r.restarts <- result:
		return <-result
	case <-r.life.Done():
		return r.Err()
	}
}

// run replaces engines until the relay ends, and then closes the last with the store. Nothing else opens or closes one.
func (r *Relay) run() {
	defer close(r.finished)
	recovery := outage.NewRecovery(r.store, owner, r.cfg.Logger)
	for r.Err() == nil {
		var err error
		select {
		case <-r.life.Done():
		case result := <-r.restarts:
			err = r.restart()
			result <- err
		case <-r.Engine().Done():
			err = r.recover(recovery)
		}
		if err != nil {
			r.stop(outage.FailedError(owner, err))
		}
	}
	err := r.Engine().Close()
	storeErr := r.store.Close()
	if r.carryover.Failure == nil { // Otherwise calls have had the error already.
		r.closeErr = errors.Join(err, storeErr)
	}
}

func (r *Relay) restart() error {
	carryover, err := r.stopEngine()
	if err != nil {
		return err
	}
	if err := r.Engine().Close(); err != nil {
		return err
	}
	return r.resume(carryover)
}

func (r *Relay) recover(recovery *outage.Recovery) error {
	carryover, err := r.stopEngine()
	if err != nil {
		return err
	}
	_ = r.Engine().Close() // It has failed already.
	return recovery.Run(r.life, carryover.Failure, func() error { return r.resume(carryover) })
}

// stopEngine stops the current engine, unless the relay has ended.
func (r *Relay) stopEngine() (*engine.Carryover, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.carryover == nil {
		r.carryover = r.Engine().Stop()
	}
	return r.carryover, r.final
}

// resume opens the next engine, and lets calls reach it.
func (r *Relay) resume(carryover *engine.Carryover) error {
	cfg := r.cfg
	cfg.Carryover = carryover
	e, err := engine.Open(r.store, cfg)
	if err != nil {
		return err
	}
	if err := r.install(e); err != nil {
		return errors.Join(err, e.Close())
	}
	return nil
}

func (r *Relay) install(e *engine.Engine) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := e.CatchUp(); err != nil { // Even a broker that is closing keeps the outcomes.
		return err
	}
	if r.final != nil {
		return r.final
	}
	for _, l := range r.pausedLanes {
		e.PauseLane(l)
	}
	r.current.Store(e)
	r.carryover = nil
	r.wake()
	return nil
}

// wake needs the lock.
func (r *Relay) wake() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// stop ends the relay. The engine stops first, so that no consumer which sees Done can still change it.
func (r *Relay) stop(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.carryover == nil {
		r.carryover = r.Engine().Stop()
	}
	if !errors.Is(r.final, errClosed) {
		r.final = reason
	}
	if failure := r.carryover.Failure; failure != nil && errors.Is(reason, errClosed) {
		reason = fmt.Errorf("%w: the broker was closed before it had recovered from a failure: %w", errs.ErrUnavailable, failure)
	}
	r.end(reason)
	r.wake()
}

func (r *Relay) Close() error {
	r.stop(errClosed)
	<-r.finished
	return r.closeErr
}

func (r *Relay) Revocations() uint64 { return r.Engine().Revocations() }

func (r *Relay) Done() <-chan struct{} { return r.life.Done() }

func (r *Relay) Err() error { return context.Cause(r.life) }

// Health is for bridge.Parts. Its note leaves out the cause, which may name files.
func (r *Relay) Health() (well bool, note string) {
	if r.checkAvailable() != nil {
		return false, "the broker is recovering from a failure of its store"
	}
	return true, ""
}

// checkAvailable returns why calls are refused, or nil.
func (r *Relay) checkAvailable() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noticeStop()
	return r.unavailable()
}

// noticeStop retires an engine that has failed, which a caller may see before run does. It needs the lock.
func (r *Relay) noticeStop() {
	if e := r.Engine(); r.carryover == nil && e.Stopped() {
		r.carryover = e.Stop()
	}
}

// unavailable is nil during a restart too. It needs the lock.
func (r *Relay) unavailable() error {
	if r.final == nil && r.carryover != nil && r.carryover.Failure != nil {
		return outage.RecoveringError(owner, r.carryover.Failure)
	}
	return r.final
}

func (r *Relay) PauseLane(l backend.Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pausedLanes = append(r.pausedLanes, l)
	r.Engine().PauseLane(l)
}

func (r *Relay) ResumeLane(l backend.Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.pausedLanes, l); i >= 0 {
		r.pausedLanes = slices.Delete(r.pausedLanes, i, i+1)
		r.Engine().ResumeLane(l)
	}
}
