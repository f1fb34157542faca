package dashboard

import (
	"fmt"
	"testing"

	"github.com/go-rod/rod"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// selectWord selects a word where it first stands in an element that matches.
func selectWord(tab *rod.Page, selector, word string) {
	tab.MustElementR(selector, word).MustEval(`function (word) {
		const at = this.firstChild.data.indexOf(word);
		getSelection().setBaseAndExtent(this.firstChild, at, this.firstChild, at + word.length);
	}`, word)
}

func selected(tab *rod.Page) string { return tab.MustEval(`() => getSelection().toString()`).Str() }

func TestASelectionOutlastsUpdatesThatMoveItsRow(t *testing.T) {
	for _, c := range []struct{ page, selector, word string }{
		{"groups?sort=backlog", "a.name", "billing"},
		{"topics?sort=backlog", "a.name", "orders"},
		{"", "a.name", "billing"},
		{"", ".alerts small", "orders"},
		{"alerts", ".alerts b", "billing"},
	} {
		t.Run(c.page+" "+c.selector, func(t *testing.T) {
			s := newShop(t)
			grow := func(group, topic string, by int) {
				require.NoError(t, s.Subscribe(t.Context(), group, mq.Subscription{Topic: topic}))
				for range by {
					s.send(mq.Message{Topic: topic})
				}
			}
			grow("billing", "orders", 2)
			grow("mailer", "emails", 1)
			tab := open(t, s.address+"/"+c.page)
			selectWord(tab, c.selector, c.word)
			const top = "tbody tr:first-child, .alerts li:first-child"
			for _, step := range []struct {
				group, topic string
				by           int
			}{{"mailer", "emails", 5}, {"audit", "events", 9}, {"billing", "orders", 20}} { // The row moves down twice, and up.
				grow(step.group, step.topic, step.by)
				tab.MustElementR(top, step.group+"|"+step.topic)
				require.Equal(t, c.word, selected(tab), step.group)
			}
		})
	}
}

func TestASelectionEndsWithItsRow(t *testing.T) {
	s := newShop(t)
	s.send(mq.Message{Topic: "emails"}, mq.Message{Topic: "orders"})
	tab := open(t, s.address+"/topics")
	tab.MustElementR("a.name", "emails").MustEval(`function () { getSelection().selectAllChildren(this) }`) // as a triple click does
	require.Equal(t, "emails", selected(tab))
	require.NoError(t, s.DeleteTopic(t.Context(), "emails"))
	tab.MustElementR("tbody tr:first-child", "orders")
	require.Empty(t, selected(tab))
}

func TestAlertsNeedNoScrolling(t *testing.T) {
	s := newShop(t)
	s.send(order(1))
	for n := range 6 {
		s.giveUp(fmt.Sprint("group-", n), "no")
	}
	tab := newTab(t)
	for _, screen := range [][2]int{{1280, 800}, {390, 760}} {
		tab.MustSetViewport(screen[0], screen[1], 1, false).MustNavigate(s.address).MustWaitLoad()
		require.Len(t, textsOf(tab, ".alerts li"), 5)
		require.LessOrEqual(t, tab.MustEval(`() => document.querySelector(".alerts").getBoundingClientRect().bottom`).Int(), screen[1])
		require.LessOrEqual(t, tab.MustEval(`() => document.documentElement.scrollWidth`).Int(), screen[0])
	}
}
