package metrics_test

import (
	"crypto/rand"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/metrics"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/remote"
)

// countingListener adds up the bytes that a server writes.
type countingListener struct {
	net.Listener
	written *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, l.written}, err
}

type countingConn struct {
	net.Conn
	written *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func TestWatchingARemoteBrokerTransfersNoScheduledMessage(t *testing.T) {
	served, body := mqtest.New(t, nil), make([]byte, 256<<10)
	_, _ = rand.Read(body) // It must not compress.
	must(served.DeclareSchedule(t.Context(), "nightly", mq.ScheduleConfig{Cron: "@daily", Message: mq.Message{Topic: "reports", Body: body}}))
	var written atomic.Int64
	server := httptest.NewUnstartedServer(must(remote.NewHandler(served.Broker, nil)))
	server.Listener = countingListener{server.Listener, &written}
	server.Start()
	defer server.Close()
	b := must(remote.Dial(t.Context(), server.URL, nil))
	defer b.Close()

	requireValues(t, metrics.NewCollector(b, nil), values{"pocketmq_schedule_failing nightly reports": 0})
	overview := httptest.NewRecorder()
	must(admin.NewHandler(b, nil)).ServeHTTP(overview, httptest.NewRequest(http.MethodGet, "http://localhost/", nil))
	require.Equal(t, http.StatusOK, overview.Code)
	require.Less(t, written.Load(), int64(16<<10))
}
