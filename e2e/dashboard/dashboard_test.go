package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/mqtest"
)

var writes = &admin.Options{AllowWrites: true}

func handlerOf(t *testing.T, b *mq.Broker, opts *admin.Options) http.Handler {
	h, err := admin.NewHandler(b, opts)
	require.NoError(t, err)
	return h
}

// serve returns the address of a dashboard, under a prefix outside of which there is nothing.
func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(http.StripPrefix("/ops/mq", h))
	t.Cleanup(server.Close)
	return server.URL + "/ops/mq"
}

// shop is a test broker with its dashboard.
type shop struct {
	*mqtest.Broker
	t       *testing.T
	address string
}

func newShop(t *testing.T) shop {
	b := mqtest.New(t, nil)
	return shop{b, t, serve(t, handlerOf(t, b.Broker, writes))}
}

func (s shop) send(ms ...mq.Message) {
	_, err := s.NewProducer(nil).SendBatch(s.t.Context(), ms)
	require.NoError(s.t, err)
}

func (s shop) prepare(ms ...mq.Message) {
	_, err := s.NewProducer(&mq.ProducerOptions{
		TxGroup: "checkout", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil },
	}).Prepare(s.t.Context(), ms...)
	require.NoError(s.t, err)
}

// giveUp makes dead letters of all that a group has in orders.
func (s shop) giveUp(group, reason string) {
	s.Drain(group, "orders", func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errors.New(reason)) })
}

func ack(context.Context, *mq.Delivery) error { return nil }

func order(n int) mq.Message {
	return mq.Message{Topic: "orders", Keys: []string{fmt.Sprint("order-", n)}}
}

// failedOrder returns a shop in which billing has given up on m.
func failedOrder(t *testing.T, m mq.Message, reason string) shop {
	s := newShop(t)
	_, err := s.DeclareTopic(t.Context(), "orders", &mq.TopicConfig{Trace: true})
	require.NoError(t, err)
	s.send(m)
	s.giveUp("billing", reason)
	return s
}

func TestFindAFailedOrderAndRedriveIt(t *testing.T) {
	b := failedOrder(t, order(1042), "charge card: 502 Bad Gateway")
	tab := open(t, b.address)
	require.Contains(t, tab.MustElement(".alerts").MustText(), "billing has 1 dead letter")

	tab.Keyboard.MustType(input.Slash)
	tab.MustInsertText("order-1042")
	follow(tab, func() { tab.Keyboard.MustType(input.Enter) })
	click(tab, "a.name", "order-1042")
	require.Equal(t, "charge card: 502 Bad Gateway", tab.MustElement("#states .reason").MustText())

	click(tab, "#states a", "Redrive")
	require.Len(t, b.DeadLetters("billing"), 1, "nothing happens before the confirmation")
	click(tab, "button", "Redrive")
	require.Equal(t, "Redrove 1 dead letter.", tab.MustElement("[role=status]").MustText())
	require.Equal(t, "ready", tab.MustElement("#states .badge").MustText())

	require.Equal(t, 1, b.Drain("billing", "orders", ack))
	tab.MustElementR("#states .badge", "acked") // without a reload
	require.Regexp(t, `(?is)dead-lettered.*redriven.*delivered.*acked`, tab.MustElement("#timeline").MustText())

	require.NoError(t, b.Close())
	tab.MustElementR("#stale", "out of date.*closed")
}

func TestMarkupAndControlCharactersShowAsText(t *testing.T) {
	const markup = `"><img id=injected src=x>`
	s := failedOrder(t, mq.Message{
		Topic: "orders", Body: []byte(markup + "\x1b[2J"), Tag: markup, Keys: []string{markup}, Properties: map[string]string{markup: markup},
	}, markup+"\x1b[2J")
	tab := open(t, s.address+"/dead-letters")
	showsAsText := func(times int) {
		t.Helper()
		require.Equal(t, times, strings.Count(tab.MustElement("main").MustText(), markup))
		require.False(t, tab.MustHas("#injected"))
	}
	showsAsText(3) // key, tag, error
	click(tab, "a.name", "injected")
	require.Equal(t, markup+`\x1b[2J`, tab.MustElement("#body").MustText())
	require.Equal(t, markup+`\x1b[2J`, tab.MustElement(".reason").MustText())
	require.False(t, tab.MustHas("#injected"))
	click(tab, "a.chip", "injected")
	showsAsText(7) // the query, and key, tag and error of the message and of its dead letter
}
