package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
	"github.com/pocketmq/mq/remote"
)

// leaderTimeout is how long status waits for the leader before it takes a node's own view. It is enough for most elections.
const leaderTimeout = 1500 * time.Millisecond

type clusterView struct {
	Node     string       `json:"node"`
	Leader   string       `json:"leader"`
	LogTerm  uint64       `json:"log_term"`
	LogIndex uint64       `json:"log_index"`
	Members  []memberView `json:"members"`
}

type memberView struct {
	ID      string `json:"id"`
	Addr    string `json:"addr"`
	Voter   bool   `json:"voter"`
	Leader  bool   `json:"leader"`
	Problem string `json:"problem,omitempty"`
	// These are nil unless the leader has answered, since no other node knows them. Lag is also nil if it has not reached the member.
	Reachable *bool  `json:"reachable"`
	Lag       *int64 `json:"lag"`
}

func clusterOf(c mq.ClusterStats) clusterView {
	return clusterView{c.Node, c.Leader, c.LogTerm, c.LogIndex, operator.Map(c.Members, func(m mq.MemberStats) memberView {
		v := memberView{ID: m.ID, Addr: m.Addr, Voter: m.Voter, Leader: m.ID == c.Leader, Problem: m.Problem}
		if c.Node == c.Leader {
			v.Reachable = &m.Reachable
		}
		if m.Lag >= 0 {
			v.Lag = &m.Lag
		}
		return v
	})}
}

func (c clusterView) summary() string {
	text := show.Count(len(c.Members), "member") + ", led by " + c.Leader
	if c.Leader == "" {
		text = show.Count(len(c.Members), "member") + ", no leader"
	}
	for _, m := range c.Members {
		if m.Problem != "" {
			text += "; " + m.ID + ": " + m.Problem
		} else if m.Reachable != nil && !*m.Reachable {
			text += "; " + m.ID + " is unreachable"
		}
	}
	return text
}

func (c clusterView) rows() [][]string {
	yesNo := map[bool]string{true: "yes", false: "no"}
	header := []string{"MEMBER", "ADDRESS", "VOTER", "LEADER", "REACHABLE", "LAG"}
	if slices.ContainsFunc(c.Members, func(m memberView) bool { return m.Problem != "" }) {
		header = append(header, "PROBLEM")
	}
	return show.Rows(c.Members, func(m memberView) []string {
		reachable, lag := "unknown", "unknown"
		if m.Reachable != nil {
			reachable = yesNo[*m.Reachable]
		}
		if m.Lag != nil {
			lag = show.Number(*m.Lag)
		}
		return []string{m.ID, m.Addr, yesNo[m.Voter], yesNo[m.Leader], reachable, lag, m.Problem}[:len(header)]
	}, header...)
}

func (a *app) clusterStatusCommand() *cobra.Command {
	cmd := leaf("status", "Show the members, the leader, and how many commits each member lacks", a.clusterStatus)
	cmd.Long = cmd.Short + ".\n\nIf no leader answers, it shows a node's own view, says so, and exits with 5."
	return cmd
}

func (a *app) clusterStatus(ctx context.Context, _ []string) error {
	dir, addrs, err := a.locate()
	if err != nil {
		return err
	} else if dir != "" {
		return fail(exitInvalid, "the status is that of a running cluster; give --addr HOST:PORT of a member")
	}
	opts, err := a.dialOptions(addrs)
	if err != nil {
		return err
	}
	opts.Logger = slog.New(slog.DiscardHandler)
	var stats mq.Stats
	if !opts.Stale {
		stats, err = firstStats(ctx, addrs, opts, leaderTimeout)
	}
	leaderless := errors.Is(err, mq.ErrUnavailable)
	opts.Stale = opts.Stale || leaderless
	if opts.Stale {
		stats, err = firstStats(ctx, addrs, opts, reconnectFor)
	}
	if leaderless && errors.Is(err, mq.ErrUnavailable) {
		return fmt.Errorf("no node tells of a cluster; those that were asked cannot be reached, or are empty; a new cluster needs all of its peers up: %w", err)
	} else if err != nil {
		return err
	} else if stats.Cluster.Node == "" {
		return errSingle
	}
	a.noteStale(stats)
	c := clusterOf(stats.Cluster)
	err = a.detail(c, c.rows())
	switch {
	case err != nil || !leaderless:
		return err
	case len(c.Members) > 0 && !slices.ContainsFunc(c.Members, func(m memberView) bool { return m.ID == c.Node }):
		return fail(exitUnavailable, "node %q is not a member: it has been removed, or has yet to join; ask one that is listed", c.Node)
	case c.Leader == "":
		return fail(exitUnavailable, "there is no leader that node %q knows of; one needs a majority of the voters. Its log ends at term %d, index %d", c.Node, c.LogTerm, c.LogIndex)
	}
	return fail(exitUnavailable, "the leader has not answered within %v; node %q takes it to be %q", leaderTimeout, c.Node, c.Leader)
}

// firstStats asks all addresses at once, so that a silent one delays nothing, and returns the first answer.
func firstStats(ctx context.Context, addrs string, opts remote.Options, limit time.Duration) (mq.Stats, error) {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		stats mq.Stats
		err   error
	}
	members := strings.Split(addrs, ",")
	answers := make(chan answer, len(members))
	for _, addr := range members {
		go func() {
			b, err := dial(asking, addr, opts)
			if err != nil {
				answers <- answer{err: err}
				return
			}
			defer b.Close()
			stats, err := b.Stats(asking)
			answers <- answer{stats, err}
		}()
	}
	var failures error
	timeout := time.After(limit)
	for range members {
		select {
		case got := <-answers:
			if got.err == nil || errors.Is(got.err, mq.ErrInvalid) {
				return got.stats, got.err
			}
			failures = errors.Join(failures, got.err)
		case <-timeout:
			return mq.Stats{}, errors.Join(failures, fmt.Errorf("%w: no answer within %v", mq.ErrUnavailable, limit))
		case <-ctx.Done():
			return mq.Stats{}, ctx.Err()
		}
	}
	return mq.Stats{}, failures
}
