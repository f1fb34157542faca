package mqtype

// TxState is a verdict on a transaction. The first wins for good: for 24 hours, repeating it succeeds and
// contradicting it is an mq.ErrConflict. After that the transaction is an mq.ErrNotFound.
type TxState int

const (
	// TxUnknown leaves the transaction pending, to be checked again.
	TxUnknown TxState = iota
	// TxCommit releases its messages, together.
	TxCommit
	// TxRollback discards them.
	TxRollback
)

var txStates = names{"unknown", "commit", "rollback"}

// String returns "unknown", "commit" or "rollback".
func (s TxState) String() string { return txStates.of(int(s)) }

// MarshalText returns the name that String does.
func (s TxState) MarshalText() ([]byte, error) { return txStates.marshal(int(s)), nil }

// UnmarshalText reads that name in any letter case.
func (s *TxState) UnmarshalText(text []byte) error { return txStates.unmarshal((*int)(s), text) }
