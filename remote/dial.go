package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/client"
	"github.com/pocketmq/mq/internal/rpc/guard"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/internal/shard/router"
)

// Options configures a dialled broker.
type Options struct {
	// Token is the server's.
	Token string
	// TLS configures connections to https URLs, and makes https the default scheme.
	TLS *tls.Config
	// HTTPClient replaces the broker's own, and so excludes TLS. It has to allow several requests at once, and
	// should have a ResponseHeaderTimeout; the broker's own asks again after 30 s. With either, so does a call
	// whose answer stalls for that long.
	HTTPClient *http.Client
	// RetryFor is how long a call goes on trying while no server answers, up to 10 minutes. The default is 15 s,
	// and a negative value is not at all. Running consumers and checkers, and receives and polls whose Wait is
	// zero, never give up.
	RetryFor time.Duration
	// WaitForServer makes Dial try for RetryFor too, so that a client may start before its server.
	WaitForServer bool
	// Stale makes a member of a cluster answer from its own copy, which may be behind, and needs no leader. Only calls
	// that change nothing work then, and records and statistics are marked as stale.
	Stale bool
	// Logger hears of lost connections and panics in handlers. The default is [slog.Default].
	Logger *slog.Logger
}

// Dial returns the broker that is served at a URL, such as "http://localhost:7460/mq" or just "localhost:7460".
// Several may be given, with commas, and are tried in turn; of a cluster's members, the leader is preferred. If none
// answers, Dial returns [mq.ErrUnavailable], and for a wrong token [mq.ErrDenied]. It waits up to RetryFor for a
// cluster's election, and with WaitForServer for any server. The context is for the dialling alone.
//
// If the cluster has several shards, the broker goes straight to the leader of each, at the address that the nodes have for it, and
// turns to those too when none of its URLs answers. A node passes its calls on instead if it cannot reach that address, if its token
// is not the cluster's, or if the URL is that of a read-only handler.
//
// The broker reconnects by itself, and a send that it repeats is stored once. Closing it leaves the server's open.
// [mq.Broker.Backup] writes on this machine.
func Dial(ctx context.Context, url string, opts *Options) (*mq.Broker, error) {
	if opts == nil {
		opts = &Options{}
	}
	cfg, err := opts.clientConfig(url)
	if err != nil {
		return nil, fmt.Errorf("remote: dial: %w", err)
	}
	b, err := connect(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("remote: dial: %w", err)
	}
	return bridge.Get[mq.Broker, mq.Options]().Assemble(bridge.Parts{Backend: b, Clock: clock.System(), Logger: cfg.Logger, Remote: true}), nil
}

// connect returns a router if the server is a node of a cluster, which may get more shards at any time.
func connect(ctx context.Context, cfg client.Config) (backend.Backend, error) {
	first, err := client.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	} else if first.Shards() == 0 || cfg.Stale {
		return first, nil
	}
	shards, closed := first.Shards(), cfg.Closed
	cfg.URLs, cfg.Closed, cfg.Leaders = first.URLs(), func() {}, new(client.Addresses)
	if err := first.Close(); err != nil {
		return nil, err
	}
	open := func(shard int) backend.Shard {
		own := cfg
		own.Header = wire.ToShard(shard)
		if shard > 0 {
			own.Logger = cfg.Logger.With("shard", shard)
		}
		return client.New(own)
	}
	return router.New(router.Config{Config: directory.Config{Open: open, Count: shards, RetryFor: cfg.RetryFor}, Clock: clock.System(), Logger: cfg.Logger, Closed: closed}), nil
}

const maxRetryFor = backend.OriginMemory / 6

func (o *Options) clientConfig(urls string) (cfg client.Config, err error) {
	switch {
	case o.TLS != nil && o.HTTPClient != nil:
		return cfg, errs.Invalid("both TLS and HTTPClient are set; configure TLS in the client")
	case o.RetryFor > maxRetryFor:
		return cfg, errs.Invalid("RetryFor is %v, and the limit is %v", o.RetryFor, maxRetryFor)
	}
	cfg = client.Config{
		Stale: o.Stale, WaitForServer: o.WaitForServer, RetryFor: cmp.Or(o.RetryFor, 15*time.Second),
		Logger: cmp.Or(o.Logger, slog.Default()), Closed: func() {},
	}
	for text := range strings.SplitSeq(urls, ",") {
		base, err := o.parseURL(strings.TrimSpace(text))
		if err != nil {
			return cfg, err
		}
		cfg.URLs = append(cfg.URLs, base)
	}
	httpClient := o.HTTPClient
	if httpClient == nil {
		httpClient = newHTTPClient(o.TLS)
		cfg.Closed = httpClient.CloseIdleConnections
	}
	cfg.HTTP = requester{httpClient, o.Token}
	return cfg, guard.CheckToken(o.Token)
}

// parseURL leaves the text out of its errors wherever that might hold a password.
func (o *Options) parseURL(text string) (string, error) {
	if strings.ContainsAny(text, "@?#") {
		return "", errs.Invalid("a URL has a user, query or fragment; pass the token in Options.Token")
	}
	whole := text
	if !strings.Contains(text, "://") {
		whole = "http://" + text
		if o.TLS != nil {
			whole = "https://" + text
		}
	}
	u, err := url.Parse(whole)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return "", errs.Invalid("%.200q is neither host:port nor an http or https URL", text)
	case u.Scheme == "http" && o.TLS != nil:
		return "", errs.Invalid("TLS is set, but %.200q would not use it; write https", text)
	}
	if u.Hostname() == "" { // as in ":7460"
		u.Host = "localhost" + u.Host
	}
	return strings.TrimRight(u.String(), "/"), nil
}
