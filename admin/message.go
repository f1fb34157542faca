package admin

import (
	"errors"
	"strings"

	"github.com/pocketmq/mq"
)

const (
	// timelineEvents is how many of a message's latest events are shown.
	timelineEvents = 200
	// liveBodyBytes is the size above which a message is not worth reading again every few seconds.
	liveBodyBytes = 1 << 20
)

type messageView struct {
	*mq.Record
	Content  bodyView
	Statuses listing[mq.MessageStatus]
	Timeline []mq.TraceEvent
	// Earlier counts the events before Timeline.
	Earlier int64
	// HasOrigin reports that a dead letter's original topic still has the message.
	HasOrigin bool
}

func (v *visit) record() (*mq.Record, error) {
	return v.broker.FindByID(v.ctx, v.params.Get("topic"), mq.MessageID(v.id()))
}

func (v *visit) message() (page, error) {
	r, err := v.record()
	if err != nil {
		return page{}, err
	}
	m := messageView{Record: r, Content: viewOf(r.Body)}
	statuses, err := v.broker.Status(v.ctx, r.Topic, r.ID)
	if err != nil {
		return page{}, err
	}
	m.Statuses = pageOfSlice(v, "skip", statuses)
	if r.Dead != nil { // what happened to it is recorded where it came from
		m.Timeline, err = v.broker.Trace(v.ctx, r.Dead.Topic, r.ID)
		m.HasOrigin = err == nil
	} else {
		m.Timeline, err = v.broker.Trace(v.ctx, r.Topic, r.ID)
	}
	if err != nil && !errors.Is(err, mq.ErrNotFound) {
		return page{}, err
	}
	m.Earlier = int64(max(0, len(m.Timeline)-timelineEvents))
	m.Timeline = m.Timeline[m.Earlier:]
	p := page{template: "message", Title: string(r.ID), Section: "topics", Live: len(r.Body) <= liveBodyBytes, Data: m}
	if len(r.Keys) > 0 {
		p.Title = clip(80, strings.Join(r.Keys, ", "))
	}
	if r.Dead != nil {
		p.Section = "dead-letters"
	}
	return p, nil
}
