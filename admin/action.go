package admin

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator/show"
)

// action is a change to the broker. A GET of its route asks for confirmation, and a POST makes it.
type action struct {
	form form
	// ask completes a copy of the form with what the action is about.
	ask func(*request, *form) error
	do  func(*request) (outcome, error)
	// done is the notice afterwards. It has the outcome's count for %s, if there is a noun to count.
	done, noun string
}

// form says what an action is about to do.
type form struct {
	Title, Effect, Button string
	// Destructive marks what cannot be undone.
	Destructive bool
	Subject     []setting
	// Messages describes the first messages of a transaction, and OtherMessages counts the rest.
	Messages      [][]setting
	OtherMessages int64
	// Fields names the template of its inputs, if it has any.
	Fields string
	// Back is the page to return to, unless the parameter back names one.
	Back string
}

type outcome struct {
	// next is the page to go to, unless the parameter back names one.
	next  string
	count int
	// see is the page of the message that was sent or redriven.
	see string
}

var actions = map[string]action{
	"redrive": redriveAction, "discard": discardAction, "commit": commitAction, "rollback": rollbackAction, "cancel": cancelAction,
	"pause": pauseAction, "resume": resumeAction, "skip": skipAction, "reset": resetAction, "resize": resizeAction, "send": sendAction,
	"run": runAction,
}

var errReadOnly = fmt.Errorf("%w: this dashboard is read-only; whoever runs it can allow writes", mq.ErrDenied)

// page returns the action's form, with what was wrong with the last try.
func (a action) page(problem error) func(*request) (page, error) {
	return func(v *request) (page, error) {
		f := a.form
		err := a.ask(v, &f)
		if gone, ok := errors.AsType[goneLetterError](err); ok && problem == nil {
			return v.goneLetter(gone.group, err)
		} else if err != nil {
			return page{}, cmp.Or(problem, err)
		}
		f.Back = cmp.Or(v.pageLink("back"), f.Back)
		data := struct {
			form
			Values  url.Values
			Nonce   string
			Problem error
		}{f, v.params, v.submissions.issue(v.broker.Now()), problem}
		// The form for a reset is live for its clock.
		return page{template: "action", Title: f.Title, Section: "action", Live: f.Fields == "reset", Data: data}, nil
	}
}

// perform has no timeout of its own, since a large redrive takes as long as it takes.
func (v *request) perform(w http.ResponseWriter, r *http.Request, a action) {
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
	result, err := v.doOnce(a)
	if err != nil {
		if result.count > 0 {
			err = fmt.Errorf("after %s: %w", show.Count(result.count, a.noun), err)
		}
		v.render(w, statusOf(err), a.page(err))
		return
	}
	next := cmp.Or(v.pageLink("back"), result.next)
	if result.see == next {
		result.see = ""
	}
	route, query, _ := strings.Cut(strings.TrimPrefix(next, "./"), "?")
	params, _ := url.ParseQuery(query) // This package has encoded it.
	redirect(w, linkWith(route, params, []string{"done", v.route, "n", strconv.Itoa(result.count), "see", result.see}))
}

// doOnce runs an action, unless its form has been submitted before. A request without a nonce is from no form.
func (v *request) doOnce(a action) (outcome, error) {
	do := func() (outcome, error) {
		defer v.statsCache.outdated.Store(true)
		ctx, cancel := outlasting(v.ctx)
		defer cancel()
		acting := *v
		acting.ctx = ctx
		return a.do(&acting)
	}
	if !v.params.Has("nonce") {
		return do()
	}
	return v.submissions.once(v.ctx, v.route, v.params, do)
}

// notice reports the action that led to this page. The link only selects a text, and cannot supply one.
func (v *request) notice() string {
	a := actions[v.params.Get("done")]
	if a.noun == "" {
		return a.done
	}
	n, _ := v.whole("n")
	return fmt.Sprintf(a.done, show.Count(n, a.noun))
}
