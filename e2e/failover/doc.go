// Package failover runs a cluster of three processes under load, strikes its leader again and again, and checks the
// history of all calls against what the nodes hold in the end. That test needs Linux. A long run is
//
//	go -C e2e test ./failover -run TestFailovers -v -timeout 30m -failovers 200
//
// The flag -seed repeats a schedule of faults, -padding makes bodies large enough for the Raft log to be trimmed, and
// go test's own -artifacts keeps the nodes' logs and the history.
//
// TestFaultsOnShards does the same to five nodes with several shards, while those move and topics grow. It takes -shard-faults
// for their number, and -shards for the size of the cluster at the start.
//
// Another test upgrades a cluster under load from the last release, which it builds from the repository's history, and then gives
// it shards.
package failover
