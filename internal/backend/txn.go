package backend

import (
	"time"

	"github.com/pocketmq/mq/internal/format/record"
)

// TxState mirrors mq.TxState.
type TxState int

// The verdicts, as they are stored.
const (
	TxUnknown  TxState = 0
	TxCommit   TxState = 1
	TxRollback TxState = 2
)

// TxFailed is TxUnknown for a check that got no answer, and so does not count. It is never stored.
const TxFailed TxState = 3

// IsVerdict reports whether the state does more than end a hold.
func (s TxState) IsVerdict() bool { return s != TxUnknown && s != TxFailed }

// TxSpec says how a transaction is checked, with the defaults filled in.
type TxSpec struct {
	Group                     string
	FirstCheck, CheckInterval time.Duration
	MaxChecks                 int
	// Hold makes the caller hold the transaction.
	Hold bool
}

// PendingTx mirrors mq.PendingTx.
type PendingTx struct {
	ID         record.ID
	Serial     uint64
	Group      string
	Messages   []Record
	PreparedAt int64 // Unix nanoseconds
	Checks     int
	Parked     bool
}
