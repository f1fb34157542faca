package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/filter"
	"github.com/pocketmq/mq/internal/journal"
	"github.com/pocketmq/mq/internal/record"
	"github.com/pocketmq/mq/internal/topiclog"
)

// removal takes selected messages out of a topic, a bounded step at a time.
type removal struct {
	engine *Engine
	ids    map[record.ID]bool // nil selects any
	filter filter.Filter
	group  string
	count  int
}

// removing runs op, and confirms what it has removed even if it then fails.
func (e *Engine) removing(ctx context.Context, sel backend.Selection, op func(*removal) error) (int, error) {
	if sel.Unsaid() {
		return 0, errs.Invalid(`the selection is empty; give IDs, a message group or a filter, or say "all"`)
	}
	f, err := compile(sel.Filter)
	if err = cmp.Or(err, backend.CheckBatchLength(len(sel.IDs))); err != nil {
		return 0, err
	}
	r := &removal{engine: e, filter: f, group: sel.Group}
	if sel.ByID {
		r.ids = map[record.ID]bool{}
		for _, id := range sel.IDs {
			r.ids[id] = true
		}
	}
	err = e.call(ctx, func() (*journal.Commit, error) {
		err := op(r)
		if r.count == 0 || e.stopped != nil {
			return nil, err
		}
		return e.journal.Confirm(), err
	})
	if r.count > 0 && (errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrClosed) || ctx.Err() != nil && errors.Is(err, ctx.Err())) {
		err = fmt.Errorf("%w: it stopped after about %d messages: %w", errs.ErrOutcomeUnknown, r.count, err)
	}
	return r.count, err
}

func (r *removal) selects(t *topic, m topiclog.Message) bool {
	return (r.ids == nil || r.ids[t.log.ID(m)]) && (r.group == "" || r.group == string(m.Payload.Field(record.Group))) && r.filter.Match(m.Payload)
}

// from removes the selected messages that take accepts, among those that the topic has now.
func (r *removal) from(ctx context.Context, t *topic, take func(topiclog.Message) bool) error {
	end, next := t.log.End().Seq, t.log.Next
	if r.ids != nil {
		seqs, err := r.locate(ctx, t)
		if err != nil {
			return err
		}
		next = func(from uint64) (m topiclog.Message, ok bool) {
			for i, _ := slices.BinarySearch(seqs, from); i < len(seqs) && !ok; i++ {
				m, ok = t.log.Get(seqs[i])
			}
			return m, ok
		}
	}
	for from := uint64(0); from < end && !t.deleted; {
		var taken []topiclog.Message
		for step := (budget{}); from < end; {
			m, ok := next(from)
			if !ok || m.Seq >= end {
				from = end
				break
			}
			if from = m.Seq + 1; r.selects(t, m) && take(m) {
				taken = append(taken, m)
			}
			if step.spend(m) {
				break
			}
		}
		t.remove(taken)
		if r.count += len(taken); from < end {
			if err := r.engine.await(ctx, r.engine.backpressure()); err != nil {
				return err
			}
		}
	}
	return nil
}

// locate returns, sorted, where the messages with the selected IDs lie.
func (r *removal) locate(ctx context.Context, t *topic) (seqs []uint64, err error) {
	for id := range r.ids {
		if t.deleted || err != nil {
			break
		}
		for _, m := range t.log.FindID(id) {
			seqs = append(seqs, m.Seq)
		}
		err = r.engine.await(ctx, nil)
	}
	slices.Sort(seqs)
	return seqs, err
}

// orphans frees the selected messages that a group holds although their dead letters are gone.
func (r *removal) orphans(ctx context.Context, g *group, free func(*subscription, topiclog.Message)) error {
	e := r.engine
	for _, s := range slices.Clone(g.subscriptions) {
		for held := s.Held(0, pageLength); len(held) > 0; held = s.Held(held[len(held)-1].Seq+1, pageLength) {
			letters := e.topics[g.deadLetterTopic()]
			for _, m := range held {
				if r.selects(s.topic, m) && (letters == nil || !letters.log.HasMoved(s.topic.log.ID(m))) {
					free(s, m)
					r.count++
				}
			}
			if err := e.await(ctx, e.backpressure()); err != nil {
				return err
			}
		}
	}
	return nil
}
