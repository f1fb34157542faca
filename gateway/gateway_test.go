package gateway_test

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// askRoute sends a remoting frame, and returns the answer.
func askRoute(conn net.Conn) (string, error) {
	header := `{"code":105,"opaque":1,"extFields":{"topic":"orders"}}`
	frame := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(4+len(header))), uint32(len(header)))
	var size uint32
	if _, err := conn.Write(append(frame, header...)); err != nil {
		return "", err
	} else if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, int64(size)))
	return string(answer), err
}

func connect(t *testing.T, addr string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestRequireTLSDropsPlaintextAndRoutesNameTheAdvertisedAddress(t *testing.T) {
	addr := gatewaytest.Start(t, mqtest.New(t, nil).Broker, &gateway.Options{RequireTLS: true, Advertise: "127.0.0.1:1"})
	_, err := askRoute(connect(t, addr))
	require.Error(t, err)
	route, err := askRoute(tls.Client(connect(t, addr), &tls.Config{InsecureSkipVerify: true}))
	require.NoError(t, err)
	require.Contains(t, route, `"127.0.0.1:1"`)
}

func TestCloseDropsClientsAndLeavesTheBrokerOpen(t *testing.T) {
	b := mqtest.New(t, nil)
	s, err := gateway.Listen(b.Broker, "127.0.0.1:0", nil)
	require.NoError(t, err)
	silent, active := connect(t, s.Addr()), connect(t, s.Addr())
	_, err = askRoute(active)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	require.NoError(t, s.Close())
	for _, conn := range []net.Conn{silent, active} {
		_, err = askRoute(conn)
		require.Error(t, err)
	}
	require.NoError(t, b.Err())
}

func TestListenRefusesBadArguments(t *testing.T) {
	b := mqtest.New(t, nil).Broker
	for cause, c := range map[string]struct {
		addr string
		opts gateway.Options
	}{
		"needs credentials": {addr: ":0"},
		"missing port":      {addr: "127.0.0.1"},
		"secret is empty":   {"127.0.0.1:0", gateway.Options{Credentials: map[string]string{"shop": ""}}},
		"Advertise":         {"127.0.0.1:0", gateway.Options{Advertise: "http://localhost"}},
		"not a loopback":    {"127.0.0.1:0", gateway.Options{AlsoListen: []string{":0"}}},
	} {
		_, err := gateway.Listen(b, c.addr, &c.opts)
		require.ErrorIs(t, err, mq.ErrInvalid, cause)
		require.ErrorContains(t, err, cause)
	}
}

func TestListenRefusesOptionsThatNoClientCouldUse(t *testing.T) {
	b := mqtest.New(t, nil).Broker
	for _, opts := range []gateway.Options{
		{Advertise: "localhost:"}, {Advertise: ":9876"}, {Advertise: "localhost:mq"}, {Advertise: "localhost:0"}, {Advertise: "localhost:65536"},
		{TLS: &tls.Config{MinVersion: tls.VersionTLS13}},
	} {
		s, err := gateway.Listen(b, "127.0.0.1:0", &opts)
		if err == nil {
			require.NoError(t, s.Close())
		}
		require.ErrorIs(t, err, mq.ErrInvalid, "%+v", opts)
	}
}
