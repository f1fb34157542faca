package remote_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/storage/memstore"
)

func handlerFor(t *testing.T, opts *remote.HandlerOptions) (*mqtest.Broker, http.Handler) {
	b := mqtest.New(t, nil)
	h, err := remote.NewHandler(b.Broker, opts)
	require.NoError(t, err)
	return b, h
}

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func dial(t *testing.T, url string, opts *remote.Options) *mq.Broker {
	b, err := remote.Dial(t.Context(), url, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

// post makes a call as curl would. Headers come as names and values.
func post(h http.Handler, method, body string, headers ...string) (status int, answer string) {
	r := httptest.NewRequest(http.MethodPost, "http://localhost/pocketmq.v1.Broker/"+method, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func TestHandlerWorksUnderAnyPrefix(t *testing.T) {
	b, h := handlerFor(t, nil)
	mux := http.NewServeMux()
	mux.Handle("/kept/mq/", h)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", h))
	mux.Handle("/slash/", http.StripPrefix("/slash/", h))
	url := serve(t, mux)
	for _, where := range []string{url + "/kept/mq", url + "/stripped/", strings.TrimPrefix(url, "http://") + "/slash", url + "/wrong, " + url + "/kept/mq"} {
		_, err := dial(t, where, nil).NewProducer(nil).Send(t.Context(), order(where))
		require.NoError(t, err)
	}
	require.Len(t, b.Sent("orders"), 4)

	_, err := remote.Dial(t.Context(), url+"/wrong", nil)
	require.ErrorIs(t, err, mq.ErrUnavailable)
	require.ErrorContains(t, err, "no broker is served at "+url+"/wrong")
}

func TestTokenAndTLS(t *testing.T) {
	_, h := handlerFor(t, &remote.HandlerOptions{Token: "sesame"})
	server := httptest.NewUnstartedServer(h)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(server.Certificate())

	b := dial(t, server.Listener.Addr().String(), &remote.Options{Token: "sesame", TLS: trust})
	_, err := b.NewProducer(nil).Send(t.Context(), order("a"))
	require.NoError(t, err)
	for _, token := range []string{"", "sesam"} {
		_, err = remote.Dial(t.Context(), server.URL, &remote.Options{Token: token, TLS: trust})
		require.ErrorIs(t, err, mq.ErrDenied)
		require.ErrorContains(t, err, "token")
	}
}

func TestDialRefusesBadArguments(t *testing.T) {
	for url, opts := range map[string]*remote.Options{
		"":                           nil,
		"ftp://localhost":            nil,
		"localhost:1,":               nil,
		"http://me:sesame@localhost": nil,
		"http://localhost:1":         {TLS: &tls.Config{}},
		"localhost:1":                {Token: "sesame\n"},
	} {
		_, err := remote.Dial(t.Context(), url, opts)
		require.ErrorIs(t, err, mq.ErrInvalid, url)
		require.NotContains(t, err.Error(), "sesame")
	}
}

func TestReadOnlyHandlerChangesNothing(t *testing.T) {
	served, h := handlerFor(t, &remote.HandlerOptions{ReadOnly: true})
	sent, err := served.NewProducer(nil).Send(t.Context(), order("a"))
	require.NoError(t, err)
	b := dial(t, serve(t, h), nil)

	_, err = b.NewProducer(nil).Send(t.Context(), order("b"))
	require.ErrorIs(t, err, mq.ErrDenied)
	_, err = b.NewSimpleConsumer(t.Context(), "billing", orders, nil)
	require.ErrorIs(t, err, mq.ErrDenied)
	require.ErrorIs(t, b.DeleteTopic(t.Context(), "orders"), mq.ErrDenied)
	status, _ := post(h, "Receive", `{"group": "billing", "topic": "orders"}`)
	require.Equal(t, http.StatusForbidden, status)

	dir := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, b.Backup(t.Context(), dir))
	restored, err := mq.Open(dir, nil)
	require.NoError(t, err)
	defer restored.Close()
	_, err = restored.FindByID(t.Context(), "orders", sent.ID)
	require.NoError(t, err)
}

func TestJSONSendsReceivesAndAcksWithoutASession(t *testing.T) {
	b, h := handlerFor(t, nil)
	_, err := b.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders", Filter: mq.Tags("paid")}, nil)
	require.NoError(t, err)
	status, answer := post(h, "Send", "\ufeff"+`{"messages": [{"topic": "orders"}, {"topic": "orders", "tag": "paid", "body": "aGk="}]}`+"\r\n")
	require.Equal(t, http.StatusOK, status, answer)

	var received struct {
		Leases []struct {
			Receipt string
			Record  struct{ Message struct{ Body []byte } }
		}
	}
	_, answer = post(h, "Receive", `{"group": "billing", "topic": "orders", "max": 10, "wait": "-1s"}`)
	require.NoError(t, json.Unmarshal([]byte(answer), &received))
	require.Len(t, received.Leases, 1, "the group keeps its filter")
	require.Equal(t, "hi", string(received.Leases[0].Record.Message.Body))

	status, answer = post(h, "Settle", `{"group": "billing", "topic": "orders", "outcomes": [{"receipt": "`+received.Leases[0].Receipt+`", "verdict": "ACK"}]}`)
	require.Equal(t, http.StatusOK, status, answer)
	backlog, err := b.Backlog(t.Context(), "billing", "orders")
	require.NoError(t, err)
	require.Zero(t, backlog)
}

func TestBadRequestsGetErrorsThatNameTheCause(t *testing.T) {
	b, h := handlerFor(t, nil)
	_, err := b.NewProducer(nil).Send(t.Context(), order("kept"))
	require.NoError(t, err)
	receipt := strings.Repeat("0", 40)
	for _, c := range []struct {
		method, body, cause string
		headers             []string
	}{
		{"Purge", `{"topic": "orders", "selection": {"idz": ["1"]}}`, "idz", nil},
		{"Purge", `{"topic": "orders", "selection": {"ids": ["1"]}}`, "is not an ID", nil},
		{"Send", `{"messages": [` + strings.Repeat("{},", 1<<20) + `{}]}`, "objects", nil},
		{"Send", strings.Repeat("\n\x00", 1<<20), "objects", []string{"Content-Type", "application/proto"}},
		{"Send", `{"messages": [{"topic": "orders"}], "origin": {"sequence": 1}}`, "16 bytes", nil},
		{"Send", `{}`, "compression", []string{"Content-Encoding", "gzip"}},
		{"Send", `{}`, "cross-origin", []string{"Origin", "https://elsewhere.example"}},
		{"Send", `{}`, "session has ended", []string{"Pocketmq-Session", "none"}},
		{"Settle", `{"group": "g", "topic": "orders", "outcomes": [{"receipt": "` + receipt + `"}]}`, "needs a verdict", nil},
		{"Settle", `{"group": "typo", "topic": "orders"}`, "not found", nil},
		{"Next", `{"consumer": 1, "max": 1}`, "needs a session", nil},
		{"OpenConsumer", `{}`, "needs a session", nil},
		{"GetTopic", `{"topic": "missing"}`, "not_found", nil},
	} {
		status, answer := post(h, c.method, c.body, c.headers...)
		require.GreaterOrEqual(t, status, http.StatusBadRequest, c.cause)
		require.Contains(t, answer, c.cause)
	}
	require.Len(t, b.Sent("orders"), 1)
	groups, err := b.ConsumerGroups(t.Context())
	require.NoError(t, err)
	require.Empty(t, groups)
}

// FuzzRequest checks that no request, in or out of a session, makes the server panic or damages its store.
func FuzzRequest(f *testing.F) {
	methods := []string{
		"DeclareTopic", "ReplaceTopic", "DeclareGroup", "Send", "Reschedule", "Prepare", "Resolve", "OpenConsumer", "Subscribe",
		"Receive", "Settle", "Next", "Poll", "Commit", "SeekTo", "ListBlockedGroups", "Browse", "GetStatus", "ResetOffset", "Redrive", "Purge",
	}
	for i := range methods {
		f.Add(uint8(i), []byte("\n\x06orders"))
		f.Add(uint8(i), []byte("\n\x01g\x12\x06orders\x1a\x04\x08\x04\x18\x01"))
		f.Add(uint8(i), []byte("\x08\x02\x12\x04\x08\x01\x10\x01"))
	}
	f.Fuzz(func(t *testing.T, method uint8, body []byte) {
		inBubble(t, func(t *testing.T, b *mq.Broker, h http.Handler) {
			var session struct{ ID string }
			_, answer := post(h, "Hello", "")
			require.NoError(t, json.Unmarshal([]byte(answer), &session))
			post(h, "Send", `{"messages": [{"topic": "orders", "keys": ["k"]}, {"topic": "orders", "delay": "60s"}]}`)
			for _, consumer := range []string{`1, "kind": "PUSH", "group": "g"`, `2, "kind": "PULL", "group": "h"`, `3, "kind": "SIMPLE", "group": "g"`} {
				status, answer := post(h, "OpenConsumer", `{"subscriptions": [{"topic": "orders"}], "consumer": `+consumer+`}`, "Pocketmq-Session", session.ID)
				require.Equal(t, http.StatusOK, status, answer)
			}
			post(h, methods[int(method)%len(methods)], string(body), "Content-Type", "application/proto", "Pocketmq-Session", session.ID, "Pocketmq-Call", "0.1")
			post(h, "Goodbye", "", "Pocketmq-Session", session.ID)
			_, err := b.Verify(t.Context())
			require.NoError(t, err)
		})
	})
}

func inBubble(t *testing.T, test func(*testing.T, *mq.Broker, http.Handler)) {
	synctest.Test(t, func(t *testing.T) {
		b, err := mq.OpenStore(memstore.New(), &mq.Options{Logger: quiet})
		require.NoError(t, err)
		defer b.Close()
		h, err := remote.NewHandler(b, nil)
		require.NoError(t, err)
		test(t, b, h)
	})
}
