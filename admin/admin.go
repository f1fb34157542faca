// Package admin is a web dashboard for a broker.
package admin

import (
	"fmt"
	"html/template"
	"net/http"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/guard"
)

// Options configures a dashboard.
type Options struct {
	// Token, if set, has to come with every request. A browser asks for it as a password.
	Token string
	// AllowedHosts lists the names that a Host header may have beside localhost and IP addresses.
	AllowedHosts []string
	// AllowWrites lets visitors change the broker. By default they can only look.
	AllowWrites bool
}

var overview = template.Must(template.New("").Parse(`<!doctype html><title>PocketMQ</title>
<ul>{{range .Topics}}<li>{{.Name}}: {{.Messages}} messages{{end}}</ul>`))

// NewHandler returns the dashboard of b, which can be mounted under any prefix that ends in a slash.
func NewHandler(b *mq.Broker, opts *Options) (http.Handler, error) {
	if opts == nil {
		opts = &Options{}
	}
	policy := guard.Policy{Token: opts.Token, Hosts: opts.AllowedHosts, MaxBodyBytes: 1 << 20}
	h, err := policy.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stats, err := b.Stats(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = overview.Execute(w, stats)
	}))
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	return h, nil
}
