package dashboard

import (
	"context"
	"errors"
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

// failedOrder serves, under a prefix, the dashboard of a broker in which billing has given up on m.
func failedOrder(t *testing.T, m mq.Message, reason string) (*mqtest.Broker, string) {
	b := mqtest.New(t, &mqtest.Options{RealTime: true})
	_, err := b.DeclareTopic(t.Context(), "orders", &mq.TopicConfig{Trace: true})
	require.NoError(t, err)
	_, err = b.NewProducer(nil).Send(t.Context(), m)
	require.NoError(t, err)
	b.Drain("billing", "orders", func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errors.New(reason)) })

	h, err := admin.NewHandler(b.Broker, &admin.Options{AllowWrites: true})
	require.NoError(t, err)
	server := httptest.NewServer(http.StripPrefix("/ops/mq", h))
	t.Cleanup(server.Close)
	return b, server.URL + "/ops/mq"
}

func TestFindAFailedOrderAndRedriveIt(t *testing.T) {
	b, address := failedOrder(t, mq.Message{Topic: "orders", Keys: []string{"order-1042"}}, "charge card: 502 Bad Gateway")
	tab := newTab(t).MustNavigate(address).MustWaitLoad()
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

	require.Equal(t, 1, b.Drain("billing", "orders", func(context.Context, *mq.Delivery) error { return nil }))
	tab.MustElementR("#states .badge", "committed") // without a reload
	require.Regexp(t, `(?is)dead-lettered.*redriven.*delivered.*acked`, tab.MustElement("#timeline").MustText())

	require.NoError(t, b.Close())
	tab.MustElementR("#stale", "out of date.*closed")
	requireNoProblem(t, tab)
}

func TestMarkupAndControlCharactersShowAsText(t *testing.T) {
	const markup = `"><img id=injected src=x>`
	_, address := failedOrder(t, mq.Message{
		Topic: "orders", Body: []byte(markup + "\x1b[2J"), Tag: markup, Keys: []string{markup}, Properties: map[string]string{markup: markup},
	}, markup+"\x1b[2J")
	tab := newTab(t).MustNavigate(address + "/dead-letters").MustWaitLoad()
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
	requireNoProblem(t, tab)
}
