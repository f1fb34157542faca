package operator

import (
	"slices"

	"github.com/pocketmq/mq"
)

// TenantTable is a backlog by tenant, with a column for each priority that has messages.
type TenantTable struct {
	Priorities []int // the highest first
	Rows       []TenantRow
}

// TenantRow is one tenant, or else what its Label says.
type TenantRow struct {
	Tenant, Label string
	Messages      int64
	ByPriority    []int64 // in the order of the table's Priorities
}

// Tabulate gives the tenants a row each, and then one to all others and one to the total. An empty backlog has no rows.
func Tabulate(b mq.BacklogBreakdown) (t TenantTable) {
	for priority, n := range slices.Backward(b.ByPriority) {
		if n > 0 {
			t.Priorities = append(t.Priorities, priority)
		}
	}
	add := func(row TenantRow, byPriority []int64) {
		for _, priority := range t.Priorities {
			row.Messages += byPriority[priority]
			row.ByPriority = append(row.ByPriority, byPriority[priority])
		}
		if row.Messages > 0 {
			t.Rows = append(t.Rows, row)
		}
	}
	others := slices.Clone(b.ByPriority)
	for _, tenant := range b.Tenants {
		row := TenantRow{Tenant: tenant.Tenant}
		if row.Tenant == "" {
			row.Label = "no tenant"
		}
		add(row, tenant.ByPriority)
		for priority, n := range tenant.ByPriority {
			others[priority] -= n
		}
	}
	add(TenantRow{Label: "other tenants"}, others)
	add(TenantRow{Label: "total"}, b.ByPriority)
	return t
}
