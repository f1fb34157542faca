package admin

import (
	"time"

	"github.com/pocketmq/mq"
)

// overviewRows is the length of each list on the overview.
const overviewRows = 5

// load sums up subscriptions.
type load struct {
	Backlog, InFlight, Retrying, Held, Consumers, Subscriptions int64
	// Lag is the age of the oldest unfinished message.
	Lag             time.Duration
	Paused, Failing bool
}

func (l *load) add(s mq.SubscriptionStats) {
	l.Backlog += unfinished(s.Backlog)
	l.InFlight += s.Backlog.InFlight
	l.Retrying += s.Backlog.Retrying
	l.Held += s.Held
	l.Consumers += int64(len(s.Consumers))
	l.Subscriptions++
	l.Lag, l.Paused = max(l.Lag, s.Backlog.OldestAge), l.Paused || s.Paused
	l.Failing = l.Failing || s.Failing
}

// totals sums up a broker.
type totals struct {
	load
	Topics, Messages, Bytes, Delayed, Dead int64
}

func totalsOf(stats mq.Stats) (t totals) {
	for _, topic := range stats.Topics {
		t.Topics++
		t.Messages += topic.Messages
		t.Bytes += topic.Bytes
		t.Delayed += topic.Delayed
		if _, ok := deadLettersOf(topic.Name); ok {
			t.Dead += topic.Messages
		}
	}
	for _, s := range stats.Subscriptions {
		t.add(s)
	}
	return t
}

func (v *visit) overview() (page, error) {
	alerts, groups := alertsOf(v.stats), v.groupRows(nil)
	return page{template: "overview", Title: "Overview", Live: true, Data: struct {
		totals
		FreeDiskBytes int64
		Rates         flow
		Charts        []chart
		Alerts        []alert
		AlertCount    int64
		Groups        []groupRow
	}{
		totalsOf(v.stats), v.stats.FreeDiskBytes, v.history.rates(scope{}), v.charts(scope{}),
		alerts[:min(len(alerts), overviewRows)], int64(len(alerts)), groups[:min(len(groups), overviewRows)],
	}}, nil
}
