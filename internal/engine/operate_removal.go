package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// removal takes selected messages out of a topic, a bounded step at a time.
type removal struct {
	engine *Engine
	ids    map[record.ID]bool // nil selects any
	filter filter.Filter
	group  string
	count  int

	preview func(topiclog.Message) // of taking a message; may be nil
	moves   bool                   // Taking a message copies it.
}

// removing runs work, and confirms what it has removed even if it then fails.
func (op *operating) removing(ctx context.Context, sel backend.Selection, work func(*removal) error) (int, error) {
	if sel.Unsaid() {
		return 0, errs.Invalid(`the selection is empty; give IDs, a message group or a filter, or say "all"`)
	}
	f, err := rules.Compile(sel.Filter)
	err = cmp.Or(err, backend.CheckBatchLength(len(sel.IDs)))
	if err != nil {
		return 0, err
	}
	r := &removal{engine: op.catalog.engine, filter: f, group: sel.Group}
	if sel.ByID {
		r.ids = map[record.ID]bool{}
		for _, id := range sel.IDs {
			r.ids[id] = true
		}
	}
	err = op.call(ctx, func() (*journal.Commit, error) {
		err := work(r)
		if r.count == 0 || op.stopped != nil {
			return nil, err
		}
		return op.journal.Confirm(), err
	})
	if r.count > 0 && (errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrClosed) || ctx.Err() != nil && errors.Is(err, ctx.Err())) {
		err = fmt.Errorf("%w: it stopped after about %d messages: %w", errs.ErrOutcomeUnknown, r.count, err)
	}
	return r.count, err
}

func (r *removal) selects(t *topic, m topiclog.Message) bool {
	return (r.ids == nil || r.ids[t.log.ID(m)]) && (r.group == "" || r.group == string(m.Payload.Field(record.Group))) && r.filter.Match(m.Payload)
}

// removeFromMayUnlock removes the selected messages that take accepts, among those that the topic has now.
func (r *removal) removeFromMayUnlock(ctx context.Context, t *topic, take func(topiclog.Message) bool) error {
	end, next := t.log.End().Seq, pager(t.log.Page)
	if r.ids != nil {
		seqs, err := r.locateIDsMayUnlock(ctx, t)
		if err != nil {
			return err
		}
		next = t.pageOf(seqs)
	}
	e := r.engine
	for from := uint64(0); from < end && !t.deleted; {
		var selected []topiclog.Message
		var rest uint64
		start := from
		var err error
		switch {
		case !e.journal.InMemory(func() { selected, rest = r.plan(t, start, end, next) }):
			err = e.await(ctx, nil)
		case r.moves && !e.upkeep.mayMove(sizeOf(selected)), !e.upkeep.mayDelete():
			err = e.upkeep.awaitDisk(ctx)
		default:
			taken := slices.DeleteFunc(selected, func(m topiclog.Message) bool { return !take(m) })
			t.remove(taken)
			r.count, from = r.count+len(taken), rest
			if from < end {
				err = e.await(ctx, e.backpressure())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// plan returns the messages of the next step, and where the one after begins. It also previews their removal.
func (r *removal) plan(t *topic, from, end uint64, next pager) (selected []topiclog.Message, rest uint64) {
	page, rest := next(from, end)
	selected = slices.DeleteFunc(page, func(m topiclog.Message) bool { return !r.selects(t, m) })
	if r.preview != nil {
		var step budget
		for i, m := range selected {
			if step.spendBytes(max(len(m.Payload), stepBytes/64)) && i+1 < len(selected) { // Each may take a read of its own.
				selected, rest = selected[:i+1], selected[i+1].Seq
				break
			}
		}
		for _, m := range selected {
			r.preview(m)
		}
	}
	t.previewRemove(selected)
	return selected, rest
}

// pager returns the first few candidates in a range of sequence numbers, and where the rest begins.
type pager func(from, to uint64) (page []topiclog.Message, rest uint64)

// pageOf pages through those of some sorted sequence numbers that are still there.
func (t *topic) pageOf(seqs []uint64) pager {
	return func(from, to uint64) (page []topiclog.Message, rest uint64) {
		i, _ := slices.BinarySearch(seqs, from)
		size, misses := 0, t.engine.journal.Misses()
		for n, seq := range seqs[i:] {
			if n == keyPageLength || size >= stepBytes || seq >= to || t.engine.journal.Misses() > misses {
				return page, min(seq, to)
			}
			if m, ok := t.log.Get(seq); ok {
				page = append(page, m)
				size += len(m.Payload)
			}
		}
		return page, to
	}
}

func sizeOf(ms []topiclog.Message) (size int64) {
	for i := range ms {
		size += int64(len(ms[i].Payload))
	}
	return size
}

// locateIDsMayUnlock returns, sorted, where the messages with the selected IDs lie.
func (r *removal) locateIDsMayUnlock(ctx context.Context, t *topic) (seqs []uint64, err error) {
	e := r.engine
	for id := range r.ids {
		if err := cmp.Or(e.await(ctx, nil), e.loadMayUnlock(ctx, func() { t.log.FindID(id) })); err != nil {
			return nil, err
		}
		for _, m := range t.log.FindID(id) {
			seqs = append(seqs, m.Seq)
		}
	}
	slices.Sort(seqs)
	return seqs, nil
}

// orphansMayUnlock frees the selected messages that a group holds although their dead letters are gone.
func (r *removal) orphansMayUnlock(ctx context.Context, g *group, free func(*subscription, topiclog.Message)) error {
	e := r.engine
	for _, s := range slices.Clone(g.subscriptions) {
		for from := uint64(0); from != never && s.HoldsAny(); {
			var found []topiclog.Message
			var rest uint64
			start := from
			if e.journal.InMemory(func() { found, rest = r.findOrphans(s, start) }) {
				for _, m := range found {
					free(s, m)
				}
				r.count, from = r.count+len(found), rest
			}
			if err := e.await(ctx, e.backpressure()); err != nil {
				return err
			}
		}
	}
	return nil
}

// findOrphans looks at a few held messages, and returns where to go on, or never.
func (r *removal) findOrphans(s *subscription, from uint64) (found []topiclog.Message, rest uint64) {
	rest = never
	letters := r.engine.catalog.topics[s.group.deadLetterTopic()]
	for _, m := range s.Held(from, pageLength) {
		rest = m.Seq + 1
		if r.selects(s.topic, m) && (letters == nil || !letters.log.HasMoved(s.topic.log.ID(m))) {
			found = append(found, m)
		}
	}
	s.PreviewForget(found)
	return found, rest
}
