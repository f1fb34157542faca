package backend

import (
	"strings"

	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// Query selects the messages of a browse. With a Key, only AlsoDelayed is used beside it.
type Query struct {
	From, Before    Position
	Queues          []int
	Filter          Filter
	Newest, Delayed bool
	Retrying, Key   string
	// AlsoDelayed goes on to the delayed messages with the Key. One that falls due meanwhile may come twice.
	AlsoDelayed bool
	// Copies includes the copies that a redrive has made for one group, as Retrying does. It does not cross a network.
	Copies bool
}

// Bookmark is how far a browse has come. The zero value is its start.
type Bookmark struct {
	Done bool
	// Topic tells the topic from a later one of the same name.
	Topic uint32
	// Low and High bound the sequence numbers that are left. For delayed messages they are the due
	// time and serial number of the next.
	Low, High uint64
	// Stage is the part of a search by key that has been reached. EndSeq and EndSerial are where the log and the
	// timers ended when it began.
	Stage             uint32
	EndSeq, EndSerial uint64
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

// BlockedGroup is an entry in a page of blocked message groups.
type BlockedGroup struct {
	mqtype.BlockedGroup
	// Next is where the next page begins.
	Next uint64
}
