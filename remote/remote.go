// Package remote carries a broker's whole API over HTTP. One process serves its broker with [NewHandler], and
// others [Dial] it and get an ordinary [mq.Broker].
//
// The protocol is Connect, over HTTP/1.1 or HTTP/2: binary between Go programs, and JSON for curl. The schema is in
// the module's proto directory.
package remote

import (
	"fmt"
	"net/http"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/rpc/server"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// HandlerOptions configures a handler.
type HandlerOptions struct {
	// Token, if set, is what callers have to present as a bearer token. It is printable ASCII without spaces.
	// Without one, whoever reaches the handler may do anything to the broker.
	Token string
	// AllowedHosts lists the names by which callers may address the server, beside localhost and IP addresses;
	// "*" is any. This keeps web pages out of a server that has no Token. With a Token and no list, any name passes.
	AllowedHosts []string
	// ReadOnly refuses all that would change the broker, consuming too, with [mq.ErrDenied].
	ReadOnly bool
}

// NewHandler serves b. Mount it under any prefix, stripped or not. It needs no closing: no request of a dialled
// broker waits more than a second for messages or for room in a topic, and a client that falls silent loses its
// consumers after five. No call makes the server write a file outside its store.
//
// All handlers, gateways and dashboards of b share a budget of [mq.Options.MemoryBytes] for requests and answers, and
// large calls wait for room in it.
func NewHandler(b *mq.Broker, opts *HandlerOptions) (http.Handler, error) {
	if b == nil {
		return nil, fmt.Errorf("remote: new handler: %w: the broker is nil", mq.ErrInvalid)
	}
	if opts == nil {
		opts = &HandlerOptions{}
	}
	parts := bridge.Get[mq.Broker, mq.Options]().PartsOf(b)
	api := parts.Front
	if api == nil {
		api = server.New(parts.Backend, server.Config{Pulse: wire.Pulse, Budget: parts.Budget})
	}
	if opts.ReadOnly {
		api = server.ReadOnly(api, "the server is read-only")
	}
	h, err := server.Guard(server.Mount(api), opts.Token, opts.AllowedHosts)
	if err != nil {
		return nil, fmt.Errorf("remote: new handler: %w", err)
	}
	return h, nil
}
