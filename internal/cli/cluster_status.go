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

const (
	// leaderTimeout is how long status waits for the leader before it takes a node's own view. It is enough for most elections.
	leaderTimeout = 1500 * time.Millisecond
	// shardsTimeout takes its place with several shards, whose statistics wait for 3 s before they do without one.
	shardsTimeout = 8 * time.Second
)

type clusterView struct {
	Node     string       `json:"node"`
	Leader   string       `json:"leader"`
	LogTerm  uint64       `json:"log_term"`
	LogIndex uint64       `json:"log_index"`
	Members  []memberView `json:"members"`
	// Shards is nil unless there are several.
	Shards []shardView `json:"shards,omitempty"`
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
	// Holds and Leads count shards, if there are several.
	Holds *int `json:"holds,omitempty"`
	Leads *int `json:"leads,omitempty"`
}

func clusterOf(stats mq.Stats) clusterView {
	c, known, sharded := stats.Cluster, operator.KnowsMembers(stats), operator.Sharded(stats)
	return clusterView{c.Node, c.Leader, c.LogTerm, c.LogIndex, operator.Map(c.Members, func(m mq.MemberStats) memberView {
		v := memberView{ID: m.ID, Addr: m.Addr, Voter: m.Voter, Leader: m.ID == c.Leader, Problem: m.Problem}
		if known {
			v.Reachable = &m.Reachable
		}
		if m.Lag >= 0 && (known || !sharded) {
			v.Lag = &m.Lag
		}
		if sharded {
			holds, leads := operator.Duties(c, m.ID)
			v.Holds, v.Leads = &holds, &leads
		}
		return v
	}), shardsOf(stats)}
}

func (c clusterView) summary() string {
	text := show.Count(len(c.Members), "member") + ", "
	switch {
	case c.Shards != nil:
		text += c.shardSummary()
	case c.Leader == "":
		text += "no leader"
	default:
		text += "led by " + c.Leader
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
	if c.Shards != nil {
		header[3] = "LEADS"
	}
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
		leads := yesNo[m.Leader]
		if m.Leads != nil {
			leads = fmt.Sprintf("%d of %d", *m.Leads, *m.Holds)
		}
		return []string{m.ID, m.Addr, yesNo[m.Voter], leads, reachable, lag, m.Problem}[:len(header)]
	}, header...)
}

func (a *app) clusterStatusCommand() *cobra.Command {
	cmd := leaf("status", "Show the members, the shards, who leads, and how many commits each member lacks", a.clusterStatus)
	cmd.Long = cmd.Short + ".\n\nIf no leader answers, it shows a node's own view, says so, and exits with 5. So it does if a shard has no leader."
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
	leaderless := false
	if opts.Stale {
		stats, err = firstStats(ctx, addrs, opts, reconnectFor)
	} else {
		stats, leaderless, err = bestStats(ctx, addrs, opts)
	}
	if leaderless && errors.Is(err, mq.ErrUnavailable) {
		return fmt.Errorf("no node tells of a cluster; those that were asked cannot be reached, or are empty; a new cluster needs all of its peers up: %w", err)
	} else if err != nil {
		return err
	} else if stats.Cluster.Node == "" {
		return errSingle
	}
	a.noteStale(stats)
	c := clusterOf(stats)
	err = a.detail(c, c.rows(), c.shardRows())
	switch {
	case err != nil || opts.Stale || !leaderless && len(c.leaderless()) == 0:
		return err
	case len(c.Members) > 0 && !slices.ContainsFunc(c.Members, func(m memberView) bool { return m.ID == c.Node }):
		return fail(exitUnavailable, "node %q is not a member: it has been removed, or has yet to join; ask one that is listed", c.Node)
	case len(c.leaderless()) > 0:
		return fail(exitUnavailable, "there is no leader for %s; a shard needs a majority of its members. With --stale, a node shows where its logs end", operator.NameShards(c.leaderless()))
	case c.Shards != nil:
		return fail(exitUnavailable, "no shard's leader has answered within %v; node %q has shown whom it takes them to be", shardsTimeout, c.Node)
	case c.Leader == "":
		return fail(exitUnavailable, "there is no leader that node %q knows of; one needs a majority of the voters. Its log ends at term %d, index %d", c.Node, c.LogTerm, c.LogIndex)
	}
	return fail(exitUnavailable, "the leader has not answered within %v; node %q takes it to be %q", leaderTimeout, c.Node, c.Leader)
}

// bestStats returns the leaders' statistics or, if those are late, a node's own.
func bestStats(ctx context.Context, addrs string, opts remote.Options) (_ mq.Stats, own bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var led mq.Stats
	var failure error
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		led, failure = firstStats(ctx, addrs, opts, shardsTimeout)
	}()
	select {
	case <-answered:
		if !errors.Is(failure, mq.ErrUnavailable) {
			return led, false, failure
		}
	case <-time.After(leaderTimeout):
	}
	stale := opts
	stale.Stale = true
	stats, err := firstStats(ctx, addrs, stale, reconnectFor)
	if err == nil && operator.Sharded(stats) {
		<-answered
		if !errors.Is(failure, mq.ErrUnavailable) {
			return led, false, failure
		}
	}
	return stats, true, err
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
