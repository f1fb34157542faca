package admin_test

import (
	"fmt"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAGroupsPageLeadsToItsBacklogByTenant(t *testing.T) {
	r := newFixture(t, writes)
	_, err := r.DeclareConsumerGroup(t.Context(), "billing", &mq.ConsumerGroupConfig{RateLimit: 2.5, TenantConcurrency: 3, Jitter: 0.2})
	require.NoError(t, err)
	r.Drain("billing", "orders", ack)
	require.Regexp(t, `Jitter 20% .* Rate limit 2.5/s Tenant rate limit none Tenant concurrency 3`, r.read("group?group=billing"))
	count := captures(regexp.MustCompile(`href="([^"]+)"[^>]*>Count by tenant`), r.get("group?group=billing"))[0]
	require.Contains(t, r.read(count), "No backlog")

	urgent := mq.Message{Topic: "orders", Priority: 7, Tenant: "<b>acme</b>"}
	r.confirm("send?topic=orders", url.Values{"priority": {" 7 "}, "tenant": {urgent.Tenant}})
	r.RequireSent(urgent)
	r.RequireNotSent(mq.Message{Topic: "orders", Priority: 6})
	r.RequireNotSent(mq.Message{Topic: "orders", Tenant: "other"})
	require.Contains(t, r.read("message?topic=orders&id="+string(r.send(urgent))), "Priority 7 Tenant <b>acme</b>")
	for i := range 102 {
		r.send(mq.Message{Topic: "orders", Tenant: fmt.Sprint("t", i)})
	}
	page := r.read(count)
	require.Contains(t, page, "Tenant Messages Priority 7 Priority 0 <b>acme</b> 2 2 0 t0 1 0 1")
	require.Contains(t, page, "other tenants 3 0 3 total 104 2 102")
}
