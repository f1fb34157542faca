package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/layout"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/internal/shard/local"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

const defaultPort = "7460"

// variable returns an environment variable without the space or carriage return that a file of settings may leave.
func (a *app) variable(name string) string { return strings.TrimSpace(a.Getenv(name)) }

// checkNewDirectory refuses a path that would make a directory named "~". A shell leaves that in --dir=~/data.
func checkNewDirectory(dir string) error {
	if dir == "~" || strings.HasPrefix(dir, "~/") {
		return fail(exitInvalid, "the shell has not expanded the ~ in %q; write $HOME", dir)
	}
	return nil
}

// statBroker looks for the file that is in every broker's directory. Where it is missing, mq.Open would create a broker.
func statBroker(dir string) error {
	_, err := os.Stat(filepath.Join(dir, pebbledb.MarkerName))
	return err
}

// target says which broker a command works on.
type target struct {
	dir, addr        string
	token, tokenFile string
	caFile           string
	stale            bool
	maxBody          int64
}

func (t *target) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&t.dir, "dir", "", "the broker's `directory` (or POCKETMQ_DIR)")
	flags.StringVar(&t.addr, "addr", "", "a running broker's `address`: host:port or a URL, or several with commas (or POCKETMQ_ADDR)")
	flags.StringVar(&t.token, "token", "", "the access `token` (or POCKETMQ_TOKEN)")
	flags.StringVar(&t.tokenFile, "token-file", "", "a `file` that holds the access token")
	flags.StringVar(&t.caFile, "tls-ca", "", "connect with TLS, and trust the certificates in this PEM `file`")
	flags.BoolVar(&t.stale, "stale", false, "read the own copy of the cluster's node at --addr, which may be behind and needs no leader")
	_ = root.MarkPersistentFlagDirname("dir")
}

// locate returns either a directory that holds a broker, or an address.
func (a *app) locate() (dir, addr string, err error) {
	dir, addr, err = a.choose()
	if dir != "" {
		err = checkBroker(dir)
	}
	return dir, addr, err
}

// choose returns the directory or the address that the user has given. A flag overrides both variables.
func (a *app) choose() (dir, addr string, err error) {
	dir, addr = a.target.dir, a.target.addr
	if dir != "" && addr != "" {
		return "", "", fail(exitInvalid, "give --dir or --addr, not both")
	} else if dir == "" && addr == "" {
		dir, addr = a.variable("POCKETMQ_DIR"), a.variable("POCKETMQ_ADDR")
	}
	switch {
	case dir != "" && addr != "":
		return "", "", fail(exitInvalid, "POCKETMQ_DIR and POCKETMQ_ADDR are both set; choose with --dir or --addr")
	case addr != "":
		addr, err = input.ServerAddresses(addr, defaultPort)
		if err != nil {
			return "", "", fail(exitInvalid, "--addr or POCKETMQ_ADDR: %w", err)
		}
		return "", addr, nil
	case dir == "":
		return "", "", fail(exitInvalid, "which broker? Give --dir DIRECTORY, or --addr HOST:PORT for one that is running")
	case a.target.stale:
		return "", "", fail(exitInvalid, "--stale needs --addr, of a cluster's node that is running")
	}
	return dir, "", nil
}

// checkBroker returns why a directory is not one for a command to open, or nil.
func checkBroker(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fail(exitNotFound, "directory %q does not exist; only 'pocketmq serve' creates a broker", dir)
	}
	if err := refuseShardedNode(dir); err != nil {
		return err
	}
	err := statBroker(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return fail(exitNotFound, "%q holds no broker; only 'pocketmq serve' creates one", dir)
	}
	return err
}

func refuseShardedNode(dir string) error {
	if layout.HasNode(dir) {
		return fail(exitInvalid, "%q belongs to a node of a cluster, and may have only some of its shards; serve it with --node and --peers, and reach it with --addr", dir)
	}
	return nil
}

// opener opens the broker in a directory.
type opener func(dir string, opts *mq.Options) (*mq.Broker, error)

// withBroker calls use with the broker, and closes it.
func (a *app) withBroker(ctx context.Context, open opener, use func(*mq.Broker) error) error {
	dir, addr, err := a.locate()
	if err != nil {
		return err
	}
	var b *mq.Broker
	if addr != "" {
		b, err = a.dial(ctx, addr)
	} else {
		b, err = open(dir, &mq.Options{MaxBodyBytes: int(a.target.maxBody), BacklogAlert: -1, Logger: a.logger(slog.LevelWarn)})
	}
	if dir != "" && errors.Is(err, mq.ErrLocked) {
		return fail(exitLocked, "%q is in use by a running broker; use --addr HOST:PORT to reach it", dir)
	}
	if err != nil {
		return err
	}
	return cmp.Or(use(b), b.Close())
}

// openView opens a directory for looking into. It stores nothing, so a backup keeps its format and its old messages.
func openView(dir string, opts *mq.Options) (*mq.Broker, error) {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	cfg, err := hooks.Configure(opts)
	if err != nil {
		return nil, errs.During("mq", "open", err)
	}
	var view backend.Backend
	if local.Has(dir) {
		view, err = local.Open(dir, local.Config{Engine: cfg, Open: viewEngine, View: true})
	} else {
		view, err = viewEngine(dir, cfg)
	}
	if err != nil {
		return nil, errs.During("mq", "open", err)
	}
	return hooks.Assemble(bridge.Parts{Backend: view, Clock: cfg.Clock, Logger: cfg.Logger}), nil
}

func viewEngine(dir string, cfg engine.Config) (backend.Part, error) {
	store, err := pebblestore.Open(dir, &pebblestore.Options{MemoryBytes: 7 * cfg.CacheBytes, Logger: cfg.Logger})
	if err != nil {
		return nil, err
	}
	view, err := engine.View(store, cfg)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return stillPart{view}, nil
}

// stillPart is a shard that nothing changes, since its directory is locked. So it agrees with the others without being frozen.
type stillPart struct{ backend.Part }

func (stillPart) Freeze(context.Context, string) error { return nil }
func (stillPart) Pin(context.Context, string) error    { return nil }

func (p stillPart) ExportPin(ctx context.Context, _ string) iter.Seq2[storage.Op, error] {
	return p.Export(ctx)
}
