package backend

import (
	"time"

	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// TxFailed is TxUnknown for a check that got no answer, and so does not count. It is never stored.
const TxFailed mqtype.TxState = 3

// IsVerdict reports whether a state does more than end a hold.
func IsVerdict(s mqtype.TxState) bool { return s != mqtype.TxUnknown && s != TxFailed }

// TxSpec says how a transaction is checked, with the defaults filled in.
type TxSpec struct {
	Group                     string
	FirstCheck, CheckInterval time.Duration
	MaxChecks                 int
	// Hold makes the caller hold the transaction.
	Hold bool
	// Span is set if other shards have prepared their messages. It does not cross a network.
	Span *Span
}

// PendingTx is a transaction without a verdict, with its messages as they are stored.
type PendingTx struct {
	ID         record.ID
	Serial     uint64
	Group      string
	Messages   []Record
	PreparedAt int64 // Unix nanoseconds
	Checks     int
	Parked     bool
	// Spread is as in Span, if other shards have some of its messages. It does not cross a network.
	Spread []int
}
