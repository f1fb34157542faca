// Package simulation holds tests that drive a broker with random mixes of operations, crash it, and check
// all that it says against a model.
//
// The model shares no code with the engine, and says what is allowed rather than what will happen. After a
// crash, each state that the broker has had since its last confirmed call is a possible world. Every answer
// rules out the worlds in which it is not allowed, and a run fails when none is left.
//
// A seed decides a run: its store, flush mode, mix of operations and crashes. A failure prints the seed and
// the last steps. Only the order of goroutines is not seeded: it seldom varies, except under the race detector.
//
//	go test ./internal/testing/simulation                                  # a share of a few seconds
//	go test ./internal/testing/simulation -v -timeout 0 -crashes 100000    # a long run, with totals
//	go test ./internal/testing/simulation -seed 42                         # one run again
//
// With -from, a long run starts at another seed, and -store keeps it to "memory" or "pebble".
//
// Calls come from one goroutine, and handlers take no time, so push workers fetch no batches. Package concurrent
// has those, with races between callers, I/O errors and clusters. Other tests have broadcast consumers, changes of
// filter or order, BlockWhenFull, a timed lease in a topic with MaxAge, and a clock that stays wrong.
package simulation
