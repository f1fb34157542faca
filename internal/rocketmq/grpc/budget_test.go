package grpc_test

import (
	"context"
	"net"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/guard"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/mqtest"
)

func TestASendBeyondTheGatewaysBudgetIsUnavailable(t *testing.T) {
	host := rocketmq.NewHost(t.Context(), bridge.Get[mq.Broker, mq.Options]().PartsOf(mqtest.New(t, nil).Broker))
	host.Budget = guard.NewBudget(1<<20, func() error { return rocketmq.ErrBusy })
	s, r := grpc.New(host), connectTo(t, "localhost:8081")
	defer s.Close()
	r.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		s.ServeConn(far)
		return near, nil
	}
	m := message("id")
	m.Body = make([]byte, 1<<20)
	_, err := stub[pb.SendMessageResponse, pb.SendMessageRequest](r, "SendMessage").
		CallUnary(t.Context(), connect.NewRequest(&pb.SendMessageRequest{Messages: []*pb.Message{m, m}}))
	require.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))
	require.ErrorContains(t, err, "try again")
	r.is(pb.Code_OK, r.send(m).Status)
	r.is(pb.Code_OK, r.send(m).Status)
}
