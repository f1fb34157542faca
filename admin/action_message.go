package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

var (
	redriveAction = action{ask: (*request).aboutDeadLetters, do: (*request).redrive, done: "Redrove %s.", noun: "dead letter", form: form{
		Title: "Redrive", Effect: "A redriven message goes back to this group alone, as attempt 1.",
	}}
	discardAction = action{ask: (*request).askDiscard, do: (*request).discard, done: "Discarded %s.", noun: "dead letter", form: form{
		Title: "Discard", Destructive: true, Fields: "discard",
		Effect: "A discarded dead letter is deleted for good. A message group that waits for it goes on.",
	}}
	commitAction = resolveAction(mq.TxCommit, "The transaction is committed.", form{
		Title: "Commit this transaction?", Button: "Commit",
		Effect: "Its messages are released to consumers. The verdict is final, so make sure that the local transaction did commit.",
	})
	rollbackAction = resolveAction(mq.TxRollback, "The transaction is rolled back.", form{
		Title: "Roll back this transaction?", Button: "Roll back",
		Effect: "Its messages are deleted. The verdict is final, so make sure that the local transaction can no longer commit.",
	})
)

// selection returns the dead letters that were asked for, of which nil is all. That has to be explicit,
// so that a link which has lost its ID does not select everything.
func (v *request) selection() ([]mq.MessageID, error) {
	all, _ := input.Bool(v.params.Get("all"))
	switch {
	case all && !v.params.Has("id"):
		return nil, nil
	case all || !v.given("id") || len(v.params["id"]) > 1:
		return nil, errs.Invalid("name a dead letter with id, or else ask for all with all=true")
	}
	return []mq.MessageID{mq.MessageID(v.id())}, nil
}

func (v *request) deadLettersLink() string {
	return link("dead-letters", "group", v.params.Get("group"))
}

// goneLetterError is the failure to find a group's dead letter.
type goneLetterError struct {
	error
	group string
}

func (e goneLetterError) Unwrap() error { return e.error }

// aboutDeadLetters completes a form whose Title is its verb.
func (v *request) aboutDeadLetters(f *form) error {
	g, err := v.broker.ConsumerGroup(v.ctx, v.params.Get("group"))
	if err != nil {
		return err
	}
	ids, err := v.selection()
	if err != nil {
		return err
	}
	f.Button, f.Back, f.Subject = f.Title, v.deadLettersLink(), []setting{{"Group", g.Name}}
	if ids == nil {
		f.Title += " all dead letters?"
		f.Subject = append(f.Subject, setting{"Dead letters", show.Number(operator.DeadLetters(v.stats, g.Name))})
		return nil
	}
	r, err := v.broker.FindByID(v.ctx, mq.DeadLetterTopic(g.Name), ids[0])
	if errors.Is(err, mq.ErrNotFound) {
		return goneLetterError{err, g.Name}
	} else if err != nil {
		return err
	}
	f.Subject = append(f.Subject, setting{"ID", string(r.ID)})
	switch n, err := v.countCopies(r); {
	case errors.Is(err, context.DeadlineExceeded):
		f.Title += " every dead letter of this message?"
		f.Subject = append(f.Subject, setting{"Dead letters", "at least " + show.Number(max(n, 1))})
	case err != nil:
		return err
	case n > 1:
		f.Title += fmt.Sprintf(" the %s dead letters of this message?", show.Number(n))
		f.Effect = "The group has given up on this message more than once, and this acts on each of its dead letters. " + f.Effect
	default:
		f.Title += " this dead letter?"
	}
	if r.Dead != nil {
		r.Topic = r.Dead.Topic
		f.Subject = append(f.Subject, setting{"Last error", r.Dead.Reason})
	}
	f.Subject = append(f.Subject, describe(&r.Message, preview(r.Body))...)
	return nil
}

// countCopies counts the dead letters that have the ID of the first, since an action selects by ID. A message can die
// again after a reset. With an error, it returns how many it has seen.
func (v *request) countCopies(first *mq.Record) (n int64, _ error) {
	ctx, cancel := context.WithTimeout(v.ctx, scanBudget)
	defer cancel()
	candidates := v.broker.Browse(ctx, first.Topic, &mq.BrowseOptions{From: mq.AtTime(first.StoredAt)})
	if len(first.Keys) > 0 {
		candidates = v.broker.FindByKey(ctx, first.Topic, first.Keys[0])
	}
	for r, err := range candidates {
		if err != nil {
			return n, err
		}
		if r.ID == first.ID {
			n++
		}
	}
	return n, nil
}

func (v *request) redrive() (outcome, error) {
	ids, err := v.selection()
	if err != nil {
		return outcome{}, err
	}
	group, result := v.params.Get("group"), outcome{next: v.deadLettersLink()}
	var opts *mq.RedriveOptions
	if ids != nil {
		opts = &mq.RedriveOptions{IDs: ids}
		if r, err := v.broker.FindByID(v.ctx, mq.DeadLetterTopic(group), ids[0]); err == nil && r.Dead != nil {
			result.see = messageLink(r.Dead.Topic, r.ID)
		}
	}
	result.count, err = v.broker.Redrive(v.ctx, group, opts)
	return result, err
}

// askDiscard notes the time of the newest dead letter in the form, so that later ones are spared.
func (v *request) askDiscard(f *form) error {
	if err := v.aboutDeadLetters(f); err != nil {
		return err
	}
	newest, err := operator.NewestTime(v.ctx, v.broker, mq.DeadLetterTopic(v.params.Get("group")))
	v.params.Set("through", newest.UTC().Format(time.RFC3339Nano))
	return err
}

func (v *request) discard() (outcome, error) {
	ids, err := v.selection()
	if err != nil {
		return outcome{}, err
	}
	topic := mq.DeadLetterTopic(v.params.Get("group"))
	if ids != nil {
		n, err := v.broker.Purge(v.ctx, topic, &mq.PurgeOptions{IDs: ids})
		return outcome{next: v.deadLettersLink(), count: n}, err
	}
	newest, err := time.Parse(time.RFC3339Nano, v.params.Get("through"))
	if err != nil {
		return outcome{}, errs.Invalid("through is %.32q, and has to be the time of the newest dead letter to discard", v.params.Get("through"))
	}
	n, err := operator.PurgeThrough(v.ctx, v.broker, topic, nil, newest)
	return outcome{next: v.deadLettersLink(), count: n}, err
}

func resolveAction(verdict mq.TxState, done string, f form) action {
	f.Destructive, f.Back = true, link("transactions")
	return action{form: f, done: done, ask: (*request).aboutTx, do: func(v *request) (outcome, error) {
		return outcome{next: f.Back}, v.broker.ResolveTx(v.ctx, mq.TxID(v.id()), verdict)
	}}
}

func (v *request) aboutTx(f *form) error {
	found, err := operator.FindTx(v.ctx, v.broker, mq.TxID(v.id()))
	if err != nil {
		return err
	}
	tx := txRowOf(found)
	f.Subject = []setting{
		{"Transaction", string(tx.ID)}, {"Group", tx.TxGroup},
		{"Prepared", second(tx.PreparedAt) + ", " + ago(v.broker.Now(), tx.PreparedAt)},
		{"Checks", show.Number(tx.Checks)}, {"Messages", show.Number(int64(len(tx.Shown)) + tx.Others)},
	}
	f.Messages = operator.Map(tx.Shown, func(m messageRow) []setting { return describe(&m.Message, m.Preview) })
	f.OtherMessages = tx.Others
	return nil
}
