package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
)

// recentEntries is how many entries stay in memory, for the followers that keep up.
const recentEntries, recentEntryBytes = 8, 4 << 20

// logStore is Raft's log and variables. Raft panics at some errors, so those fail the replica and are not returned.
type logStore struct {
	store storage.Store
	fail  func(error)

	owner   atomic.Pointer[raft.Raft] // nil until that has started
	overlap atomic.Pointer[overlap]   // the last

	mu          sync.Mutex
	first, last uint64 // zero if the log is empty
	recent      [recentEntries]*raft.Log
	covered     uint64 // up to where a snapshot is known to stand for the entries
}

func openLog(store storage.Store, fail func(error)) (*logStore, error) {
	if err := checkLogFormat(store); err != nil {
		return nil, err
	}
	l := &logStore{store: store, fail: fail}
	end := func(reverse bool, index *uint64) error {
		return store.Scan(storage.Range{Start: entryKeys, End: entryKeys.End(), Reverse: reverse}, func(key, _ []byte) bool {
			*index = keys.Last(key)
			return false
		})
	}
	return l, errors.Join(end(false, &l.first), end(true, &l.last))
}

func (l *logStore) bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.last
}

func (l *logStore) cover(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.covered = max(l.covered, index)
}

func (l *logStore) coveredIndex() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.covered
}

func (l *logStore) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

func (l *logStore) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

func (l *logStore) holds(index uint64) (recent *raft.Log, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.recent[index%recentEntries]; e != nil && e.Index == index {
		recent = e
	}
	return recent, index != 0 && l.first <= index && index <= l.last
}

func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	if recent, ok := l.holds(index); !ok {
		return raft.ErrLogNotFound
	} else if recent != nil {
		*entry = *recent
		return nil
	}
	value, err := l.store.Get(entryKeys.Uint(index))
	if _, ok := l.holds(index); !ok {
		return raft.ErrLogNotFound // it has just been trimmed
	}
	r := codec.Read(value)
	*entry = raft.Log{Index: index, Term: r.Uint(), Type: raft.LogType(r.Uint()), Data: r.Rest()}
	if errors.Is(err, storage.ErrNotFound) || err == nil && (!r.OK() || entry.Type > raft.LogConfiguration) {
		err = fmt.Errorf("%w: entry %d of the Raft log is missing or malformed", storage.ErrCorrupt, index)
	}
	if err != nil {
		l.fail(err)
		*entry = raft.Log{Index: index, Type: raft.LogNoop}
	}
	return nil
}

func (l *logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *logStore) StoreLogs(entries []*raft.Log) error {
	var b storage.Batch
	for _, e := range entries {
		b.Set(entryKeys.Uint(e.Index), append(make(codec.Writer, 0, 16+len(e.Data)).Uint(e.Term).Uint(uint64(e.Type)), e.Data...))
	}
	if err := l.awaitSync(math.MaxUint64); err != nil {
		return err
	}
	durability := storage.Synced
	if l.mayOverlap(entries) {
		durability = storage.Buffered
	}
	if err := l.apply(&b, durability); err != nil {
		return err
	} else if durability == storage.Buffered {
		l.syncBehind(entries[0].Index)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		if l.first == 0 {
			l.first = e.Index
		}
		if l.last, l.recent[e.Index%recentEntries] = e.Index, nil; len(e.Data) <= recentEntryBytes {
			l.recent[e.Index%recentEntries] = new(*e)
		}
	}
	return nil
}

// DeleteRange removes the start of the log, its end, or all.
func (l *logStore) DeleteRange(from, to uint64) error {
	l.mu.Lock()
	switch {
	case from <= l.first && to >= l.last:
		from, l.first, l.last = 0, 0, 0
	case from <= l.first:
		from, l.first, l.covered = 0, max(l.first, to+1), max(l.covered, to)
	default:
		l.last = from - 1
	}
	l.mu.Unlock()
	var b storage.Batch
	b.DeleteRange(entryKeys.Uint(from), entryKeys.Uint(to+1))
	return l.apply(&b, storage.Synced)
}

func (l *logStore) apply(b *storage.Batch, d storage.Durability) error {
	err := l.store.Apply(b, d)
	if err != nil {
		l.fail(err)
	}
	return err
}

func (l *logStore) Set(name, value []byte) error {
	var b storage.Batch
	b.Set(variableKeys.Bytes(name), value)
	return l.apply(&b, storage.Synced)
}

func (l *logStore) Get(name []byte) ([]byte, error) {
	value, err := l.store.Get(variableKeys.Bytes(name))
	if errors.Is(err, storage.ErrNotFound) {
		return nil, nil
	}
	return value, err
}

func (l *logStore) SetUint64(name []byte, n uint64) error {
	_ = l.Set(name, binary.AppendUvarint(nil, n))
	return nil
}

func (l *logStore) GetUint64(name []byte) (uint64, error) {
	value, err := l.Get(name)
	n, _ := binary.Uvarint(value)
	return n, err
}
