package dashboard

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAnActionReturnsToPageFour(t *testing.T) {
	s := newShop(t)
	for n := range 110 {
		s.send(order(n))
	}
	s.giveUp("billing", "no")
	tab := open(t, s.address+"/dead-letters")
	for range 3 {
		click(tab, ".pager a", "Next")
	}
	before := textsOf(tab, "a.name")
	click(tab, "td a", "Redrive")
	click(tab, "form a", "Cancel")
	require.Equal(t, before, textsOf(tab, "a.name"))
	click(tab, "td a", "Redrive")
	click(tab, "button", "Redrive")
	require.Equal(t, before[1:], textsOf(tab, "a.name")[:len(before)-1])
	click(tab, "[role=status] a", "Open the message")
	require.Equal(t, before[0], textOf(tab, "h1"))
}

func TestADoubleClickActsOnce(t *testing.T) {
	for _, action := range []string{"send?topic=orders", "run?schedule=nightly"} {
		t.Run(action, func(t *testing.T) {
			s := newShop(t)
			s.send(order(1))
			_, err := s.DeclareSchedule(t.Context(), "nightly", mq.ScheduleConfig{Cron: "@daily", Message: order(2)})
			require.NoError(t, err)
			// The answer to the first click is held back, as on a slow network, until the browser has abandoned it.
			h, acted := handlerOf(t, s.Broker.Broker, writes), make(chan struct{})
			var posts atomic.Int32
			tab := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodPost || posts.Add(1) > 1 {
					h.ServeHTTP(w, r)
					return
				}
				h.ServeHTTP(httptest.NewRecorder(), r)
				close(acted)
				<-r.Context().Done()
			}))+"/"+action)
			tab.MustElement("#confirm").MustHover()
			follow(tab, func() {
				require.NoError(t, tab.Mouse.Click(proto.InputMouseButtonLeft, 1))
				<-acted
				require.NoError(t, tab.Mouse.Click(proto.InputMouseButtonLeft, 2))
			})
			require.EqualValues(t, 2, posts.Load())
			require.Contains(t, textOf(tab, "[role=status]"), "message is stored")
			require.Len(t, s.Sent("orders"), 2)
		})
	}
}

func TestAVerdictsConfirmationShowsTheTransaction(t *testing.T) {
	s := newShop(t)
	s.prepare(mq.Message{Topic: "orders", Keys: []string{"order-7"}, Tag: "paid", Body: []byte("42 EUR")}, mq.Message{Topic: "invoices"})
	s.Advance(2 * time.Second)
	tab := open(t, s.address+"/transactions")
	for _, verdict := range []string{"Roll back", "Commit"} {
		click(tab, "td a", verdict)
		require.Regexp(t, `(?s)checkout.*2s ago.*orders.*order-7.*paid.*42 EUR.*invoices`, textOf(tab, "form.action"))
		click(tab, "form a", "Cancel")
	}
}

func TestARedrivenDeadLettersPageLeadsToItsMessage(t *testing.T) {
	s := failedOrder(t, order(7), "no")
	tab := open(t, s.address+"/dead-letters")
	click(tab, "a.name", "order-7")
	click(tab, ".controls a", "Redrive")
	click(tab, "button", "Redrive")
	require.Equal(t, "No longer a dead letter", textOf(tab, "h1"))

	s.giveUp("billing", "again")
	tab.MustElementR(".banner .reason", "again")
	_, err := s.Redrive(t.Context(), "billing", nil) // Somebody else does it while the page is open.
	require.NoError(t, err)
	click(tab, "#origin a", "Open the message")
	require.Equal(t, "ready", textOf(tab, "#states .badge"))
}

func TestTheResetFormShowsThePresentTimeInUTC(t *testing.T) {
	s := failedOrder(t, order(7), "no")
	tab := newTab(t)
	require.NoError(t, proto.EmulationSetTimezoneOverride{TimezoneID: "Asia/Tokyo"}.Call(tab))
	tab.MustNavigate(s.address + "/reset?group=billing&topic=orders").MustWaitLoad()
	now := func() string { return s.Now().UTC().Format(time.DateTime) + " UTC" }
	require.Equal(t, now(), textOf(tab, "#now b"))
	tab.MustElement("[value=time]").MustClick()
	fill(tab, "time", "2m ago")
	s.Advance(time.Minute)
	tab.MustElementR("#now", now()) // What has been typed outlasts the update.
	click(tab, "button", "Reset")
	require.Equal(t, 1, s.Drain("billing", "orders", ack))
}
