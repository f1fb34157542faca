package remoting_test

import (
	"bytes"
	"compress/zlib"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend/quota"
)

// tight is a body of which a tight budget has room for one.
var tight = strings.Repeat("x", 1<<20)

func tightBudget() *quota.Budget { return quota.New(6 << 20) }

// begin writes a send but for its last byte, which finish writes. On a pipe, a write returns once it has been read.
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

func TestASendWaitsForMemoryForAsLongAsItsClientWould(t *testing.T) {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, err := w.Write([]byte(tight))
	require.NoError(t, err)
	require.NoError(t, w.Close())

	inBubble(t, func(t *testing.T, s piped) {
		s.host.Budget = tightBudget()
		first, second := s.dial(), s.dial()
		finish := first.begin(`{"topic":"orders"}`)
		require.Equal(t, 3*time.Second, timed(func() { require.Contains(t, second.expect(14, 10, toOrders, tight).Remark, "try again") }))
		require.Contains(t, second.expect(14, 10, fields{"topic": "orders", "sysFlag": "1"}, packed.String()).Remark, "try again")
		require.Zero(t, timed(func() { second.expect(0, 10, toOrders, "small") }))

		codes := make(chan int)
		time.AfterFunc(time.Second, func() { codes <- finish().Code })
		require.Equal(t, time.Second, timed(func() { second.expect(0, 10, toOrders, tight) }))
		require.Zero(t, <-codes)
	})
}

func TestABodyWithoutAKnownSignerTakesNoRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		s.host.Budget, s.host.Credentials = tightBudget(), map[string]string{"key": "sesame"}
		for _, unknown := range []string{`{"AccessKey":"key"}`, `{"AccessKey":"nobody","Signature":"x"}`} {
			finish := s.dial().begin(unknown)
			known := s.dial()
			known.expect(16, 10, fields{"AccessKey": "key", "Signature": "wrong"}, tight) // not 14, so it had room
			known.expect(16, 105, nil, "")
			require.Equal(t, 16, finish().Code)
		}
	})
}

func TestAPullWaitsForMemory(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		s.host.Budget = tightBudget()
		p := s.member("one")
		p.expect(0, 10, fields{"topic": "orders", "queueId": "0"}, tight)
		other := s.host.Budget.Open(1)
		require.NoError(t, other.Admit(1, 1<<30))
		time.AfterFunc(5*time.Second, other.Release)
		pull := fields{"consumerGroup": "billing", "topic": "orders", "queueId": "0", "queueOffset": "0", "maxMsgNums": "32"}
		require.Equal(t, 5*time.Second, timed(func() { require.Contains(t, p.expect(0, 11, pull, "").body, tight) }))
	})
}
