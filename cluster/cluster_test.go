package cluster_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/remote"
)

// These tests use real sockets and disks. Failures of every kind are tested on virtual time, in internal/cluster/node.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = &mq.Options{Logger: slog.New(slog.DiscardHandler), MemoryBytes: 16 << 20}

func freePeers(ids ...string) map[string]string {
	peers := map[string]string{}
	for _, id := range ids {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			panic(err)
		}
		defer l.Close()
		peers[id] = l.Addr().String()
	}
	return peers
}

func open(t *testing.T, root, id string, cfg cluster.Config) *cluster.Node {
	t.Helper()
	cfg.ID, cfg.Broker = id, quiet
	n, err := cluster.Open(filepath.Join(root, id), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return n
}

func send(t *testing.T, b *mq.Broker, body string) {
	t.Helper()
	_, err := b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "orders", Body: []byte(body)})
	require.NoError(t, err)
}

func stored(t *testing.T, b *mq.Broker) (bodies []string) {
	t.Helper()
	for r, err := range b.Browse(t.Context(), "orders", nil) {
		require.NoError(t, err)
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

// awaitVoters returns once the cluster has so many voters, and each has all.
func awaitVoters(t *testing.T, b *mq.Broker, n int) {
	t.Helper()
	require.Eventually(t, func() bool {
		stats, _ := b.Stats(t.Context())
		ready := 0
		for _, m := range stats.Cluster.Members {
			if m.Voter && m.Reachable && m.Lag == 0 {
				ready++
			}
		}
		return ready == n
	}, time.Minute, 10*time.Millisecond)
}

func TestSingleBrokerBecomesAClusterAndOneNodeRecoversIt(t *testing.T) {
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a", "b", "c")}
	single, err := mq.Open(filepath.Join(root, "b"), quiet)
	require.NoError(t, err)
	send(t, single, "single")
	require.NoError(t, single.Close())

	b, a, c := open(t, root, "b", cfg), open(t, root, "a", cfg), open(t, root, "c", cfg)
	awaitVoters(t, a.Broker(), 3)
	send(t, c.Broker(), "replicated")
	awaitVoters(t, a.Broker(), 3)
	require.NoError(t, a.Broker().Backup(t.Context(), filepath.Join(root, "backup")))
	for _, n := range []*cluster.Node{a, c, b} {
		require.NoError(t, n.Close())
	}
	_, err = mq.Open(filepath.Join(root, "a"), quiet)
	require.ErrorIs(t, err, mq.ErrInvalid)
	require.ErrorContains(t, err, "cluster")
	restored, err := mq.Open(filepath.Join(root, "backup"), quiet)
	require.NoError(t, err)
	require.Equal(t, []string{"single", "replicated"}, stored(t, restored))
	require.NoError(t, restored.Close())

	require.ErrorIs(t, cluster.Recover(filepath.Join(root, "backup"), cluster.Config{ID: "a", Peers: cfg.Peers}), mq.ErrInvalid)
	require.ErrorContains(t, cluster.Recover(filepath.Join(root, "c"), cluster.Config{ID: "a", Peers: cfg.Peers}), `belongs to node "c"`)
	require.NoError(t, cluster.Recover(filepath.Join(root, "a"), cluster.Config{ID: "a", Peers: cfg.Peers}))
	a = open(t, root, "a", cfg)
	send(t, a.Broker(), "recovered")
	c = open(t, t.TempDir(), "c", cfg)
	awaitVoters(t, c.Broker(), 2)
	require.NoError(t, a.Close())
	require.Equal(t, []string{"single", "replicated", "recovered"}, stored(t, c.StaleBroker()))
}

func TestRecoverNeedsNoTokenOffLoopback(t *testing.T) {
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a")}
	a := open(t, root, "a", cfg)
	send(t, a.Broker(), "kept")
	require.NoError(t, a.Close())

	require.NoError(t, cluster.Recover(filepath.Join(root, "a"), cluster.Config{ID: "a", Peers: map[string]string{"a": "a.invalid:7470"}, Broker: quiet}))
	require.Equal(t, []string{"kept"}, stored(t, open(t, root, "a", cfg).Broker()))
}

func TestMovedNodeIsListedAtItsNewAddress(t *testing.T) {
	root, free := t.TempDir(), freePeers("old", "new")
	for _, addr := range []string{free["old"], free["new"]} {
		a := open(t, root, "a", cluster.Config{Peers: map[string]string{"a": addr}})
		stats, err := a.Broker().Stats(t.Context())
		require.NoError(t, err)
		require.Equal(t, addr, stats.Cluster.Members[0].Addr)
		require.NoError(t, a.Close())
	}
}

func TestSingleBrokersDataDoesNotEnterARunningCluster(t *testing.T) {
	root, cfg := t.TempDir(), cluster.Config{ID: "c", Peers: freePeers("a", "b", "c"), Broker: quiet}
	two := cluster.Config{Peers: map[string]string{"a": cfg.Peers["a"], "b": cfg.Peers["b"]}}
	open(t, root, "a", two)
	send(t, open(t, root, "b", two).Broker(), "theirs")
	single, err := mq.Open(filepath.Join(root, "c"), quiet)
	require.NoError(t, err)
	send(t, single, "mine")
	require.NoError(t, single.Close())

	_, err = cluster.Open(filepath.Join(root, "c"), cfg)
	require.ErrorIs(t, err, mq.ErrConflict)
	single, err = mq.Open(filepath.Join(root, "c"), quiet)
	require.NoError(t, err)
	defer single.Close()
	require.Equal(t, []string{"mine"}, stored(t, single))
}

func TestTokenAndTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	secure := &tls.Config{Certificates: lender.TLS.Certificates, RootCAs: x509.NewCertPool()}
	secure.RootCAs.AddCert(lender.Certificate())
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a", "b", "c"), Token: "sesame", TLS: secure}
	two := cfg
	two.Peers = map[string]string{"a": cfg.Peers["a"], "b": cfg.Peers["b"]}
	a := open(t, root, "a", two)
	open(t, root, "b", two)
	cfg.Token = "wrong"
	stranger := open(t, root, "c", cfg)
	send(t, a.Broker(), "secret")
	awaitVoters(t, a.Broker(), 2)
	require.Empty(t, stranger.Leader())

	_, err := remote.Dial(t.Context(), cfg.Peers["b"], &remote.Options{TLS: secure})
	require.ErrorIs(t, err, mq.ErrDenied)
	dialled, err := remote.Dial(t.Context(), cfg.Peers["b"], &remote.Options{TLS: secure, Token: "sesame"})
	require.NoError(t, err)
	defer dialled.Close()
	require.Equal(t, []string{"secret"}, stored(t, dialled))
}

// logLines passes a log on, and drops what nobody waits for.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestNodeSaysWhyAPeerThatAnswersIsOfNoUse(t *testing.T) {
	for cause, peer := range map[string]*httptest.Server{
		"400 Bad Request": httptest.NewTLSServer(http.NotFoundHandler()), "404 Not Found": httptest.NewServer(http.NotFoundHandler()),
	} {
		defer peer.Close()
		log, peers := make(logLines, 1), freePeers("a")
		peers["b"] = peer.Listener.Addr().String()
		a, err := cluster.Open(t.TempDir(), cluster.Config{
			ID: "a", Peers: peers, Broker: &mq.Options{Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))},
		})
		require.NoError(t, err)
		defer a.Close()
		require.Eventually(t, func() bool { return len(log) > 0 }, time.Minute, 10*time.Millisecond, cause)
		require.Regexp(t, cause+".*check its address, and that all nodes have TLS or none", <-log)
	}
}

func TestReadersTokenOpensOnlyItsHandler(t *testing.T) {
	cfg := cluster.Config{Peers: freePeers("a"), Token: "nodes"}
	a := open(t, t.TempDir(), "a", cfg)
	send(t, a.Broker(), "seen")
	api, err := remote.NewHandler(a.Broker(), &remote.HandlerOptions{Token: "readers", ReadOnly: true})
	require.NoError(t, err)
	server := httptest.NewServer(api)
	defer server.Close()

	reader, err := remote.Dial(t.Context(), server.URL, &remote.Options{Token: "readers"})
	require.NoError(t, err)
	defer reader.Close()
	require.Equal(t, []string{"seen"}, stored(t, reader))
	require.ErrorIs(t, reader.DeleteTopic(t.Context(), "orders"), mq.ErrDenied)
	_, err = remote.Dial(t.Context(), cfg.Peers["a"], &remote.Options{Token: "readers"})
	require.ErrorIs(t, err, mq.ErrDenied)
}

func TestDialledBrokerFollowsTheLeader(t *testing.T) {
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a", "b", "c")}
	nodes, sends := map[string]*cluster.Node{}, map[string]*atomic.Int32{}
	var urls []string
	for _, id := range []string{"c", "b", "a"} {
		nodes[id], sends[id] = open(t, root, id, cfg), new(atomic.Int32)
		api, err := remote.NewHandler(nodes[id].Broker(), nil)
		require.NoError(t, err)
		count := sends[id]
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/Send") {
				count.Add(1)
			}
			api.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		urls = append(urls, server.URL)
	}
	awaitVoters(t, nodes["a"].Broker(), 3)
	b, err := remote.Dial(t.Context(), strings.Join(urls, ","), &remote.Options{Logger: quiet.Logger})
	require.NoError(t, err)
	defer b.Close()
	for range 2 {
		stats, err := b.Stats(t.Context())
		require.NoError(t, err)
		leader := stats.Cluster.Leader
		sends[leader].Store(0)
		require.Eventually(t, func() bool {
			_, err := b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "orders"})
			return err == nil && sends[leader].Load() > 0
		}, time.Minute, 20*time.Millisecond)
		require.NoError(t, nodes[leader].Close())
	}
}

func TestBadConfigurationIsRefusedBeforeAnythingIsMade(t *testing.T) {
	self := map[string]string{"a": "127.0.0.1:1"}
	for cause, cfg := range map[string]cluster.Config{
		"lacks this node":  {ID: "b", Peers: self},
		"node ID":          {ID: "a b", Peers: map[string]string{"a b": "127.0.0.1:1"}},
		"needs host:port":  {ID: "a", Peers: map[string]string{"a": "127.0.0.1:0"}},
		"the same address": {ID: "a", Peers: map[string]string{"a": "127.0.0.1:1", "b": "127.0.0.1:1"}},
		"needs a token":    {ID: "a", Peers: self, Listen: ":1"},
		"not a loopback":   {ID: "a", Peers: map[string]string{"a": "127.0.0.1:1", "b": "b.invalid:1"}},
		"no certificate":   {ID: "a", Peers: self, TLS: &tls.Config{}},
		"non-voter":        {ID: "a", Peers: self, NonVoter: true},
		"ElectionTimeout":  {ID: "a", Peers: self, ElectionTimeout: time.Millisecond},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		_, err := cluster.Open(dir, cfg)
		require.ErrorIs(t, err, mq.ErrInvalid, cause)
		require.ErrorContains(t, err, cause)
		require.NoDirExists(t, dir)
	}
}

func TestDialWaitsForAnElection(t *testing.T) {
	root, cfg := t.TempDir(), cluster.Config{Peers: freePeers("a", "b", "c"), ElectionTimeout: 100 * time.Millisecond}
	open(t, root, "a", cfg)
	_, err := remote.Dial(t.Context(), cfg.Peers["a"], &remote.Options{RetryFor: -1})
	require.ErrorIs(t, err, mq.ErrUnavailable)
	require.ErrorContains(t, err, "no leader")

	answers := make(chan struct{}, 1)
	client := &http.Client{Transport: notifying{&http.Transport{DisableKeepAlives: true}, answers}}
	dialled := make(chan error)
	go func() {
		b, err := remote.Dial(t.Context(), cfg.Peers["a"], &remote.Options{HTTPClient: client, RetryFor: time.Minute})
		if err == nil {
			err = b.Close()
		}
		dialled <- err
	}()
	<-answers // it has been refused once
	open(t, root, "b", cfg)
	open(t, root, "c", cfg)
	require.NoError(t, <-dialled)
}

func TestDialSaysWhomANodeWaitsFor(t *testing.T) {
	cfg := cluster.Config{Peers: freePeers("a", "b", "c"), ElectionTimeout: 50 * time.Millisecond}
	open(t, t.TempDir(), "a", cfg)
	_, err := remote.Dial(t.Context(), cfg.Peers["a"], &remote.Options{RetryFor: -1})
	require.ErrorContains(t, err, "waits for b, c to answer")
}

func TestRemoveRefusesNil(t *testing.T) {
	require.ErrorIs(t, cluster.Remove(t.Context(), nil, "a"), mq.ErrInvalid)
	var noContext context.Context
	a := open(t, t.TempDir(), "a", cluster.Config{Peers: freePeers("a")})
	require.ErrorIs(t, cluster.Remove(noContext, a.Broker(), "a"), mq.ErrInvalid)
}

// notifying tells of each response, if there is room.
type notifying struct {
	http.RoundTripper
	answers chan<- struct{}
}

func (n notifying) RoundTrip(r *http.Request) (*http.Response, error) {
	res, err := n.RoundTripper.RoundTrip(r)
	select {
	case n.answers <- struct{}{}:
	default:
	}
	return res, err
}
