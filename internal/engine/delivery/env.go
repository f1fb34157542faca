package delivery

import (
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// Env is the surroundings of a State.
type Env struct {
	Shared  *Shared
	Log     *topiclog.Log
	Index   *postings.Index
	Limits  *Limits
	Host    Host
	Traffic *Traffic
	// Resets is the owner's count of the times that the subscription was moved. If it is nil, no disposition is stored.
	Resets *uint64
}

// Shared is what all subscriptions of a broker have in common.
type Shared struct {
	Journal *journal.Journal
	Marks   *marks.Index
	Clock   *clock.History
	// Token is that of the last lease. Start it at random, so that no earlier run has used the tokens that follow.
	Token uint64
	// Serial is the last number that has ordered a trace event. The owner draws from it too.
	Serial *uint64

	dirty    []*State
	spare    []*entry // up to maxSpare, for reuse
	suspects suspects
}

const maxSpare = 2048

// Host is what a State has to ask of its owner in the middle of a step. All that can wait is in its Report.
type Host interface {
	// Now returns the time, which stands still during a call. It is no argument because most calls never need it, and
	// reading the clock costs about as much as an ack.
	Now() clock.Instant
	// HasRoom reports whether the disk has room for so many bytes that no send has asked for. The answer changes with
	// each dead letter.
	HasRoom(bytes int) bool
	// HasReceiver reports whether a consumer is waiting for a message, and would take one now.
	HasReceiver() bool
	// DeadLetter appends a message to the group's dead-letter topic. The copy has to be in the batch that finishes
	// the message, and to count in the next HasRoom.
	DeadLetter(m topiclog.Message, attempts int, reason string)
	// Replays reports whether a reset has brought back the message of which a redrive has made this copy. Only the
	// owner knows the earlier resets, and only the State which copies it will come upon.
	Replays(redriven topiclog.Message) bool
	// WantedOnRecord reports whether the filters want a message which the owner has on record for its place. After a change,
	// those are the old ones for all below the Frontier, although some of that had yet to be taken up.
	WantedOnRecord(m topiclog.Message) bool
}

func (s *State) now() int64 { return s.host.Now().Steady }

// Report is what has happened that the owner has to act on.
type Report struct {
	Failures []Failure
	Endings  []Ending
	// Marked is set if a deduplication mark has been put, which may have brought the index's maintenance forward.
	Marked bool
	// Revoked is set if a message has been removed while it was leased.
	Revoked bool
}

// Failure is a failed attempt that deserves a warning: its lease has Expired, or the subscription KeepsFailing, or both.
type Failure struct {
	Seq                   uint64
	Attempt               int
	Expired, KeepsFailing bool
}

// TakeReport returns what has gathered since the last call.
func (s *State) TakeReport() Report {
	report := s.report
	s.report = Report{}
	return report
}
