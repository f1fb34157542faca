package replica

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// recentEntries is how many commands stay in memory at most, for the followers that keep up.
const recentEntries = 8

// entryBytes is what an entry counts beyond its data, so that small ones are trimmed too.
const entryBytes = 1 << 10

// logStore is Raft's log and variables. Raft panics at some errors, so those fail the replica and are not returned.
//
// Raft bounds its batches and queues by count, and a command may have any size. So GetLog leaves a command's data out,
// and the transport and the machine, which alone need it, fetch it with data when its turn has come.
type logStore struct {
	store       storage.Store
	fail        func(error)
	bufferBytes int64

	owner   atomic.Pointer[raft.Raft] // nil until that has started
	overlap atomic.Pointer[overlap]   // the last
	applied atomic.Uint64             // the last command that the machine has finished with
	grown   chan struct{}             // yields after entries have been added

	mu          sync.Mutex
	first, last uint64        // zero if the log is empty
	headers     []header      // of the entries from first to last
	recent      []*raft.Log   // some of the last entries, whole
	covered     uint64        // up to where a snapshot is known to stand for the entries
	awaited     chan struct{} // if not nil, it is closed when entries are added
}

// header is what stays in memory of each entry.
type header struct {
	term         uint64
	offset, size int64 // of its data, in the data of all entries
	kind         raft.LogType
}

func openLog(store storage.Store, bufferBytes int64, fail func(error)) (*logStore, error) {
	if err := checkLogFormat(store); err != nil {
		return nil, err
	}
	l := &logStore{store: store, fail: fail, bufferBytes: bufferBytes, grown: make(chan struct{}, 1)}
	var malformed error
	err := store.Scan(storage.Range{Start: entryKeys, End: entryKeys.End()}, func(key, value []byte) bool {
		var entry raft.Log
		entry, malformed = decodeLog(keys.Last(key), value)
		l.addHeader(&entry)
		return malformed == nil
	})
	return l, errors.Join(err, malformed)
}

// addHeader makes an entry the last. If it leaves a gap, the log starts with it.
func (l *logStore) addHeader(e *raft.Log) {
	h := header{term: e.Term, size: int64(len(e.Data)), kind: e.Type}
	if l.first == 0 || e.Index <= l.first || e.Index > l.last+1 {
		l.first, l.headers = e.Index, nil
	} else {
		l.headers = l.headers[:e.Index-l.first]
		before := l.headers[len(l.headers)-1]
		h.offset = before.offset + before.size
	}
	l.last = e.Index
	l.headers = append(l.headers, h)
}

// remember keeps an entry in memory, at the cost of older ones.
func (l *logStore) remember(e *raft.Log) {
	l.recent = append(l.recent, new(*e))
	var size int64
	for _, e := range l.recent {
		size += int64(len(e.Data))
	}
	for size > l.bufferBytes || len(l.recent) > recentEntries {
		size -= int64(len(l.recent[0].Data))
		l.recent = slices.Delete(l.recent, 0, 1)
	}
}

// size returns how many of the entries from one index up to another the log has, and the bytes of their data.
func (l *logStore) size(from, to uint64) (entries, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, to = max(from, l.first), min(to, l.last)
	if l.first == 0 || from > to {
		return 0, 0
	}
	end := l.headers[to-l.first]
	return int64(to - from + 1), end.offset + end.size - l.headers[from-l.first].offset
}

func (l *logStore) bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.last
}

// grownBeyond returns a channel that is closed once the log has an entry after index.
func (l *logStore) grownBeyond(index uint64) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last > index {
		already := make(chan struct{})
		close(already)
		return already
	}
	if l.awaited == nil {
		l.awaited = make(chan struct{})
	}
	return l.awaited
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

func (l *logStore) header(index uint64) (h header, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first == 0 || index < l.first || index > l.last {
		return h, false
	}
	return l.headers[index-l.first], true
}

func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	h, ok := l.header(index)
	if !ok {
		return raft.ErrLogNotFound
	}
	*entry = raft.Log{Index: index, Term: h.term, Type: h.kind}
	if h.kind == raft.LogCommand || h.size == 0 {
		return nil
	}
	data, err := l.data(entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if err != nil { // the replica has failed, so nobody hears of this entry
		entry.Type = raft.LogNoop
	}
	entry.Data = data
	return nil
}

// data returns the data of an entry from GetLog, or raft.ErrLogNotFound if that has been trimmed or replaced since.
func (l *logStore) data(e *raft.Log) ([]byte, error) {
	if data, ok := l.recentData(e); ok {
		return data, nil
	}
	value, err := l.store.Get(entryKeys.Uint(e.Index))
	if h, ok := l.header(e.Index); !ok || h.term != e.Term {
		return nil, raft.ErrLogNotFound
	}
	var stored raft.Log
	if err == nil || errors.Is(err, storage.ErrNotFound) {
		stored, err = decodeLog(e.Index, value)
	}
	if err != nil {
		l.fail(err)
	}
	return stored.Data, err
}

// whole returns an entry from GetLog with its data, and leaves the given one as it is.
func (l *logStore) whole(e *raft.Log) (*raft.Log, error) {
	if e.Type != raft.LogCommand || len(e.Data) > 0 {
		return e, nil
	}
	data, err := l.data(e)
	return &raft.Log{Index: e.Index, Term: e.Term, Type: e.Type, Data: data}, err
}

func (l *logStore) recentData(e *raft.Log) (data []byte, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, recent := range l.recent {
		if recent.Index == e.Index && recent.Term == e.Term {
			return recent.Data, true
		}
	}
	return nil, false
}

// commands calls visit with each command after an index, whole and in order, until it returns an error.
func (l *logStore) commands(after, upTo uint64, visit func(*raft.Log) error) error {
	first, last := l.bounds()
	for index := max(after+1, first); index <= min(upTo, last); index++ {
		h, ok := l.header(index)
		if !ok || h.kind != raft.LogCommand {
			continue
		}
		entry, err := l.whole(&raft.Log{Index: index, Term: h.term, Type: h.kind})
		if err != nil {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

func (l *logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *logStore) StoreLogs(entries []*raft.Log) error {
	var b storage.Batch
	for _, e := range entries {
		b.Set(entryKeys.Uint(e.Index), encodeLog(e))
	}
	b.Set(variableKeys.Bytes(appliedKey), binary.AppendUvarint(nil, l.applied.Load()))
	if err := l.awaitSync(math.MaxUint64); err != nil {
		return err
	}
	durability := storage.Synced
	if l.mayOverlap(entries) {
		durability = storage.Buffered
	}
	if err := l.apply(&b, durability); err != nil {
		return err
	}
	if durability == storage.Buffered {
		l.syncBehind(entries[0].Index)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		l.addHeader(e)
		l.remember(e)
	}
	if l.awaited != nil {
		close(l.awaited)
		l.awaited = nil
	}
	select {
	case l.grown <- struct{}{}:
	default:
	}
	return nil
}

// DeleteRange removes the start of the log, its end, or all.
func (l *logStore) DeleteRange(from, to uint64) error {
	l.mu.Lock()
	switch {
	case from <= l.first && to >= l.last:
		from = 0
		l.first, l.last, l.headers = 0, 0, nil
	case from <= l.first:
		first := max(l.first, to+1)
		l.headers = slices.Clone(l.headers[first-l.first:])
		l.first = first
		l.covered = max(l.covered, to)
		from = 0
	case from <= l.last:
		l.last = from - 1
		l.headers = l.headers[:from-l.first]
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
