package grpc_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/storage/memstore"
)

// withSpentBudget runs a test on virtual time, with one connection. Another call has all memory until free is called.
func withSpentBudget(t *testing.T, test func(t *testing.T, r *rig, b *mq.Broker, free func())) {
	synctest.Test(t, func(t *testing.T) {
		b, err := mq.OpenStore(memstore.New(), &mq.Options{MemoryBytes: 16 << 20})
		require.NoError(t, err)
		defer b.Close()
		parts := bridge.Get[mq.Broker, mq.Options]().PartsOf(b)
		s, r := grpc.New(rocketmq.NewHost(t.Context(), parts)), connectTo(t, "localhost:8081")
		defer s.Close()
		r.transport.MaxConnsPerHost = 1
		r.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			s.ServeConn(far)
			return near, nil
		}
		test(t, r, b, spend(t, parts.Budget))
	})
}

func spend(t *testing.T, budget *quota.Budget) (free func()) {
	account := budget.Open(1)
	require.NoError(t, account.Charge(t.Context(), 1<<30, 0))
	require.NoError(t, account.Admit(1, 1<<30))
	return account.Release
}

func TestLargeSendsWaitForMemoryAndHoldUpNothingOnTheirConnection(t *testing.T) {
	withSpentBudget(t, func(t *testing.T, r *rig, _ *mq.Broker, free func()) {
		r.is(pb.Code_OK, r.send(message("first")).Status)
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(make([]byte, 2<<20))
		require.NoError(t, err)
		require.NoError(t, w.Close())

		const sends = 48
		var confirmed atomic.Int64
		var senders sync.WaitGroup
		for i := range sends {
			m := message(fmt.Sprint("large", i))
			m.Body = make([]byte, 512<<10)
			if i == 0 {
				m.Body, m.SystemProperties.BodyEncoding = packed.Bytes(), pb.Encoding_GZIP
			}
			senders.Go(func() {
				res, err := stub[pb.SendMessageResponse, pb.SendMessageRequest](r, "SendMessage").
					CallUnary(t.Context(), connect.NewRequest(&pb.SendMessageRequest{Messages: []*pb.Message{m}}))
				if err == nil && res.Msg.Status.Code == pb.Code_OK {
					confirmed.Add(1)
				}
			})
		}
		time.Sleep(time.Minute)
		r.is(pb.Code_OK, r.send(message("small")).Status)
		require.Zero(t, confirmed.Load())
		free()
		senders.Wait()
		require.EqualValues(t, sends, confirmed.Load())
	})
}

func TestAPollWaitsForMemoryWithoutALease(t *testing.T) {
	withSpentBudget(t, func(t *testing.T, r *rig, b *mq.Broker, free func()) {
		_, err := b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: orders.Name, Body: make([]byte, 1<<20)})
		require.NoError(t, err)
		attempts := make(chan int32, 1)
		go func() {
			defer close(attempts)
			stream, err := stub[pb.ReceiveMessageResponse, pb.ReceiveMessageRequest](r, "ReceiveMessage").CallServerStream(t.Context(), connect.NewRequest(simplePoll()))
			for err == nil && stream.Receive() {
				if m := stream.Msg().Message; m != nil {
					attempts <- m.SystemProperties.DeliveryAttempt
				}
			}
		}()
		time.Sleep(2 * time.Minute)
		require.Empty(t, attempts)
		backlog, err := b.Backlog(t.Context(), billing.Name, orders.Name)
		require.NoError(t, err)
		require.Zero(t, backlog.InFlight)
		free()
		require.EqualValues(t, 1, <-attempts)
		<-attempts
	})
}
