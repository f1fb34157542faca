// Package suite tests the behaviour of package mq through its public API, against each place where a broker
// can live. It has only tests; harness_test.go is where to start.
package suite
