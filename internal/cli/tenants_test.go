package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAGroupsLimitsAreSetShownAndRemoved(t *testing.T) {
	onBoth(t, func(s shell) {
		s.ok("groups create g --rate-limit 10 --tenant-rate-limit 30/Min --tenant-concurrency 4 --jitter 7%")
		require.Regexp(s, `(?s)Jitter: +7%.*Rate limit: +10/s.*Tenant rate limit: +0.5/s.*Tenant concurrency: +4`, s.ok("groups show g"))
		for flag, cause := range map[string]string{
			"--jitter 20": "from 0 to 1", "--jitter NaN": "from 0 to 1", "--rate-limit 1,000": "a rate such as", "--rate-limit=-1": "a rate such as",
			"--rate-limit 5/x": "behind the slash", "--tenant-rate-limit 1e12": "TenantRateLimit is", "--tenant-concurrency 1.5": "whole",
		} {
			s.fails(2, cause, "groups update g "+flag)
		}
		s.ok("groups update g --rate-limit 5/10s --tenant-concurrency None")
		require.Contains(s, s.ok("groups show g --json"), `"rateLimit":0.5,"tenantRateLimit":0.5,"jitter":0.07,`)
		s.ok("groups update g --rate-limit none --tenant-rate-limit 0 --jitter 0")
		require.NotRegexp(s, `(?i)limit|jitter|tenant`, s.ok("groups show g"))
	})
}

func TestPriorityAndTenantShowInEachCommand(t *testing.T) {
	onBoth(t, func(s shell) {
		s.ok("topics create t")
		s.ok("consume g t --create")
		require.Contains(s, s.pipe("", "groups backlog g").err, "No backlog.")
		s.ok("send t a b --priority 7 --tenant acme\u202e --key k")
		s.ok("send t c")
		s.fails(2, "priority 10", "send t d --priority 10")
		require.Regexp(s, `priority=7 +tenant=acme\\u202e`, s.ok("tail t"))
		require.Contains(s, s.ok("find k --json"), `"priority":7,"tenant":"acme\u202e"`)

		require.Regexp(s, `^TOPIC +TENANT +MESSAGES +PRIORITY 7 +PRIORITY 0
t +acme\\u202e +2 +2 +0
t +\(no tenant\) +1 +0 +1
t +\(total\) +3 +2 +1
$`, s.ok("groups backlog g"))
		require.Contains(s, s.ok("groups backlog g t --json"), `{"tenant":"","messages":1,"byPriority":[1,0,0,0,0,0,0,0,0,0]}],"others":0}`)
		s.fails(3, `"other"`, "groups backlog g other")
	})
}
