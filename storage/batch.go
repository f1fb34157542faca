package storage

// OpKind tells the changes in a [Batch] apart. Since every [Store] has to know them, there will be no more kinds.
type OpKind int

const (
	// OpSet gives Key the value Value.
	OpSet OpKind = iota + 1
	// OpDelete removes Key.
	OpDelete
	// OpDeleteRange removes the keys from Key up to, but not including, Value.
	OpDeleteRange
)

// Op is one change in a [Batch].
type Op struct {
	Kind       OpKind
	Key, Value []byte
}

// Batch is a list of changes that take effect together, in order. The zero value is empty. It
// refers to the slices it is given, so they must not change until it has been applied.
type Batch struct {
	ops  []Op
	size int
}

// Set gives key a value.
func (b *Batch) Set(key, value []byte) { b.add(Op{OpSet, key, value}) }

// Delete removes key, if it is there.
func (b *Batch) Delete(key []byte) { b.add(Op{OpDelete, key, nil}) }

// DeleteRange removes the keys from start up to, but not including, end. Start must be below end.
func (b *Batch) DeleteRange(start, end []byte) { b.add(Op{OpDeleteRange, start, end}) }

func (b *Batch) add(op Op) {
	b.ops = append(b.ops, op)
	b.size += len(op.Key) + len(op.Value)
}

// Ops returns the changes in order. The caller must not modify them.
func (b *Batch) Ops() []Op { return b.ops }

// Size returns the total length of the keys and values.
func (b *Batch) Size() int { return b.size }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	clear(b.ops)
	b.ops, b.size = b.ops[:0], 0
}
