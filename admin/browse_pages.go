package admin

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator"
)

// messageQuery selects and orders the messages of a list.
type messageQuery struct {
	topic string
	opts  mq.BrowseOptions
	// key, unless it is empty, is one that each message has.
	key string
}

// cursor is the message at which a page borders on its neighbour. No position names one message among all queues, so a
// browse starts at its time, and passes over the others of that instant until it has met it.
type cursor struct {
	id mq.MessageID
	at time.Time
}

// timeOf returns the time by which the list is ordered.
func (q messageQuery) timeOf(r *mq.Record) time.Time {
	if q.opts.Delayed {
		return r.DeliverAt
	}
	return r.StoredAt
}

func (q messageQuery) cursorText(r *messageRow) string {
	return q.timeOf(&r.Record).UTC().Format(time.RFC3339Nano) + "_" + string(r.ID)
}

// cursor returns the zero value if the parameter is missing.
func (v *request) cursor(name string) (cursor, error) {
	if !v.given(name) {
		return cursor{}, nil
	}
	timeText, id, _ := strings.Cut(v.params.Get(name), "_")
	at, err := time.Parse(time.RFC3339Nano, timeText)
	if err != nil || id == "" {
		return cursor{}, errs.Invalid("the link to this page is damaged")
	}
	return cursor{mq.MessageID(id), at}, nil
}

// browse returns the page that the parameter after or before asks for, or else the first. It returns the last one in
// place of a page whose messages have all gone, and the first in place of one that reaches the start.
func (v *request) browse(q messageQuery) (l listing[messageRow], err error) {
	after, afterErr := v.cursor("after")
	before, beforeErr := v.cursor("before")
	if err := errors.Join(afterErr, beforeErr); err != nil {
		return l, err
	}
	hasPrevious, hasNext := after.id != "", before.id != ""
	if !hasNext {
		l, hasNext, err = v.rowsAfter(q, after)
	}
	if err == nil && !l.CutShort && len(l.Rows) == 0 && (hasPrevious || hasNext) {
		l, hasPrevious, err = v.rowsBefore(q, before)
		if err == nil && !l.CutShort && !hasPrevious {
			l, hasNext, err = v.rowsAfter(q, cursor{})
		}
	}
	if hasPrevious || l.CutShort && before.id != "" {
		l.First = v.here("after", "", "before", "")
	}
	if hasPrevious && len(l.Rows) > 0 {
		l.Previous = v.here("after", "", "before", q.cursorText(&l.Rows[0]))
	}
	if hasNext && len(l.Rows) > 0 {
		l.Next = v.here("before", "", "after", q.cursorText(&l.Rows[len(l.Rows)-1]))
	}
	return l, err
}

func (v *request) scan(ctx context.Context, q messageQuery) iter.Seq2[messageRow, error] {
	hasKey := func(r *mq.Record) bool { return q.key == "" || slices.Contains(r.Keys, q.key) }
	return operator.Mapped(operator.Where(v.broker.Browse(ctx, q.topic, &q.opts), hasKey), rowOf)
}

// rowsAfter returns the page that follows a cursor, or the first one, and whether more follow.
func (v *request) rowsAfter(q messageQuery, c cursor) (_ listing[messageRow], more bool, _ error) {
	passed := true
	if c.id != "" {
		if q.opts.Newest {
			q.opts.Before = mq.AtTime(c.at.Add(1))
		} else {
			q.opts.From = mq.AtTime(c.at)
		}
		r, err := v.broker.FindByID(v.ctx, q.topic, c.id)
		passed = err != nil || !q.timeOf(r).Equal(c.at) // It is gone, so repeat some messages rather than miss any.
	}
	return collect(v, func(ctx context.Context) iter.Seq2[messageRow, error] { return v.scan(ctx, q) }, func(r messageRow) bool {
		wanted := passed || !q.timeOf(&r.Record).Equal(c.at)
		passed = passed || r.ID == c.id
		return wanted
	})
}

// rowsBefore returns the page that precedes a cursor, or the last one, and whether more precede it.
func (v *request) rowsBefore(q messageQuery, c cursor) (l listing[messageRow], more bool, err error) {
	if !q.opts.Delayed {
		q.opts.Newest = !q.opts.Newest
		l, more, err = v.rowsAfter(q, c)
		slices.Reverse(l.Rows)
		return l, more, err
	}
	// Delayed messages can only be read forward. This reads what the visitor has paged through.
	if c.id != "" {
		q.opts.Before = mq.AtTime(c.at.Add(1))
	}
	ctx, cancel := context.WithTimeout(v.ctx, scanBudget)
	defer cancel()
	for r, err := range v.scan(ctx, q) {
		if errors.Is(err, context.DeadlineExceeded) {
			l.CutShort = true
			break
		} else if err != nil {
			return l, false, err
		} else if r.ID == c.id {
			break
		}
		l.Rows = append(l.Rows, r)
		if len(l.Rows) > pageRows {
			l.Rows, more = l.Rows[1:], true
		}
	}
	return l, more, nil
}
