// Package audit holds what the checks of the stored tables have in common. Each mechanism has an Audit,
// which is shown its entries in key order and compares them in constant memory; package verify drives them.
package audit

import (
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/pocketmq/mq/internal/format/keys"
)

// Entry is a key and value under a topic or subscription. Its slices are valid only during the visit.
type Entry struct {
	Table keys.Table
	// Key is what follows the table's prefix.
	Key, Value []byte
}

// ErrNoTable is an Audit's answer to an entry that is none of its business.
var ErrNoTable = errors.New("an entry belongs to no table")

// Malformed reports an entry that does not decode.
func Malformed(what string) error { return fmt.Errorf("%s is malformed", what) }

// Equal reports a total that differs from what was found.
func Equal(what string, found, stored int64) error {
	if found == stored {
		return nil
	}
	return fmt.Errorf("%s: found %d, but the stored total is %d", what, found, stored)
}

var seed = maphash.MakeSeed()

// Sum stands for a collection, whatever its order. Those of different collections are equal with a
// chance of about one in 2^64.
type Sum[T comparable] struct{ hash uint64 }

// Add puts an item into the collection.
func (s *Sum[T]) Add(item T) { s.hash += maphash.Comparable(seed, item) }
