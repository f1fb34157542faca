package admin

import (
	"context"
	"iter"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/triage"
)

type retryRow struct {
	messageRow
	Status mq.MessageStatus
}

func retryingLink(group, topic string) string {
	return link("retrying", "group", group, "topic", topic)
}

func (v *visit) retrying() (page, error) {
	group, topic := v.subscription()
	var topics []string
	if topic != "" {
		topics = []string{topic}
	}
	rows, err := pageOfScan(v, func(ctx context.Context) iter.Seq2[retryRow, error] {
		return mapped(triage.Retries(ctx, v.broker, group, topics...), func(r triage.Retry) retryRow { return retryRow{rowOf(r.Record), r.Status} })
	})
	return page{template: "retrying", Title: group, Section: "groups", Data: rows}, err
}
