package dashboard

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestBrowseFromATimeOldestFirstAndBack(t *testing.T) {
	s := newShop(t)
	for n := range 90 {
		s.send(order(n))
		s.Advance(time.Minute)
		if n == 30 {
			s.Drain("billing", "orders", ack)
		}
	}
	tab := open(t, s.address+"/messages?topic=orders")
	require.Equal(t, "order-89", textOf(tab, "a.name"))
	fill(tab, "from", "1h ago")
	tab.MustElement("[name=order]").MustSelect("Oldest first")
	click(tab, "button", "Apply")
	first := textsOf(tab, "a.name")
	require.Equal(t, []string{"order-30", "order-31"}, first[:2])
	require.Equal(t, []string{"acked billing", "ready billing"}, textsOf(tab, "td.states")[:2])

	click(tab, ".pager a", "Next")
	require.Equal(t, "order-55", textOf(tab, "a.name"))
	click(tab, ".pager a", "Previous")
	require.Equal(t, first, textsOf(tab, "a.name"))
	require.Equal(t, []string{"Next"}, textsOf(tab, ".pager a"))
}

func TestSearchFindsDelayedAndHalfMessages(t *testing.T) {
	s := newShop(t)
	s.Drain("billing", "orders", ack)
	later := order(7)
	later.Delay = time.Hour
	s.send(order(7), later)
	s.prepare(mq.Message{Topic: "invoices", Keys: []string{"order-7"}})
	tab := open(t, s.address+"/search?q=order-7")
	require.Equal(t, []string{"half", "ready", "delayed"}, textsOf(tab, ".states .badge"))
	click(tab, "a.name", "order-7")
	require.Equal(t, []string{"Roll back", "Commit"}, textsOf(tab, ".actions a"))
}

func TestTheDelayedListHasAFilter(t *testing.T) {
	s := newShop(t)
	s.Drain("billing", "orders", ack)
	for n, tag := range []string{"remind", "expire", "remind", "remind"} {
		m := order(n)
		m.Tag, m.Delay = tag, time.Duration(n+1)*time.Hour
		s.send(m)
	}
	tab := open(t, s.address+"/delayed")
	fill(tab, "filter", "remind")
	fill(tab, "until", "in 3h")
	click(tab, "button", "Apply")
	require.Equal(t, []string{"order-0", "order-2"}, textsOf(tab, "a.name"))
	fill(tab, "key", "order-2")
	click(tab, "button", "Apply")
	require.Equal(t, []string{"order-2"}, textsOf(tab, "a.name"))
	require.Equal(t, "delayed billing", textOf(tab, "td.states"))
}
