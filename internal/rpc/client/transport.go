package client

import (
	"errors"
	"maps"
	"net/http"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/intake"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

var errStatusTooLarge = errors.New("HTTP status 413")

// transport sets the headers that all requests have. It also turns the status 413 into an error that can be told from
// others, which Connect's cannot.
type transport struct {
	connect.HTTPClient
	stale  bool
	header http.Header
}

func (t transport) Do(r *http.Request) (*http.Response, error) {
	// The server would get a deadline rounded down, and could give up on a call whose context has yet to end. It hears of
	// the end itself instead.
	r.Header.Del("Connect-Timeout-Ms")
	maps.Copy(r.Header, t.header)
	if t.stale {
		r.Header.Set(wire.StaleHeader, "1")
	}
	if r.ContentLength > intake.SmallBytes { // It may have to wait for the server's memory.
		r.Header.Set(wire.BusyHeader, "1")
	}
	res, err := t.HTTPClient.Do(r)
	if err == nil && res.StatusCode == http.StatusRequestEntityTooLarge {
		res.Body.Close()
		return nil, errStatusTooLarge
	}
	return res, err
}

// isBusy reports whether a request has had no effect, since the server has had no memory for it.
func isBusy(err error) bool {
	wired, ok := errors.AsType[*connect.Error](err)
	return ok && wired.Meta().Get(wire.BusyHeader) != ""
}

// tooLarge reports whether a request has been refused for its size, before it reached the broker.
func tooLarge(err error) bool {
	return errors.Is(err, errStatusTooLarge) || connect.IsWireError(err) && connect.CodeOf(err) == connect.CodeResourceExhausted
}
