package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/topiclog"
)

// A push lease is not stored, but a consumer in another process may outlive the engine that gave it. That consumer
// says what it holds when it comes back, and gets it again if nobody else has.

func (dl *delivering) Reclaim(ctx context.Context, id backend.ConsumerID, claims []backend.Claim) error {
	claims = slices.SortedFunc(slices.Values(claims), func(a, b backend.Claim) int { return cmp.Compare(a.Ref, b.Ref) })
	return dl.read(ctx, func() error {
		c, err := dl.findConsumer(id)
		if err != nil {
			return err
		}
		c.reconnected = true
		if c.Foreign {
			c.watchLeases()
			c.forgetSettled(nil)
		}
		for len(claims) > 0 && !c.closed {
			if c.declineSettled(claims[0]) || c.reclaim(claims[0]) {
				claims = claims[1:]
			} else if err := dl.awaitConfirmed(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// reclaim reports false if it has to be called again, since data was missing or unconfirmed.
func (c *consumer) reclaim(claim backend.Claim) bool {
	s := c.engine.catalog.subscriptions[claim.Subscription]
	if s == nil || c.Kind != backend.Push || claim.Token == 0 || !slices.ContainsFunc(s.members, func(m *member) bool { return m.consumer == c }) {
		return true
	}
	log := s.topic.log
	var m topiclog.Message
	var there, arriving bool
	var copies []topiclog.Message
	find := func() {
		m, there = log.Get(claim.Ref.Seq())
		there = there && log.ID(m) == claim.ID
		if !there {
			copies, arriving = log.FindID(claim.ID), log.Arriving(claim.ID)
		}
	}
	if !c.engine.journal.InMemory(find) || !there && arriving {
		return false
	}
	if !there {
		if len(copies) > 0 && isTombstone(copies[0]) && c.keepsLanes() {
			s.ReclaimCancelled(copies[0], uint64(c.id), delivery.CancelledLease{Ref: claim.Ref, Token: claim.Token, ID: claim.ID})
			c.cancellations.raise()
		}
		return true
	}
	done := s.Reclaim(m, delivery.Request{Holder: uint64(c.id), HolderName: c.Name, KeepsLane: c.keepsLanes()}, claim.Token)
	s.changed()
	return done
}

// countPushConsumers counts the subscription's push consumers, and those of them that have been open before.
func (s *subscription) countPushConsumers() (all, reconnected int) {
	for _, m := range s.members {
		if m.consumer.Kind == backend.Push {
			all++
			if m.consumer.reconnected {
				reconnected++
			}
		}
	}
	return all, reconnected
}

// savePushConsumers stores how many push consumers the subscription has, for the next run.
func (s *subscription) savePushConsumers() {
	if s.engine.cfg.ReclaimTime <= 0 || s.deleted || s.reserved {
		return
	}
	if n, _ := s.countPushConsumers(); n != s.def.Pushers {
		s.def.Pushers = n
		s.saveDef()
		s.changed()
	}
}

// reserveForReclaims keeps the subscriptions that had push consumers from delivering for a while.
func (dl *delivering) reserveForReclaims() {
	if dl.cfg.ReclaimTime <= 0 {
		return
	}
	for _, s := range dl.catalog.subscriptions {
		s.reserved = s.def.Pushers > 0
		s.clearSuspectsIfAllReconnected()
	}
	dl.reclaiming = time.AfterFunc(dl.cfg.ReclaimTime, func() {
		dl.lock()
		defer dl.unlock()
		for _, s := range dl.catalog.subscriptions {
			if s.reserved && dl.closedOrErr() == nil {
				s.reserved = false
				s.clearSuspectsIfAllReconnected()
				s.savePushConsumers()
				s.changed()
			}
		}
	})
}

// clearSuspectsIfAllReconnected spares the backlog its suspicion: no handler has killed the last leader if each has outlived it.
func (s *subscription) clearSuspectsIfAllReconnected() {
	if _, reconnected := s.countPushConsumers(); reconnected >= s.def.Pushers {
		s.ClearSuspects()
	}
}
