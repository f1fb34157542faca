package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// countedTenants is how many tenants a count keeps in memory.
const countedTenants = 1 << 14

// BacklogByTenant reads the backlog a second time if it has too many tenants to count in one pass.
func (op *operating) BacklogByTenant(ctx context.Context, group, topic string) (mqtype.BacklogBreakdown, error) {
	c := tenantCounter{tenants: map[string]*priorityCounts{}}
	err := op.eachUnfinished(ctx, group, topic, c.add)
	if err == nil && c.thinned {
		c.restart()
		err = op.eachUnfinished(ctx, group, topic, c.add)
	}
	if err != nil {
		return mqtype.BacklogBreakdown{}, err
	}
	return c.breakdown(), nil
}

// eachUnfinished visits a subscription's unfinished messages, up to where the topic ends now. It takes the lock for each
// page, and calls visit without it.
func (op *operating) eachUnfinished(ctx context.Context, group, topic string, visit func(record.Payload)) error {
	var s *subscription
	var from, to uint64
	err := op.read(ctx, func() (err error) {
		s, err = op.catalog.loadSubscriptionMayUnlock(ctx, group, topic, func(s *subscription) { s.Oldest() })
		if err == nil {
			from, to = s.Oldest(), s.topic.log.End().Seq
		}
		return err
	})
	for err == nil && from < to {
		var page []topiclog.Message
		err = op.read(ctx, func() (err error) {
			page, from, err = s.unfinishedPageMayUnlock(ctx, from, to)
			return err
		})
		for i := range page {
			visit(page[i].Payload)
		}
	}
	return err
}

// unfinishedPageMayUnlock returns the unfinished messages of a range's first page, and where the rest begins.
func (s *subscription) unfinishedPageMayUnlock(ctx context.Context, from, to uint64) (unfinished []topiclog.Message, rest uint64, err error) {
	for !s.deleted {
		var page []topiclog.Message
		var needed []bool
		loaded := s.engine.journal.InMemory(func() {
			page, rest = s.topic.log.Page(from, to)
			needed = make([]bool, len(page))
			s.MarkNeeded(page, needed)
		})
		s.changed()
		if loaded {
			for i := range page {
				if needed[i] {
					unfinished = append(unfinished, page[i])
				}
			}
			return unfinished, rest, nil
		}
		if err := s.engine.await(ctx, nil); err != nil {
			return nil, from, err
		}
	}
	return nil, from, s.errDeleted()
}

// priorityCounts counts messages.
type priorityCounts struct {
	all        int64
	byPriority [record.MaxPriority + 1]int64
}

func (c *priorityCounts) add(priority int64) {
	c.all++
	c.byPriority[priority]++
}

// tenantCounter finds the largest tenants in bounded memory, by Misra and Gries's method. It keeps each tenant that has
// more than 2/countedTenants of the messages. Once it has thinned them out, its counts for them are too low.
type tenantCounter struct {
	total   priorityCounts
	tenants map[string]*priorityCounts
	thinned bool
	fixed   bool // it counts only the tenants that it has
}

func (c *tenantCounter) add(p record.Payload) {
	priority, tenant := min(max(p.Number(record.Priority), 0), record.MaxPriority), p.Field(record.Tenant)
	c.total.add(priority)
	counts := c.tenants[string(tenant)]
	if counts == nil && c.fixed {
		return
	}
	if counts == nil {
		if len(c.tenants) == countedTenants {
			c.thin()
		}
		counts = new(priorityCounts)
		c.tenants[string(tenant)] = counts
	}
	counts.add(priority)
}

// thin takes the median from each tenant's count, and drops those that have nothing left, which is at least half.
func (c *tenantCounter) thin() {
	sizes := make([]int64, 0, len(c.tenants))
	for _, counts := range c.tenants {
		sizes = append(sizes, counts.all)
	}
	slices.Sort(sizes)
	median := sizes[len(sizes)/2]
	for tenant, counts := range c.tenants {
		counts.all -= median
		if counts.all <= 0 {
			delete(c.tenants, tenant)
		}
	}
	c.thinned = true
}

// restart prepares an exact count of the tenants that are left.
func (c *tenantCounter) restart() {
	c.total, c.fixed = priorityCounts{}, true
	for _, counts := range c.tenants {
		*counts = priorityCounts{}
	}
}

func (c *tenantCounter) breakdown() mqtype.BacklogBreakdown {
	b := mqtype.BacklogBreakdown{ByPriority: slices.Clone(c.total.byPriority[:]), Others: c.total.all}
	largest := slices.SortedFunc(maps.Keys(c.tenants), func(x, y string) int {
		return cmp.Or(cmp.Compare(c.tenants[y].all, c.tenants[x].all), cmp.Compare(x, y))
	})
	for _, tenant := range largest[:min(len(largest), backend.ListedTenants)] {
		if counts := c.tenants[tenant]; counts.all > 0 {
			b.Tenants = append(b.Tenants, mqtype.TenantBacklog{Tenant: tenant, Messages: counts.all, ByPriority: counts.byPriority[:]})
			b.Others -= counts.all
		}
	}
	return b
}
