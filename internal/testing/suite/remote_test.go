package suite_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/rpc/server"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/remote"
)

// serverBytes is what a server has whatever the size of the caches, so that a small one does not shorten its batches.
const serverBytes = 128 << 20

// remoteSite reaches a broker through a client, HTTP and a server. The server has no pulse, since tests pass years.
type remoteSite struct{ site }

func newRemoteSite(t *testing.T) site { return remoteSite{newMemorySite(t)} }

func (s remoteSite) image(t *testing.T) site { return remoteSite{s.site.image(t)} }

func (s remoteSite) open(o *mq.Options) (*mq.Broker, error) {
	far, err := s.site.open(o)
	if err != nil {
		return nil, err
	}
	hooks := bridge.Get[mq.Broker, mq.Options]()
	srv := memnet.Serve(server.New(hooks.PartsOf(far).Backend, server.Config{Budget: quota.New(serverBytes)}))
	transport := &http.Transport{DialContext: srv.Dial, MaxIdleConnsPerHost: 256}
	near, err := remote.Dial(context.Background(), memnet.URL, &remote.Options{HTTPClient: &http.Client{Transport: transport}, Logger: o.Logger})
	closeFar := func() error { return errors.Join(srv.Close(), far.Close()) }
	if err != nil {
		return nil, errors.Join(err, closeFar())
	}
	parts := hooks.PartsOf(near)
	parts.Backend = owner{parts.Backend, closeFar}
	return hooks.Assemble(parts), nil
}

// owner is a backend that closes what is behind it too.
type owner struct {
	backend.Backend
	closeRest func() error
}

func (o owner) Close() error { return errors.Join(o.Backend.Close(), o.closeRest()) }
