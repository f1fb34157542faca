package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/guard"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

const root = "/" + wire.BrokerName + "/"

// Mount makes a handler for the schema's own paths work under any prefix.
func Mount(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := "/" + r.URL.Path // the host may have stripped a prefix that ends in a slash
		at := strings.LastIndex(path, root)
		if at < 0 {
			http.NotFound(w, r)
			return
		}
		own := *r
		own.URL = new(*r.URL)
		own.URL.Path, own.URL.RawPath = path[at:], ""
		api.ServeHTTP(w, &own)
	})
}

type readOnlyKey struct{}

// IsReadOnly reports whether a request has come through ReadOnly.
func IsReadOnly(r *http.Request) bool { return r.Context().Value(readOnlyKey{}) != nil }

// ReadOnly refuses the calls that have side effects, before their requests are read.
func ReadOnly(api http.Handler, why string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m := methodOf(r)
		switch {
		case m == nil:
			http.NotFound(w, r)
		case r.URL.Path == wire.BrokerHelloProcedure, r.URL.Path == wire.BrokerGoodbyeProcedure,
			m.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS:
			api.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), readOnlyKey{}, true)))
		default:
			Refuse(w, r, fmt.Errorf("%w: %s", errs.ErrDenied, why))
		}
	})
}

var errorWriter = connect.NewErrorWriter()

// Refuse answers a request with a broker's error.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	if r.URL.Path == wire.BrokerSendStreamProcedure {
		w.Header().Set("Connection", "close") // or else the answer would wait for the end of the stream
	}
	_ = errorWriter.Write(w, r, wire.ErrorOf(err)) // fails only if the caller has gone
}

// Guard puts the network API's checks of token, host and size before a handler.
func Guard(h http.Handler, token string, hosts []string) (http.Handler, error) {
	return guard.Policy{Token: token, Hosts: hosts, MaxBodyBytes: wire.MaxRequestBytes}.Wrap(h)
}
