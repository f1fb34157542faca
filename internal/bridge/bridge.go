// Package bridge lets this module's other packages put an mq.Broker together and take one apart, without
// package mq exporting a way to. It is generic because mq imports it.
package bridge

import (
	"log/slog"
	"net/http"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine"
)

// Parts is what a broker is made of.
type Parts struct {
	Backend backend.Backend
	Clock   clock.Clock
	Logger  *slog.Logger
	// OnChecker, if set, hears at once that a producer starts (+1) or stops (-1) checking transactions.
	OnChecker func(txGroup string, change int)
	// OnStuck, if set, hears that a handler or checker has been cancelled and is no longer waited for (+1), and that
	// such a one has returned (-1).
	OnStuck func(change int)
	// Front, if set, serves the network API in place of a server on Backend. It is a cluster's node.
	Front http.Handler
	// Health, if set, reports whether a broker that has not failed is well, and says in words that anybody may read what
	// is wrong or what it waits for.
	Health func() (well bool, note string)
	// Budget is the memory that the broker's servers share. Assemble makes one of the default size if it is nil.
	Budget *quota.Budget
	// Remote is set if the backend is a client of another broker.
	Remote bool
}

// Hooks reaches into package mq.
type Hooks[Broker, Options any] struct {
	Assemble func(Parts) *Broker
	PartsOf  func(*Broker) Parts
	// Configure checks options, and turns them into a configuration with the system's clock.
	Configure func(*Options) (engine.Config, error)
	// Outgoing converts an *mq.Message as a send does.
	Outgoing func(message any) backend.Outgoing
}

var hooks any

// Set is called by package mq as it is initialised.
func Set[Broker, Options any](h Hooks[Broker, Options]) { hooks = h }

// Get returns the hooks. Its type arguments are mq.Broker and mq.Options.
func Get[Broker, Options any]() Hooks[Broker, Options] { return hooks.(Hooks[Broker, Options]) }
