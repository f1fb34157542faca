package admin

import (
	"fmt"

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
}

// Unreachable and Lagging exclude each other.
func (m memberRow) Unreachable() bool { return m.Known && !m.Reachable }
func (m memberRow) Lagging() bool     { return m.Known && m.Reachable && m.Lag >= laggingCommits }

func membersOf(c mq.ClusterStats) []memberRow {
	return operator.Map(c.Members, func(m mq.MemberStats) memberRow { return memberRow{m, m.ID == c.Leader, c.Node == c.Leader} })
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
	}{Leader: c.Leader, Rows: membersOf(c), Known: c.Node == c.Leader}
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

func clusterAlerts(c mq.ClusterStats) (alerts []alert) {
	if c.Node != "" && c.Leader == "" {
		alerts = append(alerts, alert{Urgent: true, Title: "Node " + c.Node + " knows of no leader", Detail: "A majority of the voters have to reach each other", Href: link("cluster"), Key: key("leaderless")})
	}
	for _, m := range membersOf(c) {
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
