package grpc_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/mqtest"
)

func TestClientWithoutASessionLastsWhileItCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtest.New(t, nil)
		server := grpc.New(rocketmq.NewHost(t.Context(), bridge.Get[mq.Broker, mq.Options]().PartsOf(b.Broker)))
		defer func() { require.NoError(t, server.Close()) }()
		r := connectTo(t, "127.0.0.1:1")
		r.Broker, r.transport.DialContext = b, func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			server.ServeConn(far)
			return near, nil
		}
		r.send(message("id"))
		r.receiveOne(pushPoll(""))
		for range 10 {
			time.Sleep(10 * time.Second)
			r.is(pb.Code_OK, call[pb.Reply](r, "Heartbeat", &pb.Ignored{}).Status)
		}
		require.Equal(t, []string{"one"}, r.consumers())
		time.Sleep(31 * time.Second)
		require.Empty(t, r.consumers())
		require.Equal(t, "id", r.as("two").receiveOne(pushPoll("")).MessageId)
	})
}
