package admin

import (
	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

// overviewRows is the length of each list on the overview.
const overviewRows = 5

// totals sums up a broker.
type totals struct {
	operator.Load
	Topics, Messages, Bytes, Delayed, Dead int64
}

func totalsOf(stats mq.Stats) (t totals) {
	for _, topic := range stats.Topics {
		t.Topics++
		t.Messages += topic.Messages
		t.Bytes += topic.Bytes
		t.Delayed += operator.Delayed(topic)
		if _, ok := operator.DeadLetterGroup(topic.Name); ok {
			t.Dead += topic.Messages
		}
	}
	for _, s := range stats.Subscriptions {
		t.Load = t.Plus(s)
	}
	return t
}

func (v *request) overview() (page, error) {
	alerts, groups := v.alerts(), v.groupRows(nil)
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
