package dashboard

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/cluster"
)

func TestTheClusterPageFollowsItsMembers(t *testing.T) {
	tab, peers, nodes := newTab(t), map[string]string{}, map[string]*cluster.Node{}
	var listeners []net.Listener
	for _, id := range []string{"a", "b", "c"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		peers[id] = l.Addr().String()
		listeners = append(listeners, l)
	}
	for _, l := range listeners {
		require.NoError(t, l.Close())
	}
	for id := range peers {
		node, err := cluster.Open(t.TempDir(), cluster.Config{ID: id, Peers: peers, Token: "sesame", Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler)}})
		require.NoError(t, err)
		t.Cleanup(func() { _ = node.Close() })
		nodes[id] = node
	}
	stats, err := nodes["a"].Broker().Stats(t.Context())
	require.NoError(t, err)
	var followers []string
	for id := range nodes {
		if id != stats.Cluster.Leader {
			followers = append(followers, id)
		}
	}

	tab.MustNavigate(serve(t, handlerOf(t, nodes[followers[0]].Broker(), nil))).MustWaitLoad()
	click(tab, "nav a", "Cluster")
	tab.MustElementR(".figures dd", `3\s*of 3`)
	require.Contains(t, textsOf(tab, "tbody td:first-child"), stats.Cluster.Leader+" leader")
	require.NoError(t, nodes[followers[1]].Close())
	tab.MustElementR("tbody tr", `^`+followers[1]+`\s[^]*unreachable`)
	click(tab, "nav a", "Overview")
	require.Contains(t, textOf(tab, ".alerts"), "Node "+followers[1]+" is unreachable")
}

func TestSignInWithTheToken(t *testing.T) {
	s := failedOrder(t, order(7), "no")
	address := serve(t, handlerOf(t, s.Broker.Broker, &admin.Options{Token: "sesame", AllowWrites: true}))
	tab := newTab(t)
	// The browser asks for a password, and gets a wrong one first. Then it has to remember the right one.
	passwords := make(chan string, 2)
	passwords <- "guess"
	passwords <- "sesame"
	close(passwords)
	require.NoError(t, proto.FetchEnable{HandleAuthRequests: true}.Call(tab))
	go tab.Context(t.Context()).EachEvent(func(e *proto.FetchRequestPaused) {
		_ = proto.FetchContinueRequest{RequestID: e.RequestID}.Call(tab) // The page may have abandoned it.
	}, func(e *proto.FetchAuthRequired) {
		answer := &proto.FetchAuthChallengeResponse{Response: proto.FetchAuthChallengeResponseResponseCancelAuth}
		if password, ok := <-passwords; ok {
			answer = &proto.FetchAuthChallengeResponse{Response: proto.FetchAuthChallengeResponseResponseProvideCredentials, Username: "anyone", Password: password}
		}
		assert.NoError(t, proto.FetchContinueWithAuth{RequestID: e.RequestID, AuthChallengeResponse: answer}.Call(tab))
	})()

	tab.MustNavigate(address + "/").MustWaitLoad()
	require.Empty(t, passwords)
	click(tab, ".alerts a", "dead letter")
	click(tab, "td a", "Redrive")
	click(tab, "button", "Redrive")
	click(tab, "[role=status] a", "Open the message")
	s.Drain("billing", "orders", ack)
	tab.MustElementR("#states .badge", "acked")
}

func TestAMountUnderAPrefixAsksForNothingOutsideOfIt(t *testing.T) {
	for name, mount := range map[string]func(http.Handler) http.Handler{
		"as it is": func(h http.Handler) http.Handler { return h },
		"stripped": func(h http.Handler) http.Handler { return http.StripPrefix("/ops/mq", h) },
	} {
		t.Run(name, func(t *testing.T) {
			s, mux := failedOrder(t, order(7), "no"), http.NewServeMux()
			mux.Handle("/ops/mq/", mount(handlerOf(t, s.Broker.Broker, writes)))
			mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the browser has asked for %s", r.URL) })
			server := httptest.NewServer(mux)
			t.Cleanup(server.Close)

			tab := open(t, server.URL+"/ops/mq")
			require.Equal(t, "grid", tab.MustEval(`() => getComputedStyle(document.body).display`).Str())
			click(tab, "nav a", "Topics")
			click(tab, "a.name", "^orders")
			click(tab, "td a", "Pause")
			click(tab, "button", "Pause")
			require.Equal(t, server.URL+"/ops/mq/topic?topic=orders", tab.MustInfo().URL)
			require.NoError(t, s.Resume(t.Context(), "billing", "orders"))
			tab.MustElementR("td a", "Pause") // The script and its library have loaded.
		})
	}
}
