// Package redisdedup keeps an effect from being repeated by consumers in several processes. A [Guard] runs a function
// once for each key and consumer group, as that of package dedup does, and keeps its marks in Redis 5 or later, or in
// Valkey. Redis Cluster works too.
//
// A call first sets a claim on its key, which expires unless it is renewed. Success turns the claim into a mark, and
// failure removes it. Only a mark makes another call skip its function. Both expire by the server's clock, never by
// that of the caller or of a test.
//
// An effect is repeated in three cases: its process dies before the mark is stored, its claim is lost while it runs,
// or Redis loses the mark, as by an eviction or a restart without persistence. None of them skips an effect that has
// not succeeded. If the effect is a write to a SQL database, package sqldedup has none of these gaps.
package redisdedup
