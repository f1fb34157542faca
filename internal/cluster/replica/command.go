package replica

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// A command is formatVersion, a stamp and the operations of a batch. Raft holds, copies and sends an entry as a whole, so
// a large batch takes several. All but the last store a part of its operations in the state, under partKeys, where
// snapshots carry them and the engine does not see them. The last applies them at once, and deletes the parts.
const (
	maxCommandBytes, partBytes = 8 << 20, 2 << 20
	// opJoin is the only operation of that last command. Its value is the number of parts.
	opJoin storage.OpKind = 0
)

// partKeys is followed by the number of a part. These keys lie behind keys.Replica, and before partsEnd.
var partKeys, partsEnd = keys.Key(string(keys.Replica) + "p"), keys.Key(string(keys.Replica) + "q")

var errCommand = fmt.Errorf("%w: an entry of the Raft log is malformed", storage.ErrCorrupt)

// split calls commit with the operations of each command that a batch takes, until that returns an error.
func split(b *storage.Batch, commit func(...storage.Op) error) error {
	if b.Size() <= maxCommandBytes {
		return commit(b.Ops()...)
	}
	parts := uint64(0)
	for rest := encodeOps(nil, b.Ops()); len(rest) > 0; parts++ {
		n := min(len(rest), partBytes)
		if err := commit(storage.Op{Kind: storage.OpSet, Key: partKeys.Uint(parts), Value: rest[:n]}); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return commit(storage.Op{Kind: opJoin, Value: codec.Writer(nil).Uint(parts)})
}

func encodeEntry(s stamp, ops []storage.Op) []byte {
	return encodeOps(codec.Writer(nil).Uint(formatVersion).Uint(s.term).Uint(s.epoch).Uint(s.seq), ops)
}

func encodeOps(head []byte, ops []storage.Op) []byte {
	size := len(head)
	for _, op := range ops {
		size += 8 + len(op.Key) + len(op.Value)
	}
	w := append(make(codec.Writer, 0, size), head...)
	for _, op := range ops {
		w = w.Uint(uint64(op.Kind)).Bytes(op.Key).Bytes(op.Value)
	}
	return w
}

// decodeEntry adds to b what a command does to a state that is at p, and returns the position that it leads to. It returns
// errStaleCommand for a command that is to do nothing.
func decodeEntry(entry *raft.Log, state storage.Store, p position, b *storage.Batch) (position, error) {
	r := codec.Read(entry.Data)
	if err := checkVersion("an entry of the Raft log", r.Uint()); err != nil {
		return p, err
	}
	s := stamp{r.Uint(), r.Uint(), r.Uint()}
	follows := s == stamp{p.last.term, p.last.epoch, p.last.seq + 1}
	switch {
	case !r.OK():
		return p, errCommand
	case s.term != entry.Term || s.seq != 1 && !follows:
		return p, errStaleCommand
	case s.seq == 1: // the engine before may have left parts
		b.DeleteRange(partKeys, partsEnd)
	}
	return position{index: entry.Index, last: s, cluster: cmp.Or(p.cluster, s.epoch)}, decodeOps(r.Rest(), state, b)
}

func decodeOps(data []byte, state storage.Store, b *storage.Batch) error {
	r := codec.Read(data)
	for len(r.Rest()) > 0 {
		switch kind, key, value := storage.OpKind(r.Uint()), r.Bytes(), r.Bytes(); {
		case !r.OK():
			return errCommand
		case kind == storage.OpSet:
			b.Set(key, value)
		case kind == storage.OpDelete:
			b.Delete(key)
		case kind == storage.OpDeleteRange:
			b.DeleteRange(key, value)
		case kind == opJoin && state != nil:
			count := codec.Read(value)
			return join(count.Uint(), state, b)
		default:
			return errCommand
		}
	}
	return nil
}

// join adds to b the operations that the state has in parts.
func join(parts uint64, state storage.Store, b *storage.Batch) error {
	if parts == 0 {
		return errCommand
	}
	var data []byte
	for i := range parts {
		part, err := state.Get(partKeys.Uint(i))
		if errors.Is(err, storage.ErrNotFound) {
			return fmt.Errorf("%w: part %d of a commit is missing", storage.ErrCorrupt, i)
		} else if err != nil {
			return err
		}
		if data == nil {
			data = make([]byte, 0, min(parts, 128)*partBytes) // the number has yet to prove true
		}
		data = append(data, part...)
	}
	b.DeleteRange(partKeys, partsEnd)
	return decodeOps(data, nil, b)
}
