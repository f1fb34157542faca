package remoting_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/remoting"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// piped is a server whose connections are pipes, so that its real time can be a bubble's.
type piped struct {
	serve  func(net.Conn)
	end    func()
	host   *rocketmq.Host
	broker *mq.Broker
	t      *testing.T
}

func inBubble(t *testing.T, test func(*testing.T, piped)) { inBubbleOn(t, memstore.New(), nil, test) }

func inBubbleOn(t *testing.T, store storage.Store, opts *mq.Options, test func(*testing.T, piped)) {
	synctest.Test(t, func(t *testing.T) {
		b, err := mq.OpenStore(store, opts)
		require.NoError(t, err)
		defer b.Close()
		life, end := context.WithCancel(t.Context())
		host := rocketmq.NewHost(life, bridge.Get[mq.Broker, mq.Options]().PartsOf(b))
		var serving sync.WaitGroup
		server := remoting.New(host)
		serve := func(conn net.Conn) { serving.Go(func() { server.Serve(life, conn) }) }
		defer host.Checks.Wait()
		defer serving.Wait()
		defer end()
		test(t, piped{serve, end, host, b, t})
	})
}

func (s piped) dial() *peer {
	client, server := net.Pipe()
	s.serve(server)
	return &peer{Conn: client, t: s.t}
}

// member returns a peer that has had the rebalance which follows its first heartbeat.
func (s piped) member(name string) *peer {
	p := s.dial()
	p.post(frame{Code: 34, body: heartbeat(name, "TAG", "*")})
	require.ElementsMatch(s.t, []int{0, 40}, []int{p.read().Code, p.read().Code})
	return p
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestSilentAndSlowPeersAreDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		require.Equal(t, 2*time.Minute, timed(s.member("silent").requireDropped))

		slow := s.dial()
		_, err := slow.Write([]byte{0, 255, 255, 255, 0})
		require.NoError(t, err)
		require.Equal(t, 30*time.Second, timed(slow.requireDropped))

		deaf, other := s.member("deaf"), s.member("other")
		deaf.post(frame{Code: 105, Fields: toOrders})
		require.Equal(t, 30*time.Second, timed(func() { require.Equal(t, 40, other.read().Code) }))
		require.Equal(t, []string{"other"}, other.members())
	})
}

func TestUnsignedRequestsDoNotKeepAConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		s.host.Credentials = map[string]string{"key": "sesame"}
		p := s.dial()
		time.Sleep(time.Minute)
		p.expect(16, 105, toOrders, "")
		require.Equal(t, time.Minute, timed(p.requireDropped))
	})
}

func TestUnsignedFramesThatRunTogetherDoNotKeepAConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		s.host.Credentials = map[string]string{"key": "sesame"}
		p, oneWay := s.dial(), framed(0, `{"code":105,"flag":2}`, "")
		_, err := p.Write(oneWay[:1])
		for i := 0; i < 13 && err == nil; i++ { // each write ends one frame, and begins the next
			time.Sleep(11 * time.Second)
			_, err = p.Write(slices.Concat(oneWay[1:], oneWay[:1]))
		}
		require.ErrorIs(t, err, io.ErrClosedPipe)
	})
}

func TestPullWaitsBrieflyUntilTheClientHasCommitted(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		p, producer := s.member("one"), s.dial()
		p.post(frame{Code: 11, Fields: waitingPull(0, 0)})
		time.Sleep(time.Second)
		producer.expect(0, 10, toOrders, "a")
		require.Zero(t, timed(func() { require.Equal(t, "1", p.response().Fields["nextBeginOffset"]) }))

		var waits []time.Duration
		for range 20 {
			waits = append(waits, timed(func() { p.expect(19, 11, waitingPull(1, 0), "") }))
		}
		require.IsNonDecreasing(t, waits)
		require.Equal(t, []time.Duration{2 * time.Millisecond, time.Second}, []time.Duration{waits[0], waits[19]})
		require.Equal(t, 20*time.Second, timed(func() { p.expect(19, 11, waitingPull(1, 1), "") }))
	})
}

func TestClientWithAnotherFilterJoinsAsSoonAsTheOldOneHasLeft(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		old, updated := s.dial(), s.dial()
		old.expect(0, 34, nil, heartbeat("old", "TAG", "paid"))
		updated.expect(1, 34, nil, heartbeat("new", "TAG", "shipped"))
		require.Equal(t, 40, updated.read().Code)
		updated.expect(1, 38, ofOrders, "")
		require.NoError(t, old.Close())
		require.Equal(t, time.Second, timed(func() { require.Equal(t, 40, updated.read().Code) }))
		require.Equal(t, []string{"new"}, updated.members())
	})
}

func TestUnchangedHeartbeatCausesNoRebalance(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		p := s.member("one")
		p.post(frame{Code: 34, body: heartbeat("one", "TAG", "*")})
		require.Zero(t, p.read().Code)
		require.NoError(t, p.SetReadDeadline(time.Now().Add(time.Minute)))
		_, err := p.Read(make([]byte, 1))
		require.ErrorContains(t, err, "timeout")
	})
}

func TestCommitsAreAppliedAfterThePeerHasHungUp(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		p := s.member("one")
		p.expect(0, 10, toOrders, "a")
		commit := framed(0, `{"code":15,"extFields":{"consumerGroup":"billing","topic":"orders","queueId":"0","commitOffset":"1"}}`, "")
		_, err := p.Write(append(framed(0, `{"code":206}`, ""), commit...))
		require.NoError(t, err)
		require.NoError(t, p.Close())
		time.Sleep(time.Second)
		require.Equal(t, "1", s.member("two").expect(0, 14, ofOrders, "").Fields["offset"])
	})
}

func TestSendThatWaitsForRoomGivesUp(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		_, err := s.broker.DeclareTopic(t.Context(), "orders", &mq.TopicConfig{MaxBytes: 1 << 20, WhenFull: mq.BlockWhenFull})
		require.NoError(t, err)
		p, body := s.member("one"), string(make([]byte, 600<<10))
		p.expect(0, 10, toOrders, body)
		require.Equal(t, 3*time.Second, timed(func() { p.expect(14, 10, toOrders, body) }))
	})
}

func TestCloseAnswersOpenPulls(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		p := s.member("one")
		p.post(frame{Code: 11, Fields: waitingPull(0, 0)})
		synctest.Wait()
		s.end()
		require.Equal(t, 14, p.response().Code)
		p.expect(14, 11, waitingPull(0, 0), "")
		require.Less(t, timed(p.requireDropped), time.Second)
		require.Zero(t, timed(s.dial().requireDropped))
	})
}

func TestSendsThatArriveTogetherKeepTheirOrderAndTheirOwnOutcomes(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		send := func(code int, topic, properties, body string) []byte {
			return framed(0, fmt.Sprintf(`{"code":%d,"extFields":{"topic":%q,"queueId":"0","properties":"%s"}}`, code, topic, properties), body)
		}
		plain, illegal := send(10, "orders", "", "a"), send(10, "orders", `TAGS\u0001 a`, "a")
		p := s.dial()
		_, err := p.Write(slices.Concat(
			plain, send(320, "orders", "", batchEntry("a", "")+batchEntry("b", "")), plain, send(10, "other", "", "a"),
			plain, illegal, plain, send(30, "orders", "", ""), plain, plain[:9],
		))
		require.NoError(t, err)
		var got []string
		for range 9 {
			f := p.response()
			got = append(got, fmt.Sprint(f.Code, " at ", f.Fields["queueOffset"], f.Fields["offset"]))
		}
		require.Equal(t, []string{"0 at 0", "0 at 1", "0 at 3", "0 at 0", "0 at 4", "13 at ", "0 at 5", "0 at 6", "0 at 6"}, got)
	})
}
