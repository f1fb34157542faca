package cli_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cli/server"
	"github.com/pocketmq/mq/internal/format/record"
)

// unacked is a backend in which each message has ended in every way but an ack.
type unacked struct{ backend.Backend }

func (unacked) Status(context.Context, string, record.ID) ([]mq.MessageStatus, error) {
	return []mq.MessageStatus{
		{ConsumerGroup: "a", State: mq.StateFiltered}, {ConsumerGroup: "b", State: mq.StateSkipped},
		{ConsumerGroup: "c", State: mq.StateDiscarded}, {ConsumerGroup: "d", State: mq.StateCancelled},
	}, nil
}

func TestTheCommandAndTheDashboardExplainAnEndWithoutAnAck(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	id := string(s.send(mq.Message{Topic: "t"})[0].ID)
	hooks := bridge.Get[mq.Broker, mq.Options]()
	parts := hooks.PartsOf(s.served)
	parts.Backend = unacked{parts.Backend}
	handler := must(server.NewHandler(hooks.Assemble(parts), server.Config{Logger: quiet}))
	web := httptest.NewServer(handler)
	defer web.Close()
	s.env["POCKETMQ_ADDR"] = web.URL
	page := func(route string) string {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost/"+route+id, nil))
		return w.Body.String()
	}

	for _, shown := range []string{s.ok("find " + id), s.ok("trace " + id), page("message?topic=t&id="), page("search?q=")} {
		require.Regexp(t, `(?s)filtered.*left out by.*skipped.*passed by a reset.*discarded.*dead letter is deleted.*cancelled.*withdrawn`, shown)
	}
	require.Contains(t, s.ok("find --json "+id), `{"group":"d","state":"cancelled","attempts":0}`)
}
