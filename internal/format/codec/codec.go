// Package codec reads and writes the varint sequences that stored values are made of.
package codec

import "encoding/binary"

// Writer is a value under construction.
type Writer []byte

// Uint appends an unsigned number.
func (w Writer) Uint(n uint64) Writer { return binary.AppendUvarint(w, n) }

// Int appends a signed number.
func (w Writer) Int(n int64) Writer { return binary.AppendVarint(w, n) }

// Bool appends a flag.
func (w Writer) Bool(b bool) Writer {
	if b {
		return append(w, 1)
	}
	return append(w, 0)
}

// Bytes appends b behind its length.
func (w Writer) Bytes(b []byte) Writer { return append(w.Uint(uint64(len(b))), b...) }

// Text appends s behind its length.
func (w Writer) Text(s string) Writer { return append(w.Uint(uint64(len(s))), s...) }

// Ints appends a list as the differences between neighbours, which are small for queue offsets.
func (w Writer) Ints(list []int64) Writer {
	w = w.Uint(uint64(len(list)))
	var previous int64
	for _, n := range list {
		w, previous = w.Int(n-previous), n
	}
	return w
}

// Reader takes a value apart. Once it has met something malformed, it returns only zeros and OK
// reports false, so a decoder needs to check once, at its end.
type Reader struct {
	rest []byte
	bad  bool
}

// Read starts reading b.
func Read(b []byte) Reader { return Reader{rest: b} }

// OK reports whether everything read so far was well formed.
func (r *Reader) OK() bool { return !r.bad }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Uint reads an unsigned number.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		*r = Reader{bad: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads a signed number.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Bool reads a flag.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Len reads the length of a list whose items take at least a byte each.
func (r *Reader) Len() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		*r = Reader{bad: true}
		return 0
	}
	return int(n)
}

// Bytes reads a byte string, without copying it.
func (r *Reader) Bytes() []byte {
	var n int
	if len(r.rest) > 0 && int(r.rest[0]) < min(len(r.rest), 0x80) { // Most lengths take one byte.
		n = int(r.rest[0])
		r.rest = r.rest[1:]
	} else {
		n = r.Len()
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Text reads a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Ints reads a list into buf, which it overwrites.
func (r *Reader) Ints(buf []int64) []int64 {
	buf = buf[:0]
	var n int64
	for range r.Len() {
		n += r.Int()
		buf = append(buf, n)
	}
	return buf
}
