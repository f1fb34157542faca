package admin

import (
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/purge"
)

// selection returns the dead letters that were asked for, of which nil is all. That has to be explicit,
// so that a link which has lost its ID does not select everything.
func (v *visit) selection() ([]mq.MessageID, error) {
	all, _ := input.Bool(v.params.Get("all"))
	switch {
	case all && !v.params.Has("id"):
		return nil, nil
	case all || !v.given("id") || len(v.params["id"]) > 1:
		return nil, errs.Invalid("name a dead letter with id, or else ask for all with all=true")
	}
	return []mq.MessageID{mq.MessageID(v.id())}, nil
}

// afterDeadLetters is the page of the message, if the visitor came from there, or else of the group's letters.
func (v *visit) afterDeadLetters() string {
	if topic := v.params.Get("topic"); topic != "" {
		return messageLink(topic, mq.MessageID(v.id()))
	}
	return link("dead-letters", "group", v.params.Get("group"))
}

// aboutDeadLetters completes a form whose Title is its verb.
func (v *visit) aboutDeadLetters(f form) (form, error) {
	g, err := v.broker.ConsumerGroup(v.ctx, v.params.Get("group"))
	if err != nil {
		return f, err
	}
	ids, err := v.selection()
	if err != nil {
		return f, err
	}
	topic := mq.DeadLetterTopic(g.Name)
	f.Button, f.Back, f.Subject = f.Title, v.afterDeadLetters(), []setting{{"Group", g.Name}}
	if ids == nil {
		f.Title += " all dead letters?"
		f.Subject = append(f.Subject, setting{"Dead letters", number(v.topicStats(topic).Messages)})
		return f, nil
	}
	r, err := v.broker.FindByID(v.ctx, topic, ids[0])
	if err != nil {
		return f, err
	}
	f.Title += " this dead letter?"
	f.Subject = append(f.Subject, setting{"ID", string(r.ID)})
	if len(r.Keys) > 0 {
		f.Subject = append(f.Subject, setting{"Keys", strings.Join(r.Keys, ", ")})
	}
	if r.Dead != nil {
		f.Subject = append(f.Subject, setting{"Last error", r.Dead.Reason})
	}
	return f, nil
}

func (v *visit) askRedrive() (form, error) {
	return v.aboutDeadLetters(form{Title: "Redrive", Effect: "A redriven message goes back to this group alone, as attempt 1."})
}

func (v *visit) redrive() (outcome, error) {
	ids, err := v.selection()
	if err != nil {
		return outcome{}, err
	}
	var opts *mq.RedriveOptions
	if ids != nil {
		opts = &mq.RedriveOptions{IDs: ids}
	}
	n, err := v.broker.Redrive(v.ctx, v.params.Get("group"), opts)
	return outcome{v.afterDeadLetters(), n}, err
}

func (v *visit) askDiscard() (form, error) {
	f, err := v.aboutDeadLetters(form{
		Title: "Discard", Destructive: true, Fields: "discard",
		Effect: "A discarded dead letter is deleted for good. A message group that waits for it goes on.",
	})
	if err != nil {
		return f, err
	}
	newest, err := purge.Newest(v.ctx, v.broker, mq.DeadLetterTopic(v.params.Get("group")))
	v.params.Set("through", newest.UTC().Format(time.RFC3339Nano))
	return f, err
}

func (v *visit) discard() (outcome, error) {
	ids, err := v.selection()
	if err != nil {
		return outcome{}, err
	}
	topic := mq.DeadLetterTopic(v.params.Get("group"))
	if ids != nil {
		n, err := v.broker.Purge(v.ctx, topic, &mq.PurgeOptions{IDs: ids})
		return outcome{v.afterDeadLetters(), n}, err
	}
	newest, err := time.Parse(time.RFC3339Nano, v.params.Get("through"))
	if err != nil {
		return outcome{}, errs.Invalid("through is %.32q, and has to be the time of the newest dead letter to discard", v.params.Get("through"))
	}
	n, err := purge.Through(v.ctx, v.broker, topic, nil, newest)
	return outcome{v.afterDeadLetters(), n}, err
}

func (v *visit) aboutTx(f form) (form, error) {
	f.Destructive, f.Back, f.Subject = true, link("transactions"), []setting{{"Transaction", v.id()}}
	return f, nil
}

func (v *visit) askCommit() (form, error) {
	return v.aboutTx(form{
		Title: "Commit this transaction?", Button: "Commit",
		Effect: "Its messages are released to consumers. The verdict is final, so make sure that the local transaction did commit.",
	})
}

func (v *visit) askRollback() (form, error) {
	return v.aboutTx(form{
		Title: "Roll back this transaction?", Button: "Roll back",
		Effect: "Its messages are deleted. The verdict is final, so make sure that the local transaction can no longer commit.",
	})
}

func resolveAs(verdict mq.TxState) func(*visit) (outcome, error) {
	return func(v *visit) (outcome, error) {
		return outcome{next: link("transactions")}, v.broker.ResolveTx(v.ctx, mq.TxID(v.id()), verdict)
	}
}
