package remote

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/pocketmq/mq/internal/rpc/intake"
)

// silenceTime is how long a request waits for the next byte of its answer. One connection may go silent while the
// others keep the session alive.
const silenceTime = 30 * time.Second

var errStalled = fmt.Errorf("the answer has stalled for %v", silenceTime)

func newHTTPClient(config *tls.Config) *http.Client {
	small := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: 10 * time.Second, MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second,
		ResponseHeaderTimeout: silenceTime, ReadBufferSize: 32 << 10, WriteBufferSize: 32 << 10,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 3 * time.Second},
	}
	large := &http.Transport{
		Proxy: small.Proxy, TLSClientConfig: config.Clone(), Protocols: new(http.Protocols), DisableCompression: true,
		TLSHandshakeTimeout: small.TLSHandshakeTimeout, MaxIdleConnsPerHost: small.MaxIdleConnsPerHost, IdleConnTimeout: small.IdleConnTimeout,
		ResponseHeaderTimeout: silenceTime,
	}
	large.Protocols.SetHTTP1(true)
	if config != nil {
		large.TLSClientConfig.NextProtos = nil
	}
	return &http.Client{
		Transport:     bySize{small, large},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// bySize gives each large request a connection to itself. The server may let it wait for memory, and under HTTP/2 that
// would hold up the acks and heartbeats on the same connection.
type bySize struct{ small, large *http.Transport }

func (t bySize) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.ContentLength > intake.SmallBytes {
		return t.large.RoundTrip(r)
	}
	return t.small.RoundTrip(r)
}

func (t bySize) CloseIdleConnections() {
	t.small.CloseIdleConnections()
	t.large.CloseIdleConnections()
}

// requester presents a token, if there is one, and gives up on an answer that stalls.
type requester struct {
	client *http.Client
	token  string
}

func (q requester) Do(r *http.Request) (*http.Response, error) {
	if q.token != "" {
		r.Header.Set("Authorization", "Bearer "+q.token)
	}
	ctx, end := context.WithCancelCause(r.Context())
	res, err := q.client.Do(r.WithContext(ctx))
	if err != nil {
		end(nil)
		return nil, err
	}
	res.Body = &watchedBody{ReadCloser: res.Body, end: end}
	return res, nil
}

// watchedBody counts only the time within a read, so its reader may be slow.
type watchedBody struct {
	io.ReadCloser
	end   context.CancelCauseFunc
	watch *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if b.watch == nil {
		b.watch = time.AfterFunc(silenceTime, func() { b.end(errStalled) })
	} else {
		b.watch.Reset(silenceTime)
	}
	defer b.watch.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.end(nil)
	return b.ReadCloser.Close()
}
