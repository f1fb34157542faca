package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
)

// machine applies commits to the state. That is synced only for a snapshot: until then the log has them.
type machine struct {
	life  context.Context
	state State
	fail  func(error)
	batch storage.Batch

	trimBytes int64
	grown     int64         // since the log was last trimmed
	full      chan struct{} // asks for a trim

	mu     sync.Mutex
	at     position
	stored bool // the state has a position
}

// entryBytes is what an entry counts beyond its data, so that small ones are trimmed too.
const entryBytes = 1 << 10

var errOutOfTurn = errors.New("the commit is from a leader that has been replaced, or follows one that was lost")

func openMachine(life context.Context, state State, trimBytes int64, fail func(error)) (*machine, error) {
	m := &machine{life: life, state: state, fail: fail, trimBytes: trimBytes, full: make(chan struct{}, 1)}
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
	m.at, m.stored = p, true
	return nil
}

// Apply returns an error or nil.
func (m *machine) Apply(entry *raft.Log) any {
	p := m.position()
	if m.life.Err() != nil {
		return context.Cause(m.life)
	}
	if m.grown += int64(len(entry.Data)) + entryBytes; m.grown >= m.trimBytes {
		m.grown = 0
		select {
		case m.full <- struct{}{}:
		default:
		}
	}
	if entry.Index <= p.index { // the state outlives the process, and a snapshot may be ahead of its index
		return nil
	}
	defer m.batch.Reset()
	s, err := decodeEntry(entry.Data, &m.batch)
	if err != nil {
		m.fail(err)
		return err
	}
	if s.term != entry.Term || s.seq != 1 && s != (stamp{p.last.term, p.last.epoch, p.last.seq + 1}) {
		return errOutOfTurn
	}
	if p.index, p.last = entry.Index, s; p.cluster == 0 {
		p.cluster = s.epoch
	}
	return m.write(&m.batch, p, storage.Buffered)
}
