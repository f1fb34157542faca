package admin

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

// laggingCommits is how many a member may lack before that is an alert.
const laggingCommits = 1000

type memberRow struct {
	mq.MemberStats
	// Known is set if the leader has answered, since no other node knows who is reachable or lags.
	Leads, Known bool
	// HeldShards and LedShards count.
	HeldShards, LedShards int
}

// Unreachable and Lagging exclude each other.
func (m memberRow) Unreachable() bool { return m.Known && !m.Reachable }
func (m memberRow) Lagging() bool     { return m.Known && m.Reachable && m.Lag >= laggingCommits }

func membersOf(stats mq.Stats) []memberRow {
	c := stats.Cluster
	return operator.Map(c.Members, func(m mq.MemberStats) memberRow {
		holds, leads := operator.Duties(c, m.ID)
		return memberRow{m, m.ID == c.Leader && !operator.Sharded(stats), operator.KnowsMembers(stats), holds, leads}
	})
}

type shardRow struct {
	mq.ShardStats
	Move    string
	Missing bool
}

// shardsOf returns nothing for a cluster with one shard.
func shardsOf(stats mq.Stats) []shardRow {
	if !operator.Sharded(stats) {
		return nil
	}
	missing := operator.MissingShards(stats)
	return operator.Map(stats.Cluster.Shards, func(s mq.ShardStats) shardRow { return shardRow{s, operator.Move(s), slices.Contains(missing, s.ID)} })
}

func (v *request) cluster() (page, error) {
	c := v.stats.Cluster
	if c.Node == "" {
		return page{}, fmt.Errorf("cluster %w: this is a single broker", mq.ErrNotFound)
	}
	data := struct {
		Leader                    string
		Rows                      []memberRow
		Voters, Reachable, Quorum int64
		Known                     bool
		Shards                    []shardRow
		Led, Moving               int
	}{Leader: c.Leader, Rows: membersOf(v.stats), Known: operator.KnowsMembers(v.stats), Shards: shardsOf(v.stats)}
	for _, s := range data.Shards {
		if s.Leader != "" {
			data.Led++
		}
		if s.Move != "" {
			data.Moving++
		}
	}
	for _, m := range c.Members {
		if m.Voter {
			data.Voters++
			if m.Reachable {
				data.Reachable++
			}
		}
	}
	data.Quorum = data.Voters/2 + 1
	return page{template: "cluster", Title: "Cluster", Section: "cluster", Live: true, Data: data}, nil
}

func clusterAlerts(stats mq.Stats) (alerts []alert) {
	for _, s := range shardsOf(stats) {
		if id := strconv.Itoa(s.ID); s.Leader == "" {
			alerts = append(alerts, alert{Urgent: true, Title: "Shard " + id + " has no leader",
				Detail: "A majority of " + strings.Join(s.Members, ", ") + " have to reach each other", Href: link("cluster"), Key: key("shard", id)})
		}
	}
	if c := stats.Cluster; c.Node != "" && c.Leader == "" && !operator.Sharded(stats) {
		alerts = append(alerts, alert{Urgent: true, Title: "Node " + c.Node + " knows of no leader", Detail: "A majority of the voters have to reach each other", Href: link("cluster"), Key: key("leaderless")})
	}
	for _, m := range membersOf(stats) {
		if m.Problem != "" {
			alerts = append(alerts, alert{Urgent: true, Title: "Node " + m.ID + " has a problem", Detail: m.Problem, Href: link("cluster"), Key: key("node", m.ID)})
		} else if m.Unreachable() {
			alerts = append(alerts, alert{Urgent: true, Title: "Node " + m.ID + " is unreachable", Detail: "It does not answer the leader at " + m.Addr, Href: link("cluster"), Key: key("node", m.ID)})
		} else if m.Lagging() {
			alerts = append(alerts, alert{Title: "Node " + m.ID + " lags", Detail: "It lacks " + show.Count(m.Lag, "commit"), Href: link("cluster"), Key: key("node", m.ID)})
		}
	}
	return alerts
}
