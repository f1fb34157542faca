package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/guard"
	"github.com/pocketmq/mq/remote"
)

const (
	// markerFile is in every broker's directory. Where it is missing, mq.Open would create a broker.
	markerFile    = "POCKETMQ"
	maxTokenBytes = 4096
	byteOrderMark = "\uFEFF"
	// reconnectFor is how long a call waits for a server that has gone away.
	reconnectFor = 10 * time.Second
)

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

// locate returns either a directory that holds a broker, or an address. A flag overrides both variables.
func (a *app) locate() (dir, addr string, err error) {
	dir, addr = a.target.dir, a.target.addr
	if dir != "" && addr != "" {
		return "", "", fail(exitInvalid, "give --dir or --addr, not both")
	} else if dir == "" && addr == "" {
		dir, addr = a.Getenv("POCKETMQ_DIR"), a.Getenv("POCKETMQ_ADDR")
	}
	switch {
	case dir != "" && addr != "":
		return "", "", fail(exitInvalid, "POCKETMQ_DIR and POCKETMQ_ADDR are both set; choose with --dir or --addr")
	case addr != "":
		return "", addr, nil
	case dir == "":
		return "", "", fail(exitInvalid, "which broker? Give --dir DIRECTORY, or --addr HOST:PORT for one that is running")
	case a.target.stale:
		return "", "", fail(exitInvalid, "--stale needs --addr, of a cluster's node that is running")
	}
	if _, err = os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return "", "", fail(exitNotFound, "directory %q does not exist; only 'pocketmq serve' creates a broker", dir)
	}
	if _, err = os.Stat(filepath.Join(dir, markerFile)); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", "", fail(exitNotFound, "%q holds no broker; only 'pocketmq serve' creates one", dir)
	}
	return dir, "", err
}

// withBroker calls use with the broker, and closes it.
func (a *app) withBroker(ctx context.Context, use func(*mq.Broker) error) error {
	dir, addr, err := a.locate()
	if err != nil {
		return err
	}
	var b *mq.Broker
	if addr != "" {
		b, err = a.dial(ctx, addr)
	} else if b, err = mq.Open(dir, &mq.Options{
		MaxBodyBytes: int(a.target.maxBody), BacklogAlert: -1,
		Logger: a.logger(slog.LevelWarn),
	}); errors.Is(err, mq.ErrLocked) {
		err = fail(exitLocked, "%q is in use by a running broker; use --addr HOST:PORT to reach it", dir)
	}
	if err != nil {
		return err
	}
	return cmp.Or(use(b), b.Close())
}

// action is the work of a command.
type action func(ctx context.Context, b *mq.Broker, args []string) error

// command returns a command that runs on the broker. Use names its arguments, which are checked and completed.
func (a *app) command(use, short string, run action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: checkArgs, ValidArgsFunction: a.completeArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withBroker(cmd.Context(), func(b *mq.Broker) error { return run(cmd.Context(), b, args) })
		},
	}
}

// dial connects to a running broker, or with --stale to a member's own copy.
func (a *app) dial(ctx context.Context, addrs string) (*mq.Broker, error) {
	opts, err := a.dialOptions(addrs)
	if err != nil {
		return nil, err
	}
	b, err := dial(ctx, addrs, opts)
	if err != nil || !opts.Stale {
		return b, err
	}
	stats, err := b.Stats(ctx)
	if err == nil && !stats.Stale { // a single broker would ignore the option, and take writes
		err = fmt.Errorf("--stale: %w", errSingle)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	a.noteStale(stats)
	return b, nil
}

func dial(ctx context.Context, addrs string, opts remote.Options) (*mq.Broker, error) {
	b, err := remote.Dial(ctx, addrs, &opts)
	if errors.Is(err, mq.ErrDenied) && opts.Token == "" {
		err = fmt.Errorf("%w (a token goes in --token-file, --token or POCKETMQ_TOKEN)", err)
	}
	return b, err
}

func (a *app) dialOptions(addrs string) (opts remote.Options, err error) {
	opts = remote.Options{RetryFor: reconnectFor, Stale: a.target.stale, Logger: a.logger(slog.LevelWarn)}
	if opts.Token, err = a.token(); err != nil || a.target.caFile == "" {
		return opts, err
	} else if strings.Contains(strings.ToLower(addrs), "http://") {
		return opts, fail(exitInvalid, "--tls-ca needs an address with https://, or with no scheme")
	}
	opts.TLS = new(tls.Config)
	opts.TLS.RootCAs, err = readRoots(a.target.caFile)
	return opts, err
}

func readRoots(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fail(exitInvalid, "--tls-ca: %q holds no PEM certificate", file)
	}
	return roots, nil
}

// token returns the access token, which is empty if none is given.
func (a *app) token() (string, error) {
	source, text := "POCKETMQ_TOKEN", a.Getenv("POCKETMQ_TOKEN")
	switch t := a.target; {
	case t.token != "" && t.tokenFile != "":
		return "", fail(exitInvalid, "give --token or --token-file, not both")
	case t.token != "":
		source, text = "--token", t.token
	case t.tokenFile != "":
		f, err := os.Open(t.tokenFile)
		if err != nil {
			return "", fmt.Errorf("--token-file: %w", err)
		}
		defer f.Close()
		content, err := io.ReadAll(io.LimitReader(f, maxTokenBytes+1))
		if err != nil {
			return "", fmt.Errorf("--token-file: %w", err)
		}
		source, text = t.tokenFile, string(content)
	case text == "":
		return "", nil
	}
	token := strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
	if token == "" || len(text) > maxTokenBytes {
		return "", fail(exitInvalid, "%s: a token needs 1 to %d characters", source, maxTokenBytes)
	} else if err := guard.CheckToken(token); err != nil {
		return "", fmt.Errorf("%s: %w", source, err)
	}
	return token, nil
}
