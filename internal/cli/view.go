package cli

import (
	"errors"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend/bridge"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// openView opens a directory for looking into. It stores nothing, so a backup keeps its format and its old messages.
func openView(dir string, opts *mq.Options) (*mq.Broker, error) {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	cfg, err := hooks.Configure(opts)
	if err != nil {
		return nil, errs.During("mq", "open", err)
	}
	store, err := pebblestore.Open(dir, &pebblestore.Options{Logger: cfg.Logger})
	if err != nil {
		return nil, errs.During("mq", "open", err)
	}
	view, err := engine.View(store, cfg)
	if err != nil {
		return nil, errors.Join(errs.During("mq", "open", err), store.Close())
	}
	return hooks.Assemble(bridge.Parts{Backend: view, Clock: cfg.Clock, Logger: cfg.Logger}), nil
}
