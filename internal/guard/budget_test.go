package guard_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/guard"
)

const free, budget = 32 << 10, 128 << 10

func budgeted() guard.Policy {
	return guard.Policy{MaxBodyBytes: large, Budget: guard.NewBudget(budget, func() error { return errors.New("busy") })}
}

func zeros(n int) io.Reader { return bytes.NewReader(make([]byte, n)) }

func TestRequestsShareABudgetForWhatHasArrived(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, s *site) {
		s.serve(budgeted(), func(w http.ResponseWriter, r *http.Request) {
			_, err := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, err)
		})
		body, sender := io.Pipe()
		first := make(chan string)
		go func() { first <- s.post(body) }()
		synctest.Wait()
		require.Equal(t, "<nil>", s.post(zeros(free+budget)), "a request that has sent nothing holds nothing")

		_, err := sender.Write(make([]byte, free+budget))
		require.NoError(t, err)
		synctest.Wait()
		require.Equal(t, "busy", s.post(zeros(free+1)))
		require.Equal(t, "<nil>", s.post(zeros(free)))

		require.NoError(t, sender.Close())
		require.Equal(t, "<nil>", <-first)
		require.Equal(t, "<nil>", s.post(zeros(free+budget)))
		require.Equal(t, "busy", s.post(zeros(free+budget+1)))
	})
}

func TestAStreamPaysForOneMessageAtATime(t *testing.T) {
	overEachProtocol(t, func(t *testing.T, s *site) {
		s.serve(budgeted(), func(w http.ResponseWriter, r *http.Request) {
			for range 3 {
				_, err := io.CopyN(io.Discard, r.Body, budget)
				fmt.Fprint(w, err)
			}
		})
		require.Equal(t, "<nil><nil><nil>", s.post(zeros(3*budget)))
	})
}
