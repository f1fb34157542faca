package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
	"github.com/pocketmq/mq/internal/operator/show"
)

const (
	// timelineEvents is how many of a message's latest events are shown.
	timelineEvents = 200
	// liveBodyBytes is the size above which a message is not worth reading again every few seconds.
	liveBodyBytes = 1 << 20
)

type messageView struct {
	*mq.Record
	Content bodyView
	// Fields has those that are set, and that the page has no place of their own for.
	Fields   []setting
	Statuses listing[mq.MessageStatus]
	Timeline []mq.TraceEvent
	// Earlier counts the events before Timeline.
	Earlier int64
	// HasOrigin reports that the original topic of a dead letter or a retry still has the message.
	HasOrigin bool
	// MayCancel is false once every group has finished it.
	MayCancel bool
	// Results has those of the groups in Statuses, as far as there is room.
	Results []resultView
}

type resultView struct {
	Group string
	bodyView
}

const (
	// shownResults is the most results on a page.
	shownResults = 8
	// resultWait bounds the reading of a result, since a reset may have made the message unfinished again.
	resultWait = time.Second
)

func (v *request) results(r *mq.Record, statuses []mq.MessageStatus) (views []resultView, _ error) {
	for _, s := range statuses {
		if s.State != mq.StateCommitted || len(views) == shownResults {
			continue
		}
		ctx, stop := context.WithTimeout(v.ctx, resultWait)
		result, err := v.broker.Await(ctx, s.ConsumerGroup, r.Topic, r.ID)
		stop()
		switch {
		case errors.Is(err, mq.ErrNotFound), errors.Is(err, context.DeadlineExceeded):
		case errors.Is(err, errors.ErrUnsupported): // The server is of a release without results.
			return nil, nil
		case err != nil:
			return nil, err
		case len(result.Body) > 0:
			views = append(views, resultView{s.ConsumerGroup, viewOf(result.Body)})
		}
	}
	return views, nil
}

func (v *request) record() (*mq.Record, error) {
	return v.broker.FindByID(v.ctx, v.params.Get("topic"), mq.MessageID(v.id()))
}

func (v *request) message() (page, error) {
	r, err := v.record()
	if group, ok := operator.DeadLetterGroup(v.params.Get("topic")); ok && errors.Is(err, mq.ErrNotFound) {
		return v.goneLetter(group, err)
	} else if err != nil {
		return page{}, err
	}
	m := messageView{Record: r, Content: viewOf(r.Body)}
	for _, f := range field.Except("keys", "properties", "deliverAt") {
		if value, set := f.Get(&r.Message); set {
			m.Fields = append(m.Fields, setting{f.Label, fmt.Sprint(value)})
		}
	}
	statuses, err := v.broker.Status(v.ctx, r.Topic, r.ID)
	if err != nil {
		return page{}, err
	}
	past := cmp.Or(r.Dead, (*mq.DeadLetterInfo)(r.Retry))
	m.Statuses, m.MayCancel = pageOfSlice(v, "skip", statuses), past == nil && mayCancel(statuses)
	m.Results, err = v.results(r, m.Statuses.Rows)
	if err != nil {
		return page{}, err
	}
	if past != nil { // what happened to it is recorded where it came from
		m.Timeline, err = v.broker.Trace(v.ctx, past.Topic, r.ID)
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

// How much of a body is shown: in a list, as text, and as a hex dump.
const (
	previewBytes = 160
	textBytes    = 32 << 10
	binaryBytes  = 1 << 10
)

type bodyView struct {
	Kind, Text string
	// Shown is less than Size if Text is clipped.
	Size, Shown int64
}

func isText(start []byte) bool { return utf8.Valid(start) && bytes.IndexByte(start, 0) < 0 }

func preview(body []byte) string {
	if !isText(show.Head(body, previewBytes)) {
		return "binary, " + size(int64(len(body)))
	}
	return clip(previewBytes, string(show.Head(body, 2*previewBytes)))
}

func viewOf(body []byte) bodyView {
	start, total := show.Head(body, textBytes), int64(len(body))
	if !isText(start) {
		start = body[:min(len(body), binaryBytes)]
		return bodyView{"binary", hex.Dump(start), total, int64(len(start))}
	}
	if indented, ok := indent(body); ok {
		return bodyView{"JSON", visible(indented), total, total}
	}
	return bodyView{"text", visible(string(start)), total, int64(len(start))}
}

// indent declines JSON with many brackets, since indentation grows with the square of the depth.
func indent(body []byte) (string, bool) {
	if len(body) > textBytes || (bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")))*len(body) > 8<<20 {
		return "", false
	}
	var out bytes.Buffer
	err := json.Indent(&out, body, "", "  ")
	return out.String(), err == nil && out.Len() <= 4*textBytes
}

// download sends a whole body as a file, which no browser will render.
func (v *request) download(w http.ResponseWriter) {
	if err := v.checkLeader(); err != nil {
		v.fail(w, err)
		return
	}
	r, err := v.record()
	if err == nil {
		err = v.account.Await(v.ctx, 1, len(r.Body))
	}
	if err != nil {
		v.fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.bin"`, r.ID))
	_, _ = w.Write(r.Body)
}
