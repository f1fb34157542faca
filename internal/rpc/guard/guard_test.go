package guard_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/guard"
)

const token = "open:sesame"

// answer passes a request through a policy, and checks that the handler has run only if it was let in.
func answer(t *testing.T, p guard.Policy, r *http.Request) *httptest.ResponseRecorder {
	t.Helper()
	reached := false
	h, err := p.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true }))
	require.NoError(t, err)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	require.Equal(t, w.Code == http.StatusOK, reached)
	return w
}

func request(method, body string) *http.Request {
	return httptest.NewRequest(method, "http://localhost:8080/", strings.NewReader(body))
}

func TestTheTokenComesAsBearerOrPassword(t *testing.T) {
	basic := func(user, password string) string {
		r := request(http.MethodGet, "")
		r.SetBasicAuth(user, password)
		return r.Header.Get("Authorization")
	}
	for header, want := range map[string]int{
		"Bearer " + token: 200, "bearer " + token: 200, "Bearer  " + token: 200, basic("", token): 200, basic("anyone", token): 200,
		"": 401, "Bearer": 401, token: 401, "Basic " + token: 401, "Digest " + token: 401,
		"Bearer " + token + "x": 401, "Bearer " + token[:4]: 401, "Bearer " + strings.ToUpper(token): 401,
		basic(token, ""): 401, basic("anyone", "wrong"): 401,
	} {
		r := request(http.MethodGet, "")
		r.Header.Set("Authorization", header)
		w := answer(t, guard.Policy{Token: token}, r)
		require.Equal(t, want, w.Code, header)
		require.Equal(t, want == 401, strings.HasPrefix(w.Header().Get("WWW-Authenticate"), "Basic "), header)
		require.NotContains(t, w.Body.String(), token)
	}
}

func TestATokenThatAHeaderCannotCarryIsRefused(t *testing.T) {
	for _, bad := range []string{"secret\n", "secret word", "secret\t", "secreté", "secret\x7f"} {
		_, err := guard.Policy{Token: bad}.Wrap(http.NotFoundHandler())
		require.ErrorIs(t, err, errs.ErrInvalid)
		require.ErrorContains(t, err, "byte 7")
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestForeignHostsAreRefused(t *testing.T) {
	listed := guard.Policy{Hosts: []string{"MQ.example:443"}}
	for _, c := range []struct {
		policy          guard.Policy
		served, refused []string
	}{
		{
			guard.Policy{},
			[]string{"localhost", "LocalHost:80", "localhost.", "127.0.0.1:8080", "[::1]", "[::1]:8080", "192.0.2.1"},
			[]string{"", "mq.example", "localhost.mq.example", "127.0.0.1.mq.example", "mq.example:localhost"},
		},
		{listed, []string{"mq.example", "mq.example.:8080", "localhost"}, []string{"a.mq.example", "amq.example"}},
		{guard.Policy{Hosts: []string{"*"}}, []string{"mq.example"}, nil},
		{guard.Policy{Token: token}, []string{"mq.example"}, nil},
		{guard.Policy{Token: token, Hosts: listed.Hosts}, []string{"mq.example"}, []string{"other.example"}},
	} {
		for want, hosts := range map[int][]string{200: c.served, 403: c.refused} {
			for _, host := range hosts {
				r := request(http.MethodGet, "")
				r.Host = host
				r.Header.Set("Authorization", "Bearer "+token)
				require.Equal(t, want, answer(t, c.policy, r).Code, "%q with %v", host, c.policy.Hosts)
			}
		}
	}
}

func TestCrossOriginRequestsMayOnlyRead(t *testing.T) {
	for _, c := range []struct {
		method, header, value string
		want                  int
	}{
		{"POST", "User-Agent", "curl", 200},
		{"POST", "Sec-Fetch-Site", "same-origin", 200},
		{"POST", "Origin", "http://localhost:8080", 200},
		{"GET", "Sec-Fetch-Site", "cross-site", 200},
		{"POST", "Sec-Fetch-Site", "cross-site", 403},
		{"DELETE", "Sec-Fetch-Site", "same-site", 403},
		{"POST", "Origin", "http://localhost:9090", 403},
		{"POST", "Origin", "null", 403},
	} {
		r := request(c.method, "")
		r.Header.Set(c.header, c.value)
		r.SetBasicAuth("", token) // as a browser adds it by itself
		w := answer(t, guard.Policy{Token: token}, r)
		require.Equal(t, c.want, w.Code, c)
		require.Empty(t, w.Header().Get("Access-Control-Allow-Origin"))
	}
}

func TestADeclaredLengthOverTheLimitIsRefusedUnread(t *testing.T) {
	p := guard.Policy{MaxBodyBytes: 4}
	require.Equal(t, 200, answer(t, p, request(http.MethodPost, "1234")).Code)
	w := answer(t, p, request(http.MethodPost, "12345"))
	require.Equal(t, 413, w.Code)
	require.Contains(t, w.Body.String(), "5 bytes, and the limit is 4")
}

func TestABodyWithoutALengthEndsAtTheLimit(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, s *site) {
		s.serve(guard.Policy{MaxBodyBytes: 4}, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if _, over := errors.AsType[*http.MaxBytesError](err); over {
				body = append(body, " and more"...)
			}
			_, _ = w.Write(body)
		})
		require.Equal(t, "1234", s.post(io.MultiReader(strings.NewReader("1234"))))
		require.Equal(t, "1234 and more", s.post(io.MultiReader(strings.NewReader("12345"))))
	})
}
