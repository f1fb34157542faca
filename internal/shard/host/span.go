package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
	"github.com/pocketmq/mq/mqtype"
)

// A span goes through three steps: the other shards prepare their branches, this one stores its own messages with the decision,
// and the others are told. Its caller gets no success before all have been, so that its next send cannot overtake it.

// span is one try at that.
type span struct {
	backend.Span
	messages []backend.Outgoing
	results  []backend.Sent
	branch   backend.Branch
	// noWait is as in an origin.
	noWait bool
	// source is the topic of a message that is acked with it. No branch waits for room there, which may depend on that ack.
	source string
	// optional has the shards that were chosen for messages which others could take.
	optional []int
}

// route has s routed and calls try, again and again while that finds a route out of date or can pass over a shard.
func (h *Host) route(ctx context.Context, s span, try func(*span) error) error {
	c := directory.Chooser{Turn: h.turn.Add(1), Prefer: h.cfg.Shard}
	return h.dir.Retry(ctx, func() error {
		for tries := 1; ; tries++ {
			spread, err := h.dir.Spread(ctx, s.messages, c)
			if err != nil {
				return err
			}
			own := s
			own.Spread = spread.Shards
			own.optional = slices.DeleteFunc(spread.Free, func(n int) bool { return slices.Contains(c.Avoid, n) })
			err = try(&own)
			if absent, ok := errors.AsType[absentError](err); ok && ctx.Err() == nil {
				c.Avoid = append(c.Avoid, absent.shard)
				continue
			}
			if errors.Is(err, errs.ErrWouldWait) && !errors.Is(err, errs.ErrOutcomeUnknown) && !s.noWait && !h.isLocal(&own) {
				if err := s.awaitRoom(ctx, tries); err != nil {
					return err
				}
				continue
			}
			if directory.Moved(err) {
				h.dir.DoubtAll(s.messages)
			}
			return err
		}
	})
}

// awaitRoom pauses a span that has found a topic full, and has been rolled back. If it held room on one shard while it waited on
// another, two spans could wait for each other.
func (s *span) awaitRoom(ctx context.Context, tries int) error {
	if err := quota.From(ctx).Park(); err != nil && s.source == "" { // An ack waits where it is.
		return err
	}
	directory.Sleep(ctx, rand.N(directory.Backoff(tries+4)))
	return ctx.Err()
}

// absentError is the failure of a branch whose messages another shard might take.
type absentError struct {
	error
	shard int
}

func (e absentError) Unwrap() error { return e.error }

func (h *Host) isLocal(s *span) bool {
	return !slices.ContainsFunc(s.Spread, func(n int) bool { return n != h.cfg.Shard })
}

// prepare prepares the branches, and then calls decide. The caller has to conclude the span, whatever this returns.
func (h *Host) prepare(ctx context.Context, s *span, decide func() error) (err error) {
	s.ID, err = h.NewSpan(ctx)
	if err != nil {
		return err
	}
	h.setOpen(s.ID, true)
	defer h.setOpen(s.ID, false)
	s.branch.ID = s.ID
	if s.results == nil {
		s.results = make([]backend.Sent, len(s.messages))
	}
	preparing, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	directory.Each(s.Branches(), func(_, n int) error {
		if err := h.prepareBranch(preparing, s, n); err != nil {
			cancel(err) // The others need not go on waiting for room.
		}
		return nil
	})
	if err := context.Cause(preparing); err != nil {
		return err
	}
	own := backend.Share(s.messages, s.Spread, h.cfg.Shard)
	return s.renumber(h.cfg.Shard, h.creating(ctx, topicsOf(own), decide))
}

func (h *Host) setOpen(id record.ID, open bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if open {
		h.open[id] = true
	} else {
		delete(h.open, id)
	}
}

// prepareBranch never returns errs.ErrOutcomeUnknown, since a branch that fails is rolled back.
func (h *Host) prepareBranch(ctx context.Context, s *span, n int) error {
	messages := backend.Share(s.messages, s.Spread, n)
	messages[0].Origin = nil
	inSource := slices.ContainsFunc(messages, func(m backend.Outgoing) bool { return m.Topic == s.source })
	optional := slices.Contains(s.optional, n)
	if optional {
		ctx = backend.WithPatience(ctx, directory.Brief)
	}
	results, err := h.shard(n).PrepareBranch(ctx, s.branch, messages)
	if errors.Is(err, errs.ErrOutcomeUnknown) {
		err = cmp.Or(ctx.Err(), fmt.Errorf("%w: %s", errs.ErrUnavailable, err.Error()))
	}
	switch {
	case err == nil:
		backend.Scatter(s.results, s.Spread, n, results)
		return nil
	case inSource && errors.Is(err, errs.ErrWouldWait):
		return fmt.Errorf("topic %q is %w: it has reached its MaxBytes on shard %d", s.source, errs.ErrFull, n)
	case optional && directory.Unreachable(err):
		return absentError{directory.OnShard(n, err), n}
	}
	return s.renumber(n, directory.OnShard(n, err))
}

var messageNumber = regexp.MustCompile(`^message (\d+): `)

// renumber makes an error about a shard's share name the message by its place in the whole call.
func (s *span) renumber(shard int, err error) error {
	if err == nil || len(s.messages) == 1 || errors.Is(err, errs.ErrUnavailable) {
		return err
	}
	var places []int
	for i, n := range s.Spread {
		if n == shard {
			places = append(places, i)
		}
	}
	text, index := err.Error(), 0
	if match := messageNumber.FindStringSubmatch(text); match != nil {
		index, _ = strconv.Atoi(match[1]) // It has only digits.
		text = text[len(match[0]):]
	} else if len(places) != 1 || !errors.Is(err, errs.ErrInvalid) && !errors.Is(err, errs.ErrDenied) && !errors.Is(err, errs.ErrNotFound) {
		return err
	}
	if index >= len(places) {
		return err
	}
	return rewordedError{fmt.Sprintf("message %d: %s", places[index], text), err}
}

type rewordedError struct {
	text  string
	cause error
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.cause }

// conclude tells the branches what has become of a span, whose deciding call has returned err. It reports whether that was decided.
// If the engine cannot say, the branches ask its successor.
func (h *Host) conclude(ctx context.Context, s *span, err error) (decided bool, _ error) {
	if s.ID == (record.ID{}) {
		return false, err
	}
	verdict, failure := h.verdict(h.life, s.ID)
	switch {
	case failure != nil && err == nil:
		return false, fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, failure)
	case failure != nil || verdict == mqtype.TxUnknown:
		return false, err
	case verdict == mqtype.TxRollback:
		brief := h.detached(directory.Brief)
		directory.Each(s.Branches(), func(_, n int) error {
			_, err := h.shard(n).FinishBranch(brief, s.ID, mqtype.TxRollback) // or else it asks
			return err
		})
		return false, err
	}
	d := backend.Decision{ID: s.ID, Verdict: mqtype.TxCommit, Shards: s.Branches()}
	return true, cmp.Or(h.tell(h.finishing(ctx), d, func(n int, results []backend.Sent) { backend.Scatter(s.results, s.Spread, n, results) }), err)
}

// tell has all branches apply a decision, and passes their results to got, if that is set. If it fails, it goes on in the background.
func (h *Host) tell(ctx context.Context, d backend.Decision, got func(shard int, results []backend.Sent)) error {
	err := h.tellOnce(ctx, d, got)
	if err == nil {
		return nil
	}
	h.tellLater(d)
	return fmt.Errorf("%w: it is decided, but holds on each shard only once that has heard of it: %s", errs.ErrOutcomeUnknown, err.Error())
}

func (h *Host) tellLater(d backend.Decision) {
	h.start("the verdict on "+d.ID.String(), func(ctx context.Context) error { return h.tellOnce(ctx, d, nil) })
}

func (h *Host) tellOnce(ctx context.Context, d backend.Decision, got func(shard int, results []backend.Sent)) error {
	err := cmp.Or(directory.Each(d.Shards, func(_, n int) error {
		if d.Replaced != "" {
			err := h.shard(n).Recall(ctx, d.Replaced, d.ID)
			if errors.Is(err, errs.ErrConflict) || errors.Is(err, errs.ErrNotFound) { // It has fallen due, or has gone.
				return nil
			}
			return err
		}
		return h.dir.Retry(ctx, func() error {
			results, err := h.shard(n).FinishBranch(ctx, d.ID, d.Verdict)
			if err == nil && got != nil {
				got(n, results)
			}
			return directory.OnShard(n, err)
		})
	})...)
	if err != nil {
		return err
	}
	return h.ForgetDecision(h.life, d.ID)
}

// verdict returns that of a span which is not open. It is TxUnknown for a transaction that is pending.
func (h *Host) verdict(ctx context.Context, id record.ID) (mqtype.TxState, error) {
	d, err := h.Decision(ctx, id)
	if !errors.Is(err, errs.ErrNotFound) {
		return d.Verdict, err
	}
	if _, err := h.Halves(ctx, id); !errors.Is(err, errs.ErrNotFound) {
		return mqtype.TxUnknown, err
	}
	d, err = h.Decision(ctx, id) // It may have had its verdict since the first look.
	if errors.Is(err, errs.ErrNotFound) {
		return mqtype.TxRollback, nil
	}
	return d.Verdict, err
}

func (h *Host) Verdict(ctx context.Context, id record.ID) (v backend.Verdict, err error) {
	h.mu.Lock()
	v.Open = h.open[id]
	h.mu.Unlock()
	if v.Open {
		return v, nil
	}
	v.State, err = h.verdict(ctx, id)
	if err == nil && v.State == mqtype.TxRollback { // A leader that has been replaced knows nothing of its successor's spans.
		err = h.Fence(ctx)
	}
	return v, err
}

// checkBranches asks for the verdicts of the branches that have waited for long.
func (h *Host) checkBranches() {
	ctx := h.detached(directory.Brief)
	for {
		tx, err := h.Part.NextCheck(ctx, backend.BranchGroup)
		if err != nil {
			return // The engine has stopped.
		}
		v, err := backend.Verdict{}, checkShard(tx.ID.Shard())
		if err == nil {
			v, err = h.shard(tx.ID.Shard()).Verdict(ctx, tx.ID)
		}
		if err == nil && v.State != mqtype.TxUnknown {
			_, err = h.FinishBranch(ctx, tx.ID, v.State)
		}
		hold := mqtype.TxUnknown
		if err != nil || v.Open {
			hold = backend.TxFailed
		}
		_ = h.Part.Resolve(h.life, tx.ID, hold) // It fails only if the engine has stopped.
	}
}

func (h *Host) PrepareBranch(ctx context.Context, branch backend.Branch, messages []backend.Outgoing) (results []backend.Sent, err error) {
	err = h.creating(ctx, topicsOf(messages), func() error {
		results, err = h.Part.PrepareBranch(ctx, branch, messages)
		return err
	})
	return results, err
}
