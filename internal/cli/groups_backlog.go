package cli

import (
	"context"
	"fmt"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

type backlogView struct {
	Group      string       `json:"group"`
	Topic      string       `json:"topic"`
	ByPriority []int64      `json:"byPriority"`
	Tenants    []tenantView `json:"tenants"`
	Others     int64        `json:"others"`
}

// tenantView gives [mq.TenantBacklog] its names in JSON.
type tenantView struct {
	Tenant     string  `json:"tenant"`
	Messages   int64   `json:"messages"`
	ByPriority []int64 `json:"byPriority"`
}

func (a *app) showBacklog(ctx context.Context, b *mq.Broker, args []string) error {
	group, err := b.ConsumerGroup(ctx, args[0])
	if err != nil {
		return err
	}
	topics := args[1:]
	if len(topics) == 0 {
		topics = operator.TopicsOf(group)
	}
	var tables [][][]string
	for _, topic := range topics {
		backlog, err := b.BacklogByTenant(ctx, group.Name, topic)
		if err != nil {
			return err
		}
		if a.json {
			tenants := operator.Map(backlog.Tenants, func(t mq.TenantBacklog) tenantView { return tenantView(t) })
			err = a.printJSON(a.Stdout, backlogView{group.Name, topic, backlog.ByPriority, append([]tenantView{}, tenants...), backlog.Others})
		} else if t := operator.Tabulate(backlog); len(t.Rows) > 0 {
			tables = append(tables, tenantRows(topic, t))
		}
		if err != nil {
			return err
		}
	}
	if len(tables) == 0 && !a.json {
		a.note("No backlog.")
	}
	return show.Tables(a.Stdout, tables...)
}

func tenantRows(topic string, t operator.TenantTable) [][]string {
	header := []string{"TOPIC", "TENANT", "MESSAGES"}
	for _, priority := range t.Priorities {
		header = append(header, fmt.Sprint("PRIORITY ", priority))
	}
	return show.Rows(t.Rows, func(row operator.TenantRow) []string {
		name := row.Tenant
		if row.Label != "" {
			name = "(" + row.Label + ")"
		}
		return append([]string{topic, name, show.Number(row.Messages)}, operator.Map(row.ByPriority, show.Number[int64])...)
	}, header...)
}
