package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
)

const (
	// laggingCommits is how many a member may lack before that is an alert.
	laggingCommits = 1000
	// leaderPatience is how long a request waits for a broker that may be a cluster without a leader.
	leaderPatience = 3 * time.Second
)

type memberRow struct {
	mq.MemberStats
	// Known is set if the leader has answered, since nobody else knows who is reachable or lags.
	Leads, Known bool
}

// Unreachable and Lagging exclude each other.
func (m memberRow) Unreachable() bool { return m.Known && !m.Reachable }
func (m memberRow) Lagging() bool     { return m.Known && m.Reachable && m.Lag >= laggingCommits }

func membersOf(c mq.ClusterStats) (rows []memberRow) {
	for _, m := range c.Members {
		rows = append(rows, memberRow{m, m.ID == c.Leader, c.Node == c.Leader})
	}
	return rows
}

func (v *visit) cluster() (page, error) {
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
		alerts = append(alerts, alert{Urgent: true, Title: "Node " + c.Node + " knows of no leader", Detail: "A majority of the voters have to reach each other", Href: link("cluster")})
	}
	for _, m := range membersOf(c) {
		if m.Problem != "" {
			alerts = append(alerts, alert{Urgent: true, Title: "Node " + m.ID + " has a problem", Detail: m.Problem, Href: link("cluster")})
		} else if m.Unreachable() {
			alerts = append(alerts, alert{Urgent: true, Title: "Node " + m.ID + " is unreachable", Detail: "It does not answer the leader at " + m.Addr, Href: link("cluster")})
		} else if m.Lagging() {
			alerts = append(alerts, alert{Title: "Node " + m.ID + " lags", Detail: "It lacks " + count(m.Lag, "commit"), Href: link("cluster")})
		}
	}
	return alerts
}

// readStats returns the statistics and their time. Unless the broker is known to be a single one it gives up soon,
// since a cluster's would go on waiting for a leader.
func (v *visit) readStats() (mq.Stats, time.Time, error) {
	ctx, last := v.ctx, v.lastCluster.Load()
	if last == nil || last.Node != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, leaderPatience)
		defer cancel()
	}
	stats, at, err := v.snapshot.get(ctx, v.broker)
	if err == nil {
		v.lastCluster.Store(new(stats.Cluster))
	} else if errors.Is(err, context.DeadlineExceeded) && v.ctx.Err() == nil {
		err = fmt.Errorf("%w: no answer within %s. A cluster gives none while it has no leader, which takes a majority of its voters; "+
			"'pocketmq cluster status' shows what a node knows", mq.ErrUnavailable, span(leaderPatience))
	}
	return stats, at, err
}

// checkLeader is for the requests that need no statistics, and would otherwise wait for a leader.
func (v *visit) checkLeader() (err error) {
	if last := v.lastCluster.Load(); last == nil || last.Node != "" {
		_, _, err = v.readStats()
	}
	return err
}
