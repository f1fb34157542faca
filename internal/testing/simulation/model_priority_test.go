package simulation

import "github.com/pocketmq/mq"

// lowerShare is the number of deliveries of which one may go before a higher priority.
const lowerShare = 20

// atLimit reports whether an entry's tenant has as many messages out as its group allows, over all topics.
func (m *model) atLimit(sub *subscription, i int) bool {
	limit, tenant := m.groups[sub.group].config.TenantConcurrency, m.topics[sub.topic].entries[i].Tenant
	if limit <= 0 || sub.pull {
		return false
	}
	for _, other := range m.subscriptions() {
		for j := range other.progress {
			if other.group == sub.group && other.progress[j].out() && m.topics[other.topic].entries[j].Tenant == tenant {
				limit--
			}
		}
	}
	return limit <= 0
}

// checkPriority checks that an entry which is being delivered passes a higher priority no more often than it may.
func (m *model) checkPriority(sub *subscription, i int) {
	config, entries := m.groups[sub.group].config, m.topics[sub.topic].entries
	if sub.queueReset || config.Order == mq.OrderByQueue || config.DedupWindow > 0 || len(m.ahead(sub, i)) > 0 {
		sub.sinceLower = lowerShare // It goes on with its lane, or the broker may have given turns that nobody has seen.
		return
	}
	sub.sinceLower = min(sub.sinceLower+1, lowerShare)
	for j, p := range sub.progress {
		ready := p.state == open && p.due <= m.now && !p.skippable
		if ready && entries[j].Priority > entries[i].Priority && len(m.ahead(sub, j)) == 0 && !m.atLimit(sub, j) {
			must(sub.sinceLower == lowerShare, "%v went before %v, which has a higher priority", entries[i].message, entries[j].message)
			sub.sinceLower = 0
			return
		}
	}
}
