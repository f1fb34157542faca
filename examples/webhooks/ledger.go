package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pocketmq/mq"
)

var (
	// ErrBacklog refuses an event whose endpoint has used up its share of the disk.
	ErrBacklog = errors.New("the endpoint has too many undelivered events")
	// ErrGone refuses an event whose endpoint has answered 410 since the dispatcher started.
	ErrGone = errors.New("the endpoint is gone")
)

// health is what an endpoint's last answer showed.
type health int

const (
	healthy health = iota
	failing
	gone
)

// ledger shares out the disk budget. MaxBytes alone is first come, first served: endpoints that are down
// would fill the topic, and then the events of all others would be refused. So the failing endpoints
// together get no more once they hold half of the budget, and no single endpoint gets more than a sixteenth.
// An endpoint counts as healthy until a request has failed, so the budget has to cover what is published
// during one requestTimeout.
type ledger struct {
	budget int64

	mu       sync.Mutex
	accounts map[string]*account
	bytes    [gone + 1]int64 // by health
}

// account is one endpoint's undelivered events. They are listed, not just summed, so that one that is
// delivered twice is released once.
type account struct {
	health health
	sizes  map[string]int64 // by ID
	bytes  int64
}

// size is a little more than what an event counts toward MaxBytes.
func size(e Event) int64 { return int64(len(e.Body) + 2*len(e.Endpoint) + 2*len(e.ID) + 64) }

// loadLedger accounts for what an earlier run has left undelivered.
func loadLedger(ctx context.Context, b *mq.Broker, budget int64) (*ledger, error) {
	l := &ledger{budget: budget, accounts: map[string]*account{}}
	for r, err := range b.Browse(ctx, topic, nil) {
		if err != nil {
			return nil, err
		}
		statuses, err := b.Status(ctx, topic, r.ID)
		if err != nil && !errors.Is(err, mq.ErrNotFound) { // retention may just have taken it
			return nil, err
		}
		if i := slices.IndexFunc(statuses, undelivered); i >= 0 {
			l.keep(eventOf(r), statuses[i].Attempts > 0 || statuses[i].State == mq.StateRetrying)
		}
	}
	return l, nil
}

func undelivered(s mq.MessageStatus) bool {
	return s.ConsumerGroup == group && s.State != mq.StateCommitted && s.State != mq.StateDeadLettered
}

// admit charges an event to its endpoint, unless it has been already or there is no room.
func (l *ledger) admit(e Event) (charged bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch a := l.account(e); {
	case a.sizes[e.ID] > 0:
		return false, nil
	case a.health == gone:
		return false, ErrGone
	case a.bytes+size(e) > l.budget/16:
		return false, ErrBacklog
	// An endpoint with nothing waiting gets one event in, or it could never show that it is back.
	case a.health == failing && a.bytes > 0 && l.bytes[failing]+size(e) > l.budget/2:
		return false, ErrBacklog
	default:
		l.set(a, e.ID, size(e), a.health)
		return true, nil
	}
}

// keep notes an event that stays in the topic, and whether its endpoint has just failed to take it.
func (l *ledger) keep(e Event, failed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(e)
	if failed {
		l.set(a, e.ID, size(e), failing)
	} else {
		l.set(a, e.ID, size(e), a.health)
	}
}

// finish notes an endpoint's final answer to an event.
func (l *ledger) finish(e Event, h health) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.set(l.account(e), e.ID, 0, h)
}

// release forgets an event that says nothing of its endpoint's health.
func (l *ledger) release(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(e)
	l.set(a, e.ID, 0, a.health)
}

func (l *ledger) account(e Event) *account {
	if l.accounts[e.Endpoint] == nil {
		l.accounts[e.Endpoint] = &account{sizes: map[string]int64{}}
	}
	return l.accounts[e.Endpoint]
}

func (l *ledger) set(a *account, id string, size int64, h health) {
	l.bytes[a.health] -= a.bytes
	a.health, a.bytes = h, a.bytes+size-a.sizes[id]
	l.bytes[a.health] += a.bytes
	if a.sizes[id] = size; size == 0 {
		delete(a.sizes, id)
	}
}
