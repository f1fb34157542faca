package guard_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/rpc/guard"
)

const (
	slack     = 10 * time.Second
	leastRate = 64 << 10
	large     = 8 << 20
)

var roomy = guard.Policy{MaxBodyBytes: large}

func countBody(w http.ResponseWriter, r *http.Request) {
	n, err := io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, n, " ", err)
}

func TestASenderThatKeepsThePaceMayTakeLong(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, s *site) {
		s.serve(roomy, countBody)
		require.Equal(t, fmt.Sprint(large, " <nil>"), s.post(&trickle{from: bytes.NewReader(make([]byte, large)), rate: leastRate}))
	})
}

func TestASlowSenderIsCutOff(t *testing.T) {
	for rate, want := range map[int]time.Duration{1: slack, leastRate / 2: 2 * slack} {
		overEachProtocol(t, func(t *testing.T, s *site) {
			began, took := time.Now(), make(chan time.Duration, 1)
			s.serve(roomy, func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				took <- time.Since(began)
			})
			if resp, err := s.client.Post("http://localhost/", "", &trickle{from: bytes.NewReader(make([]byte, 100*rate)), rate: rate}); err == nil {
				resp.Body.Close()
			}
			require.InDelta(t, want, <-took, float64(2*time.Second))
		})
	}
}

// requireDropped sends the start of a request, and neither sends nor reads more for a while.
func requireDropped(t *testing.T, s *site, start string, within time.Duration) {
	t.Helper()
	c := s.dial()
	_, err := io.WriteString(c, start)
	require.NoError(t, err)
	time.Sleep(within + time.Second)
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	_, err = c.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestAStalledBodyThatNobodyReadsDoesNotKeepItsConnection(t *testing.T) {
	for _, p := range []guard.Policy{roomy, {Token: token}, {MaxBodyBytes: 1}} {
		overHTTP1(t, func(t *testing.T, s *site) {
			s.serve(p, func(http.ResponseWriter, *http.Request) {})
			requireDropped(t, s, "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nab", slack)
		})
	}
}

func TestAClientThatDoesNotReadIsDropped(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"no body": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		"flush":   func(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush() },
		"small":   func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") },
		"large":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, large)) },
	} {
		t.Run(name, func(t *testing.T) {
			overHTTP1(t, func(t *testing.T, s *site) {
				s.serve(roomy, h)
				requireDropped(t, s, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", 2*slack)
			})
		})
	}
}

func TestAFlushThatFailsSaysSo(t *testing.T) {
	overHTTP1(t, func(t *testing.T, s *site) {
		flushed := make(chan error, 1)
		s.serve(roomy, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "event")
			flushed <- http.NewResponseController(w).Flush()
		})
		requireDropped(t, s, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", slack)
		require.ErrorIs(t, <-flushed, os.ErrDeadlineExceeded)
	})
}

func TestAReaderHasToKeepThePace(t *testing.T) {
	for rate, completes := range map[int]bool{leastRate: true, leastRate / 4: false} {
		overEachProtocol(t, func(t *testing.T, s *site) {
			s.serve(roomy, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, large)) })
			resp, err := s.client.Get("http://localhost/")
			require.NoError(t, err)
			defer resp.Body.Close()
			n, err := io.Copy(io.Discard, &trickle{from: resp.Body, rate: rate})
			require.Equal(t, []bool{completes, completes}, []bool{err == nil, n == large}, "%d bytes, %v", n, err)
		})
	}
}

func TestAReaderThatStallsIsDroppedWhateverTimeItHasEarned(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, s *site) {
		began, took := time.Now(), make(chan time.Duration, 1)
		s.serve(roomy, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 3*large))
			took <- time.Since(began)
		})
		resp, err := s.client.Get("http://localhost/")
		require.NoError(t, err)
		defer resp.Body.Close()
		_, err = io.CopyN(io.Discard, resp.Body, large)
		require.NoError(t, err)
		require.Equal(t, 30*time.Second, <-took)
	})
}

func TestAHandlerMayTakeLongAtAnyStep(t *testing.T) {
	const size = 2 << 20 // more than buffers hold
	steps := []string{"before reading", "while reading", "before answering", "before flushing", "between writes", "before returning"}
	for _, slow := range steps {
		t.Run(slow, func(t *testing.T) {
			overEachProtocol(t, func(t *testing.T, s *site) {
				step := func(i int) {
					if steps[i] == slow {
						time.Sleep(time.Hour)
					}
				}
				s.serve(roomy, func(w http.ResponseWriter, r *http.Request) {
					step(0)
					first, _ := io.CopyN(io.Discard, r.Body, 1)
					step(1)
					rest, err := io.Copy(io.Discard, r.Body)
					_, _ = r.Body.Read(make([]byte, 1)) // as a decoder does, to look for more
					step(2)
					fmt.Fprint(w, first+rest, " ", err)
					step(3)
					w.(http.Flusher).Flush()
					step(4)
					fmt.Fprint(w, " ", r.Context().Err())
					step(5)
				})
				require.Equal(t, fmt.Sprint(size, " <nil> <nil>"), s.post(bytes.NewReader(make([]byte, size))))
			})
		})
	}
}

func TestAConnectionIsKeptAlive(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, s *site) {
		s.serve(roomy, func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength != 1 {
				_, _ = io.Copy(io.Discard, r.Body)
				time.Sleep(time.Minute)
			}
			fmt.Fprint(w, r.Context().Err())
		})
		for _, body := range []string{"read", "", "-", "", "read"} {
			require.Equal(t, "<nil>", s.post(strings.NewReader(body)))
			time.Sleep(time.Hour)
		}
		require.EqualValues(t, 1, s.dials.Load())
	})
}
