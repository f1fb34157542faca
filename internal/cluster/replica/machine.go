package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// machine applies commits to the state. That is synced only for a snapshot: until then the log has them.
type machine struct {
	life  context.Context
	state State
	fail  func(error)
	batch storage.Batch

	mu     sync.Mutex
	at     position
	stored bool // the state has a position
}

var errStaleCommand = errors.New("the commit is from a leader that has been replaced, or follows one that was lost")

func openMachine(life context.Context, state State, fail func(error)) (*machine, error) {
	m := &machine{life: life, state: state, fail: fail}
	value, err := state.Get(keys.Replica)
	if errors.Is(err, storage.ErrNotFound) {
		return m, nil
	} else if err != nil {
		return nil, err
	}
	m.at, err = decodePosition(value)
	m.stored = true
	return m, err
}

func (m *machine) position() position {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.at
}

// write applies a batch that takes the state to p.
func (m *machine) write(b *storage.Batch, p position, d storage.Durability) error {
	b.Set(keys.Replica, p.encode())
	if err := m.state.Apply(b, d); err != nil {
		m.fail(err)
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.at = p
	m.stored = true
	return nil
}

// apply takes a command with its data.
func (m *machine) apply(entry *raft.Log) error {
	p := m.position()
	if m.life.Err() != nil {
		return context.Cause(m.life)
	}
	if entry.Index <= p.index { // the state outlives the process, and a snapshot may be ahead of its index
		return nil
	}
	defer m.batch.Reset()
	next, err := decodeEntry(entry, m.state, p, &m.batch)
	switch {
	case errors.Is(err, errStaleCommand):
		return err
	case err != nil:
		m.fail(err)
		return err
	}
	return m.write(&m.batch, next, storage.Buffered)
}

// fsm is the machine as Raft sees it.
type fsm struct {
	*machine
	replica *Replica
}

// Apply returns an error or nil.
func (f fsm) Apply(entry *raft.Log) any {
	log := f.replica.log
	err := log.awaitSync(entry.Index)
	if err != nil {
		return err
	}
	if entry.Index > f.position().index {
		entry, err = log.whole(entry)
		if err != nil {
			f.fail(err)
			return err
		}
	}
	err = f.apply(entry)
	log.applied.Store(entry.Index)
	return err
}
