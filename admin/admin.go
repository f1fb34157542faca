// Package admin is a web dashboard for a broker: rates, backlog and alerts, a search by key or ID, and
// the means to redrive, reset, pause and resolve.
//
// It calls only the public API of [mq.Broker], so it serves an embedded, a remote and a test broker alike.
// Its assets are embedded, and it fetches nothing from elsewhere. Only a POST changes the broker, and only
// with [Options.AllowWrites].
package admin

import (
	"context"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"path"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/rpc/guard"
)

// Options configures a dashboard.
type Options struct {
	// Token, if set, has to come with every request, as a bearer token or as the password that a browser
	// asks for. Without one, whoever can reach the handler can read every message.
	Token string
	// AllowedHosts lists the names that a Host header may have beside localhost and IP addresses; "*" is
	// any. With a Token and no list, any name passes.
	AllowedHosts []string
	// AllowWrites lets visitors change the broker. By default they can only look.
	AllowWrites bool
}

const (
	maxFormBytes = 1 << 20
	pageTimeout  = 30 * time.Second
	// formWeight is how many copies of a form there are at once, from its arrival to the store.
	formWeight = 4
	// pageBytes is what a page that reads bodies has of the servers' memory while it is built: one step of a browse.
	pageBytes = 8 << 20
)

// NewHandler returns the dashboard of b. Mount it under any prefix that ends in a slash, with or without
// [http.StripPrefix]. It works only while it serves a request, so there is nothing to close.
//
// It refuses cross-origin writes, foreign Host headers, requests above 1 MiB and slow clients. It returns
// [mq.ErrInvalid] for a nil broker, or a token that a header cannot carry.
func NewHandler(b *mq.Broker, opts *Options) (http.Handler, error) {
	if b == nil {
		return nil, fmt.Errorf("admin: %w: the broker is nil", mq.ErrInvalid)
	}
	if opts == nil {
		opts = &Options{}
	}
	d := &dashboard{broker: b, writable: opts.AllowWrites, budget: bridge.Get[mq.Broker, mq.Options]().PartsOf(b).Budget}
	d.submissions.since, d.submissions.known = b.Now().UnixNano(), map[submissionID]*submission{}
	d.templates = d.parseTemplates()
	h, err := guard.Policy{Token: opts.Token, Hosts: opts.AllowedHosts, MaxBodyBytes: maxFormBytes}.Wrap(d)
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	return h, nil
}

type dashboard struct {
	broker      *mq.Broker
	budget      *quota.Budget
	writable    bool
	templates   *template.Template
	statsCache  statsCache
	history     history
	submissions submissions
	// lastCluster is from the last statistics, and nil before the first.
	lastCluster atomic.Pointer[mq.ClusterStats]
}

// request is one that is being served, with the state of the broker that it found.
type request struct {
	*dashboard
	ctx     context.Context
	account *quota.Account
	route   string
	params  url.Values
	stats   mq.Stats
}

// pages has a route for each page. A route is the last segment of the path, and names go into the query.
// So the prefix does not matter, every link is relative, and no proxy has a name to unescape.
var pages = map[string]func(*request) (page, error){
	"":             (*request).overview,
	"alerts":       (*request).alertList,
	"topics":       (*request).topics,
	"topic":        (*request).topic,
	"messages":     (*request).messages,
	"message":      (*request).message,
	"groups":       (*request).groups,
	"group":        (*request).group,
	"blocked":      (*request).blocked,
	"retrying":     (*request).retrying,
	"tenants":      (*request).tenants,
	"search":       (*request).search,
	"delayed":      (*request).delayed,
	"schedules":    (*request).schedules,
	"transactions": (*request).transactions,
	"dead-letters": (*request).deadLetters,
	"cluster":      (*request).cluster,
}

// readsBodies has the routes that load messages. The others never wait for memory, so they can show an overload.
var readsBodies = map[string]bool{
	"messages": true, "message": true, "body": true, "retrying": true, "tenants": true, "search": true, "delayed": true,
	"transactions": true, "dead-letters": true, "redrive": true, "discard": true, "commit": true, "rollback": true,
	"schedules": true, "run": true, "cancel": true,
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setPolicyHeaders(w.Header())
	if addSlash(w, r) {
		return
	}
	_, route := path.Split(r.URL.Path)
	account := d.budget.Open(1)
	defer account.Release()
	v := &request{dashboard: d, ctx: quota.With(r.Context(), account), account: account, route: route, params: r.URL.Query()}
	act, isAction := actions[route]
	if isAction && r.Method == http.MethodPost {
		v.perform(w, r, act)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		if isAction {
			w.Header().Set("Allow", "GET, HEAD, POST")
		}
		http.Error(w, "this page does not take that method", http.StatusMethodNotAllowed)
		return
	}
	var cancel context.CancelFunc
	v.ctx, cancel = context.WithTimeout(v.ctx, pageTimeout)
	defer cancel()
	if readsBodies[route] {
		if err := account.Await(v.ctx, 0, pageBytes); err != nil {
			v.fail(w, fmt.Errorf("the server has had no memory for this page: %w", err))
			return
		}
	}
	switch {
	case pages[route] != nil:
		v.render(w, http.StatusOK, pages[route])
	case isAction:
		v.render(w, http.StatusOK, act.page(nil))
	case route == "body":
		v.download(w)
	case !serveAsset(w, r, route):
		v.fail(w, fmt.Errorf("page %.64q %w", route, mq.ErrNotFound))
	}
}

// addSlash redirects a request for a stripped prefix without its slash, from which relative links would
// lead astray. It reports whether it has.
func addSlash(w http.ResponseWriter, r *http.Request) bool {
	if r.URL.Path != "" {
		return false
	}
	asked, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		return false
	}
	_, last := path.Split(asked.EscapedPath())
	if last != "" {
		redirect(w, "./"+last+"/")
	}
	return last != ""
}

// redirect keeps the target relative, which [http.Redirect] would resolve against a stripped path.
func redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}
