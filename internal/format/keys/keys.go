// Package keys lays out the store. Every key that the engine writes starts here, and docs/format.md
// describes the values.
//
// Topics, consumer groups and subscriptions are numbered from one counter, and a number is never
// used again. All that belongs to one of them lies under its number, so one range delete removes it.
package keys

import (
	"bytes"
	"encoding/binary"
)

// ID numbers a topic, a consumer group or a subscription.
type ID uint32

// FirstID returns the number from which a shard counts.
func FirstID(shard int) ID { return ID(shard) << 24 }

// Shard returns the shard that has handed the number out.
func (id ID) Shard() int { return int(id >> 24) }

// Key is a key, or the prefix of some. Its methods never change it.
type Key []byte

// The top level. Comments give what follows the prefix, and the value.
var (
	Format        = Key("F") // the format version
	Broker        = Key("B") // counters, and whether the last stop was clean
	Topics        = Key("T") // ID: name and configuration
	Groups        = Key("G") // ID: name and configuration
	Subscriptions = Key("S") // ID: group, topic and filter
	Transactions  = Key("X") // serial: a pending transaction
	Bundles       = Key("Y") // serial, kind: young transactions with their messages, or which have left
	Schedules     = Key("C") // name: a schedule and its progress
	Marks         = Key("K") // ID, key: a mark that expires; ID 0 is the broker's

	Decisions = Key("D") // ID: a verdict that other shards have yet to apply
	Names     = Key("N") // name: the shard that has a topic or schedule; only shard 0 has these
	Placement = Key("P") // which nodes have which shards; only shard 0 has it
	// NextShard is never stored. In the export of several shards, it precedes the keys of each but the first.
	NextShard = Key("\xfe")
	// Replica is how far a member of a cluster has come. Its engine sees neither this key nor any above.
	Replica = Key("\xff")
)

// What starts the key of a mark under ID 0. Clients choose much of the rest, so the kinds are kept apart.
var (
	VerdictMarks = Key("v") // transaction ID: its verdict
	RecallMarks  = Key("r") // message ID, topic: it has been recalled
	SenderMarks  = Key("s") // client, slot: its last send
)

// Table is one kind of data under a topic or subscription.
type Table byte

// The tables of a topic.
const (
	Bounds       Table = 'b' // where the log starts, and its retention checkpoints
	Chunks       Table = 'm' // last sequence number: messages
	Aside        Table = 'a' // sequence number: a message that format 1 kept when its neighbours were trimmed
	Holes        Table = 'e' // sequence number: the size of a message that is removed, but still in its chunk
	Late         Table = 'f' // sequence number: when a straggler was finished
	ByID         Table = 'i' // message ID, sequence number
	ByKey        Table = 'k' // message key, sequence number
	Postings     Table = 'q' // where the messages of each class and message group lie
	Trace        Table = 'r' // sequence number, serial: an event
	Dispositions Table = 'g' // sequence number, subscription: how it ended there, if not by an ack
	Results      Table = 'R' // sequence number, subscription: the result of its ack
	Timers       Table = 't' // due time, serial: a delayed message
	TimerIDs     Table = 'u' // message ID, its key in Timers
	TimerTotal   Table = 'v' // count and size of the delayed messages
	Halves       Table = 'x' // transaction, index: a half message
)

// The tables of a subscription.
const (
	Progress Table = 'c' // the cursor, and the unfinished messages that have no key of their own
	Active   Table = 'h' // message: its lease or attempts, loaded on opening
	Deferred Table = 'p' // message: its attempts, while it waits for a retry or is held
	Due      Table = 'w' // due time, message: the order in which Deferred falls due
	Lanes    Table = 'n' // lane: whether it is blocked, and how much is parked
	Parked   Table = 'l' // lane, last message: messages that wait behind the lane's head
	Classes  Table = 'o' // class: how far it has been taken up, and how much of it is in Lines
	Lines    Table = 'y' // class, line, place: the order in which those of Deferred go out that wait only for their turn
)

// Of returns the prefix of everything that belongs to a topic or subscription.
func Of(id ID) Key { return Key("d").ID(id) }

// In returns the prefix of one table of a topic or subscription.
func In(id ID, t Table) Key { return append(Of(id), byte(t)) }

func (k Key) grow(n int) Key { return append(make(Key, 0, len(k)+n), k...) }

// ID appends an object's number.
func (k Key) ID(id ID) Key { return binary.BigEndian.AppendUint32(k.grow(5), uint32(id)) }

// Uint appends a number, so that keys sort by it.
func (k Key) Uint(n uint64) Key { return binary.BigEndian.AppendUint64(k.grow(8), n) }

// Two appends two numbers.
func (k Key) Two(a, b uint64) Key {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(k.grow(16), a), b)
}

// Bytes appends b as it is.
func (k Key) Bytes(b []byte) Key { return append(k.grow(len(b)), b...) }

// Text appends s behind its length, so that no text's keys lie among another's.
func (k Key) Text(s string) Key {
	return append(binary.AppendUvarint(k.grow(3+len(s)), uint64(len(s))), s...)
}

// End returns the lowest key above all that start with k.
func (k Key) End() Key {
	n := len(k)
	for k[n-1] == 0xff { // the first byte never is
		n--
	}
	end := bytes.Clone(k[:n])
	end[n-1]++
	return end
}

// Next returns the lowest key above k.
func (k Key) Next() Key { return append(k.grow(1), 0) }

// Last returns the number that Uint appended last.
func Last(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// LastTwo returns the two numbers that Uint appended last.
func LastTwo(key []byte) (uint64, uint64) { return Last(key[:len(key)-8]), Last(key) }
