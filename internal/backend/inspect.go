package backend

import (
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/format/record"
)

// Backlog mirrors mq.Backlog.
type Backlog struct {
	Ready, InFlight, Retrying int64
	OldestAge                 time.Duration
}

// Alert mirrors mq.BacklogAlert.
type Alert struct {
	ConsumerGroup, Topic string
	QueueID              int
	Messages             int64
}

// Stats mirrors mq.Stats.
type Stats struct {
	Topics                []TopicStats
	Subscriptions         []SubscriptionStats
	Traffic               []TrafficStats
	Verdicts              []VerdictStats
	ConsumerGroups        int
	PendingTxs, ParkedTxs int
	FreeDiskBytes         int64
	Cluster               ClusterStats
	Stale                 bool
}

// ClusterStats mirrors mq.ClusterStats.
type ClusterStats struct {
	Node, Leader      string
	Members           []MemberStats
	LogTerm, LogIndex uint64
}

// MemberStats mirrors mq.MemberStats.
type MemberStats struct {
	ID, Addr         string
	Voter, Reachable bool
	Lag              int64
	Problem          string
}

// TopicStats mirrors mq.TopicStats.
type TopicStats struct {
	Name                         string
	Messages, Delayed, Half      int64
	Bytes                        int64
	Stored, StoredBytes, Dropped int64
}

// SubscriptionStats mirrors mq.SubscriptionStats.
type SubscriptionStats struct {
	ConsumerGroup, Topic                                  string
	Backlog                                               Backlog
	QueueingAge                                           time.Duration
	Held                                                  int64
	Consumers                                             []string
	Pull, Broadcast, Paused, Failing                      bool
	Delivered, Acked, Retried, DeadLettered, Deduplicated int64
}

// TrafficStats mirrors mq.TrafficStats.
type TrafficStats struct {
	ConsumerGroup, Topic                             string
	Delivered, DeliveredBytes, Retried, DeadLettered int64
}

// VerdictStats mirrors mq.VerdictStats.
type VerdictStats struct {
	Topic                 string
	Committed, RolledBack int64
}

// Query mirrors mq.BrowseOptions. With a Key, the other fields are not used.
type Query struct {
	From, Before    Position
	Queues          []int
	Filter          Filter
	Newest, Delayed bool
	Retrying, Key   string
}

// Bookmark is how far a browse has come. The zero value is its start.
type Bookmark struct {
	Done bool
	// Topic tells the topic from a later one of the same name.
	Topic uint32
	// Low and High bound the sequence numbers that are left. For delayed messages they are the due
	// time and serial number of the next.
	Low, High uint64
}

// MessageState mirrors mq.MessageState.
type MessageState int

// The states of a message.
const (
	StateDelayed MessageState = iota + 1
	StateReady
	StateBlocked
	StateInFlight
	StateRetrying
	StateCommitted
	StateDeadLettered
	StateFiltered
	StateSkipped
	StateDiscarded
	StateCancelled
)

// MessageStatus mirrors mq.MessageStatus.
type MessageStatus struct {
	Group, Consumer, Reason string
	State                   MessageState
	Attempts                int
	Until                   int64 // Unix nanoseconds, or zero
}

// Selection picks the messages that match its filter and message group and, if ByID is set, have one of its IDs.
type Selection struct {
	// All has to be set if nothing else narrows the selection.
	All    bool
	ByID   bool
	IDs    []record.ID
	Group  string
	Filter Filter
}

// Unsaid reports whether the selection says nothing at all, not even All.
func (s *Selection) Unsaid() bool {
	return !s.All && !s.ByID && s.Group == "" && strings.TrimSpace(s.Filter.Expr) == ""
}

// BlockedGroup mirrors mq.BlockedGroup.
type BlockedGroup struct {
	Group    string
	Messages int64
	Head     string // as record.Payload.Name gives it
	Status   MessageStatus
	// Next is where the next page begins.
	Next uint64
}
