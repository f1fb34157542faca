package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// When a topic grows, some message groups go on in a new part while their older messages drain where they are. An ordered
// subscription to the new part stands behind a gate. That holds back all of it until the earlier parts have taken up what they
// had at their cuts, and then only the groups that are still unfinished there. A reset closes it again.

// maxBlockers is the most message groups that a gate holds back one by one.
const maxBlockers = 4096

// gate is the state of a subscription whose definition is Gated. After an opening it is closed.
type gate struct {
	closed bool
	groups []string // whose lanes it has paused
	serial uint64
}

// cut notes how far the messages go that may now belong to a later shard.
func (t *topic) cut() {
	e := t.engine
	if t.log.Appended().Seq > 0 || t.timers.Count() > 0 || e.txs.Totals(t.ID).Count > 0 {
		until := max(e.now().Steady, t.timers.Last()) + span(t.Config.DedupWindow)
		t.Part.Cut = stored.Cut{Seq: t.log.Appended().Seq, Serial: e.nextSerial(), Until: max(until, t.Part.Cut.Until)}
	}
}

// noteStraggler moves the cut behind a delayed or half message that belongs to a later shard by now, and enters the log at a time.
func (t *topic) noteStraggler(w *record.Waiting, at int64) {
	if t.Part == nil || t.Part.Cut.Serial == 0 || t.owns(w.Payload, backend.AnyQueue) {
		return
	}
	cut := &t.Part.Cut
	cut.Seq, cut.Until = t.log.Appended().Seq, max(cut.Until, at+span(t.Config.DedupWindow))
	t.save()
}

// oldTxs returns the transactions that have had a message for the topic since before its cut.
func (t *topic) oldTxs() (old []*txn.Tx) {
	txs := t.engine.txs
	for tx := txs.After(0); tx != nil && tx.Serial < t.Part.Cut.Serial && txs.Totals(t.ID).Count > 0; tx = txs.After(tx.Serial) {
		if tx.Concerns(t.ID) {
			old = append(old, tx)
		}
	}
	return old
}

// outlivedCut reports whether nothing is left here that belongs to a later shard.
func (t *topic) outlivedCut() bool {
	if t.Part == nil {
		return true
	}
	cut := t.Part.Cut
	return t.engine.now().Steady >= cut.Until && t.log.Oldest() >= cut.Seq && len(t.oldTxs()) == 0
}

// forgetEarlier follows the news that a shard has outlived its cut.
func (t *topic) forgetEarlier(shard int) {
	if t.Part != nil && slices.Contains(t.Part.Earlier, shard) {
		t.Part.Earlier = slices.DeleteFunc(slices.Clone(t.Part.Earlier), func(other int) bool { return other == shard })
		t.save()
	}
}

func (s *subscription) ordered() bool { return s.group.Config.Order != mqtype.OrderNone }

// closeGate follows the making or moving of a subscription. One that other shards cannot name has no gate.
func (s *subscription) closeGate() {
	if p := s.topic.Part; p != nil && len(p.Earlier) > 0 && (!s.def.Broadcast || s.def.ResumeKey != "") {
		s.def.Gated = true
		s.holdBack(nil)
		s.gate.closed = true
		s.gate.serial++
		s.engine.noteChore()
	}
}

// holdBack replaces the message groups that wait at the gate.
func (s *subscription) holdBack(groups []string) {
	for _, group := range groups {
		s.PauseLane(topiclog.MaxQueues, group) // No queue has this ID.
	}
	for _, group := range s.gate.groups {
		s.ResumeLane(topiclog.MaxQueues, group)
	}
	s.gate.groups = groups
}

func (s *subscription) waitsAtGate() bool {
	return s.def.Gated && len(s.members) > 0 && (s.ordered() || len(s.gate.groups) > 0)
}

func (s *subscription) describeGate() backend.Gate {
	return backend.Gate{
		Group: s.group.Name, Topic: s.topic.Name, ResumeKey: s.def.ResumeKey,
		Subscription: s.def.ID, Serial: s.gate.serial, Earlier: s.topic.Part.Earlier,
	}
}

func (sh *sharding) NarrowGate(ctx context.Context, g backend.Gate, blockers []backend.Blockers) (done bool, err error) {
	err = sh.read(ctx, func() error {
		if err := sh.awaitThaw(ctx); err != nil {
			return err
		}
		s := sh.catalog.subscriptions[g.Subscription]
		done = s == nil || s.gate.serial != g.Serial || !s.waitsAtGate()
		if done {
			return nil
		}
		var groups []string
		for i, b := range blockers {
			if b.Final {
				s.topic.forgetEarlier(g.Earlier[i])
			}
			groups = append(groups, b.Groups...)
		}
		if !slices.ContainsFunc(blockers, func(b backend.Blockers) bool { return b.All }) { // or else what it holds back stays
			s.holdBack(groups)
			s.gate.closed, done = false, len(groups) == 0
		}
		if done {
			s.def.Gated = false
			s.saveDef()
		}
		s.changed()
		return nil
	})
	return done, err
}

func (sh *sharding) Blockers(ctx context.Context, g backend.Gate) (b backend.Blockers, err error) {
	err = sh.inspect(ctx, func() error {
		t, err := sh.catalog.findTopic(g.Topic)
		if err != nil {
			return err
		}
		b.Final = t.outlivedCut()
		c := &consumer{ConsumerSpec: backend.ConsumerSpec{Group: g.Group, Broadcast: g.ResumeKey != "", ResumeKey: g.ResumeKey}, engine: t.engine}
		switch s := c.subscriptionTo(t); {
		case b.Final:
		case s == nil: // It is being made.
			b.All = true
		case s.ordered():
			b, err = s.blockersMayUnlock(ctx)
			if !s.deleted {
				s.saved()
			}
		}
		return err
	})
	return b, err
}

// blockersMayUnlock looks at the half messages first, since they may enter the log meanwhile.
func (s *subscription) blockersMayUnlock(ctx context.Context) (backend.Blockers, error) {
	e, t, all := s.engine, s.topic, backend.Blockers{All: true}
	groups := map[string]bool{}
	add := func(p record.Payload) {
		if p.Has(record.Group) && (p.Has(record.FromRocketMQ) || !t.owns(p, backend.AnyQueue)) {
			groups[string(p.Field(record.Group))] = true
		}
	}
	for _, tx := range t.oldTxs() {
		visit := func() {
			if e.txs.Find(tx.ID) != tx {
				return
			}
			for _, h := range e.txs.Halves(tx) {
				if h.Topic == t.ID {
					add(h.Payload)
				}
			}
		}
		if err := e.loadMayUnlock(ctx, visit); err != nil || s.deleted {
			return all, err
		}
		visit()
	}
	if t.Ungrouped && len(groups) == 0 && s.group.Config.Order == mqtype.OrderByGroup {
		return backend.Blockers{}, nil
	}
	s.skipUnwanted(s.skipLimit(), e.steady.Expired(e.now().Steady, span(t.Config.Retention)))
	if s.Cursor() < t.Part.Cut.Seq {
		return all, e.await(ctx, nil) // That loads what the next look needs.
	}
	err := e.loadMayUnlock(ctx, func() { s.Heads(t.Part.Cut.Seq, maxBlockers) })
	if err != nil || s.deleted || s.Cursor() < t.Part.Cut.Seq {
		return all, err
	}
	heads := s.Heads(t.Part.Cut.Seq, maxBlockers)
	if len(heads) > maxBlockers || len(heads)+len(groups) > 0 && (s.def.Pull || s.group.Config.Order != mqtype.OrderByGroup) {
		return all, nil
	}
	for _, seq := range heads {
		if err := e.loadMayUnlock(ctx, func() { t.log.Get(seq) }); err != nil || s.deleted {
			return all, err
		}
		m, ok := t.log.Get(seq)
		if !ok { // Its group may have others, which were parked.
			return all, nil
		}
		add(m.Payload)
	}
	return backend.Blockers{Groups: slices.Sorted(maps.Keys(groups))}, nil
}
