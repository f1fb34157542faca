package server

import (
	"net/http"

	"github.com/pocketmq/mq/internal/rpc/guard"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Guard puts the network API's checks of token, host and size before a handler.
func Guard(h http.Handler, token string, hosts []string) (http.Handler, error) {
	return guard.Policy{Token: token, Hosts: hosts, MaxBodyBytes: wire.MaxRequestBytes}.Wrap(h)
}
