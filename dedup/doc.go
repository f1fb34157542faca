// Package dedup keeps an effect from being repeated when its message is. A [Guard] runs a function
// once for each key and consumer group, and remembers that for a window of time, across restarts. It
// needs no broker.
//
// The keys are kept exactly, in a store. A Bloom filter in front of it spares new keys the look-up
// and never decides that a key is a duplicate, so no new key is ever dropped.
//
// At most one call works on a key for a group at a time, and no call relies on a mark before it is synced. A mark is
// written only after its function has succeeded.
//
// A crash between an effect and its mark repeats the effect. If the effect is a write to a SQL
// database, package sqldedup closes that gap.
package dedup
