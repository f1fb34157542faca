package client

import (
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
)

// running is the leases that a push consumer's workers have. A lease ends with its session, and its message may
// come again in the next while its handler still runs. That handler then takes over the new lease, so that the
// consumer does not run two for one message.
type running map[backend.Receipt]lease // by receipt without its token

type lease struct {
	id             record.ID
	session        string
	given, current uint64 // the token that the worker has, and the one that is in force
}

// begin notes a lease, and reports whether it needs a worker.
func (r *running) begin(l *backend.Lease, session string) bool {
	if *r == nil {
		*r = running{}
	}
	key, token := l.Receipt, l.Receipt.Token
	key.Token = 0
	if old, ok := (*r)[key]; ok && old.session != session && old.id == l.ID {
		(*r)[key] = lease{l.ID, session, old.given, token}
		return false
	}
	(*r)[key] = lease{l.ID, session, token, token}
	return true
}

// end forgets a worker's lease, and returns the receipt for its outcome.
func (r *running) end(receipt backend.Receipt) backend.Receipt {
	key := receipt
	key.Token = 0
	if l, ok := (*r)[key]; ok && l.given == receipt.Token {
		delete(*r, key)
		receipt.Token = l.current
	}
	return receipt
}
