package cli_test

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli"
	"github.com/pocketmq/mq/internal/cli/server"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

const beTheCommand = "POCKETMQ_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(beTheCommand) != "" {
		os.Exit(cli.Main())
	}
	m.Run()
}

func TestTheProcessServesUntilSIGTERM(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	t.Parallel()
	home := t.TempDir()
	file := func(name string, content []byte) string {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), content, 0o600))
		return filepath.Join(home, name)
	}
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	defer lender.Close()
	cert := file("cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	key := file("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey))}))
	dir := filepath.Join(home, "new", "data")

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], "serve", "--dir", dir, "--listen", "127.0.0.1:0",
		"--token-file", file("token", []byte("\uFEFFsecret\r\n")), "--tls-cert", cert, "--tls-key", key)
	cmd.Env = append(os.Environ(), beTheCommand+"=1", "GORACE=atexit_sleep_ms=0")
	stdout := must(cmd.StdoutPipe())
	require.NoError(t, cmd.Start())
	url := strings.TrimSpace(strings.TrimPrefix(must(bufio.NewReader(stdout).ReadString('\n')), "Listening on "))

	status := func(path, token string) int {
		request := must(http.NewRequestWithContext(ctx, http.MethodGet, url+path, nil))
		request.SetBasicAuth("", token)
		response, err := lender.Client().Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	require.Equal(t, http.StatusOK, status("/healthz", ""))
	for _, path := range []string{"/", "/metrics"} {
		require.Equal(t, http.StatusUnauthorized, status(path, "wrong"), path)
		require.Equal(t, http.StatusOK, status(path, "secret"), path)
	}
	s := shell{T: t, env: map[string]string{"POCKETMQ_ADDR": strings.TrimPrefix(url, "https://")}}
	s.fails(6, "token", "stats --tls-ca "+cert)
	s.fails(5, "certificate", "stats --token secret --addr "+url)
	s.env["POCKETMQ_TOKEN"] = "secret"
	s.ok("send t kept --tls-ca " + cert)
	s.fails(4, "--addr", "stats --dir "+dir)

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait())
	require.Equal(t, []string{"kept"}, bodies(s.ok("export t --dir "+dir)))
}

type failingStore struct {
	storage.Store
	failure atomic.Pointer[error]
}

func (s *failingStore) Apply(b *storage.Batch, d storage.Durability) error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return s.Store.Apply(b, d)
}

func TestABrokerIsUnhealthyWhileItRecoversAndEndsTheServerIfItCannot(t *testing.T) {
	t.Parallel()
	store := &failingStore{Store: memstore.New()}
	b := must(mq.OpenStore(store, &mq.Options{Logger: quiet}))
	defer b.Close()
	cfg, ended := server.Config{Logger: quiet}, make(chan error)
	srv, handler := must(server.Listen("127.0.0.1:0", cfg)), must(server.NewHandler(b, cfg))
	go func() { ended <- srv.Serve(t.Context(), b) }()
	status := func(url string) int {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
		return w.Code
	}
	require.Equal(t, http.StatusOK, status("http://foreign.test/healthz"))
	require.Equal(t, http.StatusForbidden, status("http://foreign.test/metrics"))

	store.failure.Store(new(errors.New("the disk is busy")))
	_, err := b.DeclareTopic(t.Context(), "t", nil)
	require.Error(t, err)
	require.Equal(t, http.StatusServiceUnavailable, status("http://localhost/healthz"))
	store.failure.Store(nil)
	require.Eventually(t, func() bool { return status("http://localhost/healthz") == http.StatusOK }, time.Minute, 10*time.Millisecond)
	require.Empty(t, ended)

	store.failure.Store(new(fmt.Errorf("%w: the disk is gone", mq.ErrCorrupt)))
	_, err = b.DeclareTopic(t.Context(), "u", nil)
	require.Error(t, err)
	require.ErrorContains(t, <-ended, "the disk is gone")
	require.Equal(t, http.StatusServiceUnavailable, status("http://localhost/healthz"))
}
