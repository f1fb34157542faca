package admin

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

//go:embed templates assets
var files embed.FS

// page is what a route has to show.
type page struct {
	template string
	Title    string
	// Section is the route of its entry in the navigation.
	Section string
	// Live makes the browser fetch it again every few seconds.
	Live bool
	// Here is its link, to which the actions on it return.
	Here string
	Data any // whatever its template takes
}

// frame is what surrounds every page.
type frame struct {
	page
	Content    template.HTML
	Navigation []section
	Notice     string
	// See is the link to the message that the notice is about.
	See   string
	Query string
	// StaleNode is set if the page shows that node's own copy.
	StaleNode string
	// MissingShards names those that the figures lack, if any.
	MissingShards string
}

type section struct {
	Route, Title, Icon string
	Count              int64
	Trouble            bool
}

func (d *dashboard) parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text": visible, "clip": clip, "number": show.Number[int64], "rate": rate, "size": size, "span": span, "stamp": stamp, "count": show.Count[int64],
		"key": key, "second": second, "word": input.Word, "link": link, "join": strings.Join, "tone": tone, "explain": operator.Explain, "topicLink": topicLink, "retryingLink": retryingLink,
		"state":        stateName,
		"formFields":   func() []field.Field { return formFields },
		"ago":          func(t time.Time) string { return ago(d.broker.Now(), t) },
		"now":          d.broker.Now,
		"writable":     func() bool { return d.writable },
		"deadLettered": func(s mq.MessageState) bool { return s == mq.StateDeadLettered },
		"control":      func(label, href string) control { return control{label, href} },
		"empty":        func(title, hint string) emptyState { return emptyState{title, hint} },
	}).ParseFS(files, "templates/*.html"))
}

// control is a button that leads to an action's form.
type control struct{ Label, Href string }

type emptyState struct{ Title, Hint string }

func setPolicyHeaders(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// serveAsset reports whether there is an asset of that name.
func serveAsset(w http.ResponseWriter, r *http.Request, name string) bool {
	content, err := fs.ReadFile(files, "assets/"+name)
	if err != nil {
		return false
	}
	w.Header().Set("Cache-Control", "private, max-age=60")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return true
}

func (v *request) render(w http.ResponseWriter, status int, build func(*request) (page, error)) {
	var p page
	stats, at, err := v.readStats()
	if err == nil {
		v.stats = stats
		v.history.record(at, stats)
		p, err = build(v)
	}
	if err != nil {
		v.fail(w, err)
		return
	}
	v.write(w, status, p)
}

func (v *request) fail(w http.ResponseWriter, err error) {
	status := statusOf(err)
	v.write(w, status, page{template: "error", Title: http.StatusText(status), Section: "error", Data: err.Error()})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, mq.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, mq.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, mq.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, mq.ErrDenied):
		return http.StatusForbidden
	case errors.Is(err, mq.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	default:
		return http.StatusServiceUnavailable
	}
}

func (v *request) write(w http.ResponseWriter, status int, p page) {
	p.Here = v.here()
	var content, whole bytes.Buffer
	err := v.templates.ExecuteTemplate(&content, p.template, p)
	if err == nil {
		f := frame{
			page: p, Content: template.HTML(content.String()), // a template has escaped it
			Navigation: v.navigation(), Notice: v.notice(), See: v.pageLink("see"), Query: v.params.Get("q"),
		}
		if v.stats.Stale {
			f.StaleNode = v.stats.Cluster.Node
		}
		if v.lacksShards() {
			f.MissingShards = operator.NameShards(operator.MissingShards(v.stats))
		}
		err = v.templates.ExecuteTemplate(&whole, "frame", f)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	v.account.Encoded(whole.Cap())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(whole.Bytes())
}

func (v *request) navigation() []section {
	t := totalsOf(v.stats)
	sections := []section{
		{Route: "", Title: "Overview", Icon: "pulse"},
		{Route: "topics", Title: "Topics", Icon: "layers"},
		{Route: "groups", Title: "Groups", Icon: "users"},
		{Route: "delayed", Title: "Delayed", Icon: "clock", Count: t.Delayed},
		{Route: "schedules", Title: "Schedules", Icon: "calendar"},
		{Route: "transactions", Title: "Transactions", Icon: "swap", Count: int64(v.stats.PendingTxs), Trouble: v.stats.ParkedTxs > 0},
		{Route: "dead-letters", Title: "Dead letters", Icon: "inbox", Count: t.Dead, Trouble: true},
	}
	if v.stats.Cluster.Node != "" {
		sections = append(sections, section{Route: "cluster", Title: "Cluster", Icon: "nodes", Count: int64(len(clusterAlerts(v.stats))), Trouble: true})
	}
	return sections
}
