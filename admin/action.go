package admin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
)

// action is a change to the broker. A GET of its route asks for confirmation, and a POST makes it.
type action struct {
	ask func(*visit) (form, error)
	do  func(*visit) (outcome, error)
	// done is the notice afterwards. It has the outcome's count for %s, if there is a noun to count.
	done, noun string
}

// form says what an action is about to do.
type form struct {
	Title, Effect, Button string
	// Destructive marks what cannot be undone.
	Destructive bool
	Subject     []setting
	// Fields names the template of its inputs, if it has any.
	Fields string
	// Back is the page to return to.
	Back string
}

type outcome struct {
	// next is the page that shows the result.
	next  string
	count int
}

var actions = map[string]action{
	"redrive":  {(*visit).askRedrive, (*visit).redrive, "Redrove %s.", "dead letter"},
	"discard":  {(*visit).askDiscard, (*visit).discard, "Discarded %s.", "dead letter"},
	"commit":   {(*visit).askCommit, resolveAs(mq.TxCommit), "The transaction is committed.", ""},
	"rollback": {(*visit).askRollback, resolveAs(mq.TxRollback), "The transaction is rolled back.", ""},
	"pause":    {(*visit).askPause, (*visit).pause, "Deliveries are paused.", ""},
	"resume":   {(*visit).askResume, (*visit).resume, "Deliveries have resumed.", ""},
	"skip":     {(*visit).askSkip, (*visit).skip, "The backlog is skipped.", ""},
	"reset":    {(*visit).askReset, (*visit).reset, "The position is reset.", ""},
	"resize":   {(*visit).askResize, (*visit).resize, "The topic now has %s.", "queue"},
	"send":     {(*visit).askSend, (*visit).send, "The message is stored.", ""},
}

var errReadOnly = fmt.Errorf("%w: this dashboard is read-only; whoever runs it can allow writes", mq.ErrDenied)

// page returns the action's form, with what was wrong with the last try.
func (a action) page(problem error) func(*visit) (page, error) {
	return func(v *visit) (page, error) {
		f, err := a.ask(v)
		data := struct {
			form
			Values  url.Values
			Problem error
		}{f, v.params, problem}
		return page{template: "action", Title: f.Title, Section: "action", Data: data}, err
	}
}

// perform has no timeout of its own, since a large redrive takes as long as it takes.
func (v *visit) perform(w http.ResponseWriter, r *http.Request, a action) {
	if !v.writable {
		v.fail(w, errReadOnly)
		return
	}
	v.account.Expect(formWeight*r.ContentLength, formWeight*r.ContentLength)
	r.Body = io.NopCloser(v.account.Meter(v.ctx, r.Body, formWeight, 0))
	if err := r.ParseForm(); err != nil {
		v.fail(w, errs.Invalid("the form cannot be read: %v", err))
		return
	}
	if err := v.checkLeader(); err != nil {
		v.fail(w, fmt.Errorf("nothing was changed: %w", err))
		return
	}
	v.params = r.Form
	result, err := a.do(v)
	v.snapshot.outdated.Store(true)
	if err != nil {
		if result.count > 0 {
			err = fmt.Errorf("after %s: %w", count(int64(result.count), a.noun), err)
		}
		v.show(w, statusOf(err), a.page(err))
		return
	}
	route, query, _ := strings.Cut(result.next, "?")
	redirect(w, route+"?"+strings.TrimPrefix(query+"&done="+v.route+"&n="+strconv.Itoa(result.count), "&"))
}

// notice reports the action that led to this page. The link only selects a text, and cannot supply one.
func (v *visit) notice() string {
	a := actions[v.params.Get("done")]
	if a.noun == "" {
		return a.done
	}
	n, _ := v.whole("n")
	return fmt.Sprintf(a.done, count(int64(n), a.noun))
}

// isMistake reports an error that the visitor can put right.
func isMistake(err error) bool {
	return errors.Is(err, mq.ErrInvalid) || errors.Is(err, mq.ErrTooLarge)
}
