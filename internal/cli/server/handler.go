package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/rpc/guard"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/remote"
)

// NewHandler returns all routes. Each but the health check is behind the token and the check of hosts.
func NewHandler(b *mq.Broker, cfg Config) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(b, &metrics.CollectorOptions{NodeID: cfg.NodeID, Logger: cfg.Logger}), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn)})

	api, apiErr := remote.NewHandler(b, &remote.HandlerOptions{Token: cfg.Token, AllowedHosts: cfg.AllowedHosts, ReadOnly: cfg.ReadOnly})
	dashboard, dashboardErr := admin.NewHandler(b, &admin.Options{Token: cfg.Token, AllowedHosts: cfg.AllowedHosts, AllowWrites: cfg.DashboardWrites})
	scrape, scrapeErr := guard.Policy{Token: cfg.Token, Hosts: cfg.AllowedHosts}.Wrap(scrape)
	health, healthErr := guard.Policy{Hosts: []string{"*"}}.Wrap(healthCheck(b))
	if err := cmp.Or(apiErr, dashboardErr, scrapeErr, healthErr); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/pocketmq.v1.Broker/", api)
	mux.Handle("/metrics", scrape)
	mux.Handle("/healthz", health)
	mux.Handle("/", dashboard)
	return mux, nil
}

// healthCheck does not tell why a broker has failed, since anybody may ask.
func healthCheck(b *mq.Broker) http.HandlerFunc {
	health := bridge.Get[mq.Broker, mq.Options]().PartsOf(b).Health
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if b.Err() != nil {
			http.Error(w, "the broker has failed", http.StatusServiceUnavailable)
			return
		}
		well, note := true, ""
		if health != nil {
			well, note = health()
		}
		switch {
		case !well:
			http.Error(w, note, http.StatusServiceUnavailable)
		case note != "":
			fmt.Fprintln(w, "ok, but "+note)
		default:
			fmt.Fprintln(w, "ok")
		}
	}
}
