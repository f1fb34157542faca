package remote_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestARequestThatSelectsNothingIsRefused(t *testing.T) {
	b, h := handlerFor(t, nil)
	_, err := b.NewProducer(nil).Send(t.Context(), order("kept"))
	require.NoError(t, err)
	b.Drain("billing", "orders", func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errors.New("no")) })
	refused := func(method, body, cause string) {
		t.Helper()
		status, answer := post(h, method, body)
		require.Equal(t, http.StatusBadRequest, status, body)
		require.Contains(t, answer, cause)
	}
	for _, selection := range []string{`null`, `{}`, `{"ids": []}`, `{"filter": {}}`, `{"messageGroup": "", "all": false}`} {
		refused("Purge", `{"topic": "orders", "selection": `+selection+`}`, "selection is empty")
		refused("Redrive", `{"group": "billing", "selection": `+selection+`}`, "selection is empty")
	}
	for _, to := range []string{`null`, `{}`} {
		refused("ResetOffset", `{"group": "billing", "topic": "orders", "to": `+to+`}`, "position is missing")
	}

	_, answer := post(h, "Redrive", `{"group": "billing", "selection": {"all": true}}`)
	require.JSONEq(t, `{"count": "1"}`, answer)
}
