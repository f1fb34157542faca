package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// awaiting is a call of Await.
type awaiting struct {
	*operating
	group, topic string
	id           record.ID
	groupSeen    bool
	unknown      <-chan time.Time // fires when backend.UnknownGroupTime has passed
	overdue      bool             // It has.
}

func (op *operating) Await(ctx context.Context, group, topic string, id record.ID) (result mqtype.Result, err error) {
	a := &awaiting{operating: op, group: group, topic: topic, id: id}
	err = op.read(ctx, func() error {
		err := rules.CheckGroupName(group)
		for err == nil && result.State == 0 {
			result, err = a.awaitStep(ctx)
		}
		s := op.catalog.topics[topic].subscriptionOf(op.catalog.groups[group])
		switch {
		case err == nil && s != nil:
			s.saved()
		case err != nil && s == nil && op.closedOrErr() == nil && ctx.Err() != nil:
			return fmt.Errorf("%w: a subscription of group %q to topic %q was %w", ctx.Err(), group, topic, errs.ErrNotFound)
		}
		return cmp.Or(op.awaitConfirmed(ctx), err)
	})
	if err != nil {
		return mqtype.Result{}, err
	}
	result.Body = bytes.Clone(result.Body)
	return result, nil
}

// awaitStep looks at the message, and waits for one change if it is unfinished. The result is zero if it has to look again.
func (a *awaiting) awaitStep(ctx context.Context) (none mqtype.Result, _ error) {
	t, err := a.catalog.findTopic(a.topic)
	if err != nil {
		return none, err
	}
	g := a.catalog.groups[a.group]
	if g == nil && a.groupSeen {
		return none, fmt.Errorf("consumer group %q %w: it has been deleted", a.group, errs.ErrNotFound)
	}
	a.groupSeen = g != nil
	elsewhere := g != nil && len(g.subscriptions) > 0 && t.subscriptionOf(g) == nil
	var p progress
	var arriving bool
	switch {
	case !a.journal.InMemory(func() { p, arriving = t.progressOf(g, a.id), t.arriving(a.id) }):
		return none, a.await(ctx, nil)
	case arriving:
		return none, a.await(ctx, a.journal.Confirm())
	case p.result.State != 0:
		return p.result, nil
	case p.topic == nil:
		return none, t.errNoMessage(a.id)
	case a.view:
		return none, fmt.Errorf("%w: message %s is not finished in this copy of the store, which does not change; wait at a running broker", errs.ErrUnavailable, a.id)
	case g == nil && a.overdue:
		return none, fmt.Errorf("consumer group %q %w; to wait for its first consumer, declare it first", a.group, errs.ErrNotFound)
	case elsewhere && a.overdue:
		return none, fmt.Errorf("subscription of group %q to topic %q %w: the group reads only other topics", a.group, a.topic, errs.ErrNotFound)
	case (g == nil || elsewhere) && a.unknown == nil && t.subscribed():
		a.unknown = time.After(backend.UnknownGroupTime)
	}
	w := p.topic.joinWait(a.group, a.id, p.message)
	defer w.leave()
	timedOut, err := a.awaitSignalUntil(ctx, &w.over, a.unknown)
	a.overdue = a.overdue || timedOut
	return w.result, cmp.Or(err, w.err)
}

// progress is how far a group has come with a message. It is zero if the message is gone.
type progress struct {
	result mqtype.Result // zero while it is unfinished
	// An unfinished message waits in this topic, which may be the group's retry topic. Unless it is delayed or half, it has
	// a place there.
	topic   *topic
	message *messagePlace
}

// progressOf changes nothing. The group may be nil.
func (t *topic) progressOf(g *group, id record.ID) progress {
	f, s := t.find(id), t.subscriptionOf(g)
	switch {
	case !f.exists() && t.hasHalf(id):
		return progress{topic: t}
	case !f.exists() && t.engine.verdict(t.recallKey(id)) == replacedVerdict:
		return progress{result: mqtype.Result{State: mqtype.StateCancelled, Reason: "a later message with its DedupKey has replaced it"}}
	case !f.exists() && t.engine.verdict(t.recallKey(id)) != mqtype.TxUnknown:
		return progress{result: mqtype.Result{State: mqtype.StateCancelled}}
	case !f.exists() || s != nil && !f.concerns(s):
		if dead, ok := t.deadLetterOf(g, id); ok {
			return progress{result: mqtype.Result{State: mqtype.StateDeadLettered, Reason: dead.Reason}}
		}
		return progress{}
	case s == nil && f.timer == nil && isTombstone(f.copies[0]):
		return progress{result: mqtype.Result{State: mqtype.StateCancelled}}
	case s == nil:
		return progress{topic: t}
	}
	status, at := s.statusAt(f, id)
	if _, finished := finalStages[status.State]; finished {
		result := mqtype.Result{State: status.State, Reason: status.Reason}
		if status.State == mqtype.StateCommitted {
			result.Body = s.resultAt(at)
		}
		return progress{result: result}
	}
	if f.timer != nil {
		return progress{topic: t}
	}
	if at.Stage.UnderWay() {
		return progress{topic: t, message: placeOf(at.message)}
	}
	retries := s.retryTopic().find(id)
	if retries.timer != nil || len(retries.copies) == 0 {
		return progress{topic: retries.topic}
	}
	return progress{topic: retries.topic, message: placeOf(retries.copies[len(retries.copies)-1])}
}

// resultOf converts an ending that is final.
func resultOf(e delivery.Ending) mqtype.Result {
	result := mqtype.Result{State: statesByStanding[e.Stage], Reason: e.Reason}
	if e.Stage == delivery.GivenUp {
		result.State = mqtype.StateDeadLettered
	}
	if e.Result != "" {
		result.Body = []byte(e.Result)
	}
	return result
}
