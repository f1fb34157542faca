// Package concurrent holds tests in which many goroutines call a broker or a cluster while faults hit it.
//
// Nobody can say what such callers will see, so there is no model. A ledger notes what each has been told, and so
// what the broker has promised. A call whose outcome is unknown promises nothing, until its message shows up. A crash
// takes an image of the disks, and from then on the ledger ignores the process. It then takes back the promises that
// the crash is allowed to break: the last acks of push handlers and, under FlushAsync, the last calls before a power cut.
//
// All runs on virtual time, in a testing/synctest bubble. Disks, links and handlers take some of it. That makes calls
// overlap and short contexts end, and has push workers fetch batches, whose size follows the time that a handler takes.
//
// A seed decides a run's store, flush mode, mix of calls, priorities, tenants, group limits and faults. It does not decide the
// order of goroutines, or Raft's timeouts, so a failure may need several tries to come again. It prints the history of its
// message and the last faults.
//
//	go test ./internal/testing/simulation/concurrent                                        # a share of a few seconds
//	go test ./internal/testing/simulation/concurrent -v -timeout 0 -crashes 100000          # a long run, with totals
//	go test ./internal/testing/simulation/concurrent -run ClusterFaults -cluster-faults 1000 -v   # likewise; also see -full-disks
//	go test ./internal/testing/simulation/concurrent -run Crashes -seed 42 -count 20        # one seed again
//
// With -from, a long run starts at another seed, and -store keeps it to "memory" or "pebble".
//
// Deduplication, filters, resets, redrives and the limits of a topic are left to the simulation in the folder above.
// Disks that hang, passing errors in a cluster, changes of its members and dialled clients are left to other tests.
package concurrent
