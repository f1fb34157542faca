package remoting_test

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/guard"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/remoting"
	"github.com/pocketmq/mq/mqtest"
)

// tight is a body of which a tight server has room for one.
var tight = strings.Repeat("x", 1<<20)

// startTight serves pipes, on which a write returns once it has been read.
func startTight(t *testing.T, credentials map[string]string) (dial func() *peer) {
	host := rocketmq.NewHost(t.Context(), bridge.Get[mq.Broker, mq.Options]().PartsOf(mqtest.New(t, nil).Broker))
	host.Credentials, host.Budget = credentials, guard.NewBudget(int64(len(tight)), func() error { return rocketmq.ErrBusy })
	s := remoting.New(host)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return func() *peer {
		near, far := net.Pipe()
		s.ServeConn(far)
		return &peer{Conn: near, t: t}
	}
}

// begin writes a send but for its last byte, which finish writes.
func (p *peer) begin(extFields string) (finish func() frame) {
	data := framed(0, `{"code":10,"extFields":`+extFields+`}`, tight)
	write := func(b []byte) {
		_, err := p.Write(b)
		require.NoError(p.t, err)
	}
	write(data[:len(data)-2])
	write(data[len(data)-2 : len(data)-1]) // so all before it has been counted
	return func() frame {
		write(data[len(data)-1:])
		return p.response()
	}
}

func TestConnectionsShareALimitOnRequests(t *testing.T) {
	dial := startTight(t, nil)
	first, second := dial(), dial()
	finish := first.begin(`{"topic":"orders"}`)
	require.Contains(t, second.expect(14, 10, toOrders, tight).Remark, "try again")
	second.expect(0, 10, toOrders, "small")
	require.Zero(t, finish().Code)
	first.expect(0, 105, toOrders, "")
	second.expect(0, 10, toOrders, tight)
}

func TestABodyWithoutAKnownSignerTakesNoRoom(t *testing.T) {
	dial := startTight(t, map[string]string{"key": "sesame"})
	for _, unknown := range []string{`{"AccessKey":"key"}`, `{"AccessKey":"nobody","Signature":"x"}`} {
		finish := dial().begin(unknown)
		known := dial()
		known.expect(16, 10, fields{"AccessKey": "key", "Signature": "wrong"}, tight) // not 14, so it had room
		known.expect(16, 105, nil, "")
		require.Equal(t, 16, finish().Code)
	}
}
