package server

import (
	"fmt"
	"net/http"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/guard"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// budgetBytes is the limit on all requests together.
const budgetBytes = 2 * wire.MaxRequestBytes

// Guard puts the network API's checks of token, host and size before a handler.
func Guard(h http.Handler, token string, hosts []string) (http.Handler, error) {
	return guard.Policy{Token: token, Hosts: hosts, MaxBodyBytes: wire.MaxRequestBytes, Budget: guard.NewBudget(budgetBytes, busy)}.Wrap(h)
}

// busy is not a broker's error, so a client asks again.
func busy() error {
	return connect.NewError(connect.CodeUnavailable, fmt.Errorf("the server is reading %d MiB of requests, which is its limit; try again", budgetBytes>>20))
}
