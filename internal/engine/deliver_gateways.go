package engine

import (
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
)

// Behind a load balancer, a RocketMQ client gets a push lease through one gateway and settles it through another, once.
// If the first is in another process it has to hear of that, or it would claim the lease after a reconnect, and keep it.

// noteSettling precedes a foreign consumer's settling of a lease.
func (c *consumer) noteSettling(s *subscription, r backend.Receipt) {
	dl := c.engine.delivering
	switch holder := dl.consumers[backend.ConsumerID(s.HolderOf(r.Ref, r.Token))]; {
	case holder == nil:
		dl.tooEarly.add(r.Token)
	case holder != c && holder.settledByOthers != nil:
		holder.reportSettled(r)
	}
}

// declineSettled reports whether a claim comes after its client has tried to settle the lease.
func (c *consumer) declineSettled(claim backend.Claim) bool {
	if !c.Foreign || !c.engine.delivering.tooEarly.has(claim.Token) {
		return false
	}
	c.reportSettled(claim.Receipt)
	return true
}

func (c *consumer) reportSettled(r backend.Receipt) {
	c.settledByOthers[r.Token] = backend.Claim{Receipt: r}
	c.cancellations.raise()
}

// forgetSettled drops what the consumer has heard of, and returns the rest of its leases that others have settled.
func (c *consumer) forgetSettled(known []backend.Claim) []backend.Claim {
	if c.settledByOthers == nil {
		c.settledByOthers = map[uint64]backend.Claim{}
	}
	for _, claim := range known {
		delete(c.settledByOthers, claim.Token)
	}
	claims := slices.Collect(maps.Values(c.settledByOthers))
	return claims[:min(len(claims), backend.MaxBatchLength)]
}
