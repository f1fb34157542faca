package admin_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/remote"
)

func TestARemoteBroker(t *testing.T) {
	r := newFixture(t, nil)
	id := r.send(orders(1, mq.Message{Topic: "orders"})...)
	r.giveUp("card declined")
	api, err := remote.NewHandler(r.Broker.Broker, nil)
	require.NoError(t, err)
	server := httptest.NewServer(api)
	defer server.Close()
	b, err := remote.Dial(t.Context(), server.URL, nil)
	require.NoError(t, err)
	defer b.Close()
	r.handler, err = admin.NewHandler(b, writes)
	require.NoError(t, err)

	assert.Contains(t, r.crawl()["./search?q=order-000"], "card declined")
	assert.Contains(t, r.confirm("redrive?group=billing&id="+string(id), nil), "Redrove 1 dead letter.")
	assert.Equal(t, 1, r.Drain("billing", "orders", ack))
}
