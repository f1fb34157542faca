package cli

import (
	"fmt"
	"strconv"
	"strings"

	"slices"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/show"
)

type shardView struct {
	ID      int      `json:"id"`
	Leader  string   `json:"leader"`
	Members []string `json:"members"`
	Joining string   `json:"joining,omitempty"`
	Leaving string   `json:"leaving,omitempty"`
	// Topics and Bytes are nil if the shard has not answered.
	Topics *int   `json:"topics"`
	Bytes  *int64 `json:"bytes"`
	// LogTerm and LogIndex are set for a node's own view of a shard that it holds.
	LogTerm  *uint64 `json:"log_term,omitempty"`
	LogIndex *uint64 `json:"log_index,omitempty"`
	move     string
}

// shardsOf returns nil for a cluster with one shard.
func shardsOf(stats mq.Stats) []shardView {
	if !operator.Sharded(stats) {
		return nil
	}
	c, missing := stats.Cluster, operator.MissingShards(stats)
	return operator.Map(c.Shards, func(s mq.ShardStats) shardView {
		v := shardView{ID: s.ID, Leader: s.Leader, Members: s.Members, Joining: s.Joining, Leaving: s.Leaving, move: operator.Move(s)}
		if slices.Contains(missing, s.ID) {
			return v
		}
		v.Topics, v.Bytes = &s.Topics, &s.Bytes
		if stats.Stale && operator.Holds(c, s, c.Node) {
			v.LogTerm, v.LogIndex = &s.LogTerm, &s.LogIndex
		}
		return v
	})
}

// leaderless returns the shards without a leader.
func (c clusterView) leaderless() (ids []int) {
	for _, s := range c.Shards {
		if s.Leader == "" {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

func (c clusterView) shardSummary() string {
	text := show.Count(len(c.Shards), "shard")
	if ids := c.leaderless(); len(ids) > 0 {
		text += "; no leader for " + operator.NameShards(ids)
	}
	for _, s := range c.Shards {
		if s.move != "" {
			text += fmt.Sprintf("; shard %d moves %s", s.ID, s.move)
		}
	}
	return text
}

func (c clusterView) shardRows() [][]string {
	header := []string{"SHARD", "LEADER", "MEMBERS", "MOVING", "TOPICS", "SIZE"}
	if slices.ContainsFunc(c.Shards, func(s shardView) bool { return s.LogIndex != nil }) {
		header = append(header, "LOG END ON "+c.Node)
	}
	return show.Rows(c.Shards, func(s shardView) []string {
		topics, size, logEnd := "unknown", "unknown", ""
		if s.Topics != nil {
			topics, size = show.Number(*s.Topics), show.Bytes(*s.Bytes)
		}
		if s.LogIndex != nil {
			logEnd = fmt.Sprintf("term %d, index %d", *s.LogTerm, *s.LogIndex)
		}
		return []string{strconv.Itoa(s.ID), s.Leader, strings.Join(s.Members, ","), s.move, topics, size, logEnd}[:len(header)]
	}, header...)
}
