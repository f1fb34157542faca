package admin

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
)

// messageRow is a message in a list. It has a preview instead of its body.
type messageRow struct {
	mq.Record
	Preview, Href string
}

func rowOf(r *mq.Record) messageRow {
	row := messageRow{Record: *r, Preview: preview(r.Body), Href: messageLink(r.Topic, r.ID)}
	row.Body, row.Properties = nil, nil
	return row
}

// browse returns a page of a topic's messages: the newest, or the delayed ones that are due first.
//
// No position names one message among all queues. So the next page starts at the time of this one's last
// message, and passes over the others of that instant until it has met it.
func (v *request) browse(topic string, opts mq.BrowseOptions) (listing[messageRow], error) {
	timeOf := func(r *mq.Record) time.Time { return r.StoredAt }
	opts.Newest = !opts.Delayed
	if opts.Delayed {
		timeOf = func(r *mq.Record) time.Time { return r.DeliverAt }
	}
	var at time.Time
	after, passed := mq.MessageID(v.params.Get("after")), true
	if after != "" {
		var err error
		at, err = time.Parse(time.RFC3339Nano, v.params.Get("at"))
		if err != nil {
			return listing[messageRow]{}, errs.Invalid("the link to this page is damaged: %v", err)
		}
		if opts.Delayed {
			opts.From = mq.AtTime(at)
		} else {
			opts.Before = mq.AtTime(at.Add(1))
		}
		_, err = v.broker.FindByID(v.ctx, topic, after)
		passed = err != nil // it is gone, so repeat some messages rather than miss any
	}
	l, more, err := collect(v, func(ctx context.Context) iter.Seq2[messageRow, error] {
		return mapped(v.broker.Browse(ctx, topic, &opts), rowOf)
	}, func(r messageRow) bool {
		wanted := passed || !timeOf(&r.Record).Equal(at)
		passed = passed || r.ID == after
		return wanted
	})
	if after != "" {
		l.First = v.here("after", "", "at", "")
	}
	if more {
		last := l.Rows[len(l.Rows)-1]
		l.Next = v.here("after", string(last.ID), "at", timeOf(&last.Record).UTC().Format(time.RFC3339Nano))
	}
	return l, err
}

func (v *request) messages() (page, error) {
	topic := v.params.Get("topic")
	if _, err := v.broker.Topic(v.ctx, topic); err != nil {
		return page{}, err
	}
	data := struct {
		listing[messageRow]
		Queue, Filter, Syntax, Until, Problem string
	}{Queue: v.params.Get("queue"), Filter: v.params.Get("filter"), Syntax: input.Word(v.params.Get("syntax")), Until: v.params.Get("until")}
	opts, err := v.browseOptions(topic)
	if err == nil {
		data.listing, err = v.browse(topic, opts)
	}
	if errors.Is(err, mq.ErrInvalid) || errors.Is(err, mq.ErrTooLarge) { // the visitor can put it right
		data.Problem = err.Error()
		err = nil
	}
	return page{template: "messages", Title: topic, Section: "topics", Data: data}, err
}

func (v *request) filter(topic string) (mq.Filter, error) {
	text := strings.TrimSpace(v.params.Get("filter"))
	ctx, cancel := context.WithTimeout(v.ctx, scanBudget)
	defer cancel()
	switch syntax := input.Word(v.params.Get("syntax")); {
	case text == "":
		return mq.Filter{}, nil
	case syntax == "sql":
		err := input.CheckSQL(ctx, v.broker, text, topic)
		if errors.Is(err, context.DeadlineExceeded) {
			err = errs.Invalid("no recent message has the properties in %.64q; for a message's tag, write TAGS = 'paid'", text)
		}
		return mq.SQL(text), err
	case syntax != "" && syntax != "tags":
		return mq.Filter{}, errs.Invalid("syntax is %.32q, and has to be tags or sql", syntax)
	}
	err := input.CheckTags(ctx, v.broker, text, topic)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errs.Invalid("no recent message has a tag such as %.64q; separate tags with commas, or filter by SQL", text)
	}
	return mq.Tags(text), err
}

func (v *request) browseOptions(topic string) (opts mq.BrowseOptions, err error) {
	opts.Filter, err = v.filter(topic)
	if err != nil {
		return opts, err
	}
	if v.given("queue") {
		queue, err := v.whole("queue")
		if err != nil {
			return opts, err
		}
		opts.Queues = []int{queue}
	}
	if v.given("until") {
		until, err := v.instant("until")
		if err != nil {
			return opts, err
		}
		opts.Before = mq.AtTime(until.Add(time.Second))
	}
	return opts, nil
}

// tally is a topic or group, with the number of its delayed messages or dead letters.
type tally struct {
	Name  string
	Count int64
}

// tallyPage is a page that lists such topics or groups, or the messages of the chosen one.
type tallyPage struct {
	Chosen   tally
	Tallies  listing[tally]
	Messages listing[messageRow]
}

// choose settles on the one that a parameter names, or else on the only one.
func (v *request) choose(param string, tallies []tally) (t tallyPage) {
	t.Chosen.Name = v.params.Get(param)
	if t.Chosen.Name == "" && len(tallies) == 1 {
		t.Chosen.Name = tallies[0].Name
		v.params.Set(param, t.Chosen.Name)
	}
	for _, one := range tallies {
		if one.Name == t.Chosen.Name {
			t.Chosen = one
		}
	}
	t.Tallies = pageOfSlice(v, "skip", tallies)
	return t
}

func (v *request) delayed() (_ page, err error) {
	var tallies []tally
	for _, t := range v.stats.Topics {
		if t.Delayed > 0 {
			tallies = append(tallies, tally{t.Name, t.Delayed})
		}
	}
	data := v.choose("topic", tallies)
	if data.Chosen.Name != "" {
		data.Messages, err = v.browse(data.Chosen.Name, mq.BrowseOptions{Delayed: true})
	}
	return page{template: "delayed", Title: "Delayed messages", Section: "delayed", Data: data}, err
}

func (v *request) deadLetters() (_ page, err error) {
	var tallies []tally
	for _, t := range v.stats.Topics {
		if group, ok := operator.DeadLetterGroup(t.Name); ok && t.Messages > 0 {
			tallies = append(tallies, tally{group, t.Messages})
		}
	}
	data := v.choose("group", tallies)
	if data.Chosen.Count > 0 {
		data.Messages, err = v.browse(mq.DeadLetterTopic(data.Chosen.Name), mq.BrowseOptions{})
	} else if data.Chosen.Name != "" {
		_, err = v.broker.ConsumerGroup(v.ctx, data.Chosen.Name)
	}
	return page{template: "dead-letters", Title: "Dead letters", Section: "dead-letters", Data: data}, err
}
