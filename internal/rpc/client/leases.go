package client

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// running is the leases that a push consumer's workers have. A lease ends with its session, and is claimed in the
// next. If that fails, its message may come again while its handler still runs. That handler then takes over the new
// lease, so that the consumer does not run two for one message.
type running map[leaseKey]lease

// leaseKey is a receipt without its token. It has no padding, which would make it slow to hash.
type leaseKey struct {
	subscription uint64
	ref          delivery.Ref
}

type lease struct {
	id             record.ID
	session        string
	given, current uint64 // the token that the worker has, and the one that is in force
}

// takeOver gives a lease to the handler that still runs on its message, and reports false if there is none.
func (r running) takeOver(l *backend.Lease, session string) bool {
	key := keyOf(l.Receipt)
	old, ok := r[key]
	if !ok || old.session == session || old.id != l.ID {
		return false
	}
	r[key] = lease{l.ID, session, old.given, l.Receipt.Token}
	return true
}

// begin notes a lease that goes to a worker.
func (r running) begin(l *backend.Lease, session string) {
	r[keyOf(l.Receipt)] = lease{l.ID, session, l.Receipt.Token, l.Receipt.Token}
}

// current returns the receipt that is in force for a worker's.
func (r running) current(receipt backend.Receipt) backend.Receipt {
	if l, ok := r[keyOf(receipt)]; ok && l.given == receipt.Token {
		receipt.Token = l.current
	}
	return receipt
}

func keyOf(r backend.Receipt) leaseKey { return leaseKey{uint64(r.Subscription), r.Ref} }

// end forgets a worker's lease. The claim has the receipt for its outcome.
func (r running) end(receipt backend.Receipt) backend.Claim {
	key := keyOf(receipt)
	l, ok := r[key]
	if !ok || l.given != receipt.Token {
		return backend.Claim{Receipt: receipt}
	}
	delete(r, key)
	receipt.Token = l.current
	return backend.Claim{Receipt: receipt, ID: l.id}
}

func (f *feed) forget(receipt backend.Receipt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running.end(receipt)
}

// forgetSettled forgets the leases of a RocketMQ client that it settles through other gateways, until the consumer ends.
// A server that does not report those may yet be upgraded.
func (con *consumer) forgetSettled() {
	var settled []backend.Claim
	for con.life.Err() == nil {
		next, err := con.client.Cancellations(con.life, backend.ConsumerID(con.id), settled)
		if err != nil {
			sleep(con.life, con.life, wire.Pulse)
			continue
		}
		settled = next
		for _, claim := range settled {
			con.forget(claim.Receipt)
		}
	}
}

// claims returns the leases that the consumer has, or has yet to settle.
func (f *feed) claims() (claims []*wire.Claim) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, l := range f.running {
		receipt := backend.Receipt{Subscription: keys.ID(key.subscription), Ref: key.ref, Token: l.current}
		claims = append(claims, wire.ClaimOf(backend.Claim{Receipt: receipt, ID: l.id}))
	}
	for _, o := range slices.Concat(f.fetched, f.reported, f.outcomes) {
		if o.claim.ID != (record.ID{}) {
			claims = append(claims, wire.ClaimOf(o.claim))
		}
	}
	return claims[:min(len(claims), backend.MaxBatchLength)]
}

// Reclaim does nothing, since the client itself reclaims what its consumers hold.
func (c *Client) Reclaim(context.Context, backend.ConsumerID, []backend.Claim) error { return nil }
