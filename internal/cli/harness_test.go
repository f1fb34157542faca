package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli"
	"github.com/pocketmq/mq/internal/cli/server"
	"github.com/pocketmq/mq/storage/memstore"
)

var quiet = slog.New(slog.DiscardHandler)

// shell runs commands on one broker.
type shell struct {
	*testing.T
	env    map[string]string
	served *mq.Broker // nil on a directory
}

func onDir(t *testing.T) shell {
	s := shell{T: t, env: map[string]string{"POCKETMQ_DIR": t.TempDir()}}
	s.with(func(*mq.Broker) {})
	return s
}

func onAddr(t *testing.T, opts *mq.Options) shell {
	b, err := mq.OpenStore(memstore.New(), opts)
	require.NoError(t, err)
	handler, err := server.NewHandler(b, server.Config{Logger: quiet})
	require.NoError(t, err)
	web := httptest.NewServer(handler)
	t.Cleanup(func() {
		require.NoError(t, b.Close())
		web.Close()
	})
	return shell{t, map[string]string{"POCKETMQ_ADDR": web.URL}, b}
}

func onBoth(t *testing.T, test func(shell)) {
	t.Parallel()
	t.Run("dir", func(t *testing.T) {
		t.Parallel()
		test(onDir(t))
	})
	t.Run("addr", func(t *testing.T) {
		t.Parallel()
		test(onAddr(t, nil))
	})
}

// with reaches the broker through the library.
func (s shell) with(use func(*mq.Broker)) {
	b := s.served
	if b == nil {
		b = must(mq.Open(s.env["POCKETMQ_DIR"], nil))
		defer b.Close()
	}
	use(b)
}

type result struct {
	code     int
	out, err string
}

// exec runs a command line, whose arguments have no spaces. P's missing streams are filled in.
func (s shell) exec(ctx context.Context, p cli.Process, line string) result {
	var out, errOut bytes.Buffer
	p.Args, p.Stderr, p.Getenv = strings.Fields(line), &errOut, func(name string) string { return s.env[name] }
	if p.Stdout == nil {
		p.Stdout = &out
	}
	if p.Stdin == nil {
		p.Stdin = strings.NewReader("")
	}
	code := cli.Run(ctx, p)
	return result{code, out.String(), errOut.String()}
}

func (s shell) pipe(stdin, line string) result {
	return s.exec(s.Context(), cli.Process{Stdin: strings.NewReader(stdin)}, line)
}

func (s shell) ok(line string) string {
	s.Helper()
	r := s.pipe("", line)
	require.Zero(s, r.code, "%s: %s", line, r.err)
	return r.out
}

func (s shell) fails(code int, text, line string) {
	s.Helper()
	r := s.pipe("", line)
	require.Equal(s, code, r.code, "%s: %s", line, r.err)
	require.Contains(s, r.err, text, line)
}

func (s shell) send(ms ...mq.Message) (sent []mq.SendResult) {
	s.with(func(b *mq.Broker) { sent = must(b.NewProducer(nil).SendBatch(s.Context(), ms)) })
	return sent
}

// bodies returns the text bodies in JSON Lines.
func bodies(lines string) (all []string) {
	for line := range strings.Lines(lines) {
		var m struct{ Body string }
		must(0, json.Unmarshal([]byte(line), &m))
		all = append(all, m.Body)
	}
	return all
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
