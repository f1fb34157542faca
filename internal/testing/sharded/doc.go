// Package sharded tests what only a cluster with several shards does, through the public API and on virtual time.
package sharded
