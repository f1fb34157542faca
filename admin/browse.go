package admin

import (
	"context"
	"errors"
	"net/url"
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
	Statuses      []mq.MessageStatus
	// Half and Gone say why it has no Statuses, if that is not for want of a subscriber.
	Half, Gone bool
	// OtherGroups counts the Statuses that a search leaves out. More marks its last hit in a topic that has more.
	OtherGroups int
	More        bool
}

func rowOf(r *mq.Record) messageRow {
	row := messageRow{Record: *r, Preview: preview(r.Body), Href: messageLink(r.Topic, r.ID)}
	row.Body, row.Properties = nil, nil
	return row
}

// filteredList is a page of a topic's messages, with the form that selects them.
type filteredList struct {
	listing[messageRow]
	Topic   string
	Delayed bool
	Values  url.Values
	// From and Until are how the form's times were read, if it has any.
	From, Until time.Time
	Problem     string
}

func (v *request) filtered(topic string, delayed bool) (filteredList, error) {
	l := filteredList{Topic: topic, Delayed: delayed, Values: v.params}
	q, err := v.queryOf(&l)
	if err == nil {
		l.listing, err = v.browse(q)
	}
	if errors.Is(err, mq.ErrInvalid) || errors.Is(err, mq.ErrTooLarge) { // the visitor can put it right
		l.Problem = err.Error()
		return l, nil
	} else if err != nil {
		return l, err
	}
	return l, v.addStates(l.Rows)
}

func (v *request) messages() (page, error) {
	t, err := v.broker.Topic(v.ctx, v.params.Get("topic"))
	if err != nil {
		return page{}, err
	}
	l, err := v.filtered(t.Name, false)
	return page{template: "messages", Title: t.Name, Section: "topics", Data: l}, err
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

// queryOf reads a list's form, and notes its times in the list.
func (v *request) queryOf(l *filteredList) (q messageQuery, err error) {
	q = messageQuery{topic: l.Topic, key: strings.TrimSpace(v.params.Get("key")), opts: mq.BrowseOptions{Delayed: l.Delayed}}
	order := input.Word(v.params.Get("order"))
	if order != "" && order != "newest" && order != "oldest" {
		return q, errs.Invalid("order is %.32q, and has to be newest or oldest", order)
	}
	q.opts.Newest = !l.Delayed && order != "oldest"
	q.opts.Filter, err = v.filter(l.Topic)
	if err != nil {
		return q, err
	}
	if v.given("queue") {
		queue, err := v.whole("queue")
		if err != nil {
			return q, err
		}
		q.opts.Queues = []int{queue}
	}
	if v.given("from") {
		l.From, err = v.moment("from", l.Delayed)
		if err != nil {
			return q, err
		}
		q.opts.From = mq.AtTime(l.From)
	}
	if v.given("until") {
		l.Until, err = v.moment("until", l.Delayed)
		if err != nil {
			return q, err
		}
		if l.Until.Before(l.From) {
			return q, errs.Invalid("the start, %s, lies after the end, %s", second(l.From), second(l.Until))
		}
		q.opts.Before = mq.AtTime(l.Until.Truncate(time.Second).Add(time.Second))
	}
	return q, nil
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
	Messages filteredList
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
		if operator.Delayed(t) > 0 {
			tallies = append(tallies, tally{t.Name, t.Delayed})
		}
	}
	data := v.choose("topic", tallies)
	if data.Chosen.Name != "" {
		data.Messages, err = v.filtered(data.Chosen.Name, true)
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
		data.Messages.listing, err = v.browse(messageQuery{topic: mq.DeadLetterTopic(data.Chosen.Name), opts: mq.BrowseOptions{Newest: true}})
	} else if data.Chosen.Name != "" {
		_, err = v.broker.ConsumerGroup(v.ctx, data.Chosen.Name)
	}
	return page{template: "dead-letters", Title: "Dead letters", Section: "dead-letters", Data: data}, err
}
