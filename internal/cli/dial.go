package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/rpc/guard"
	"github.com/pocketmq/mq/remote"
)

const (
	maxTokenBytes = 4096
	byteOrderMark = "\uFEFF"
	// reconnectFor is how long a call waits for a server that has gone away.
	reconnectFor = 10 * time.Second
)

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
	opts.Token, err = a.token()
	if err != nil || a.target.caFile == "" {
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
