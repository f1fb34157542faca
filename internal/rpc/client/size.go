package client

import (
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/rpc/intake"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

var errStatusTooLarge = errors.New("HTTP status 413")

// sized turns the status 413 into an error that can be told from others, which Connect's cannot. It also marks the
// requests that may have to wait for the server's memory.
type sized struct{ connect.HTTPClient }

func (s sized) Do(r *http.Request) (*http.Response, error) {
	if r.ContentLength > intake.SmallBytes {
		r.Header.Set(wire.BusyHeader, "1")
	}
	res, err := s.HTTPClient.Do(r)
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
