package generate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/pocketmq/mq/internal/rpc/wire"
)

// effects says, by an RPC's idempotency level, what the client does if it cannot learn the call's outcome.
var effects = map[descriptorpb.MethodOptions_IdempotencyLevel]string{
	descriptorpb.MethodOptions_NO_SIDE_EFFECTS:     "reads",
	descriptorpb.MethodOptions_IDEMPOTENT:          "repeatable",
	descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN: "final",
}

// A call has the RPC of its name, with or without "Get" or "List" before it. Each parameter has the request's field of its
// name, and there is at most one result beside the error. Any other call needs both of its ends written by hand.
func TestTheNetworkIsUpToDate(t *testing.T) {
	client, server := newTarget(t, "rpc/client", "c *Client"), newTarget(t, "rpc/server", "s *server")
	for _, c := range callsOf(t, "backend.go") {
		if !client.has(c.name) {
			addEnds(t, client, server, c, "s.backend", "")
		}
	}
	for _, c := range callsOf(t, "shard.go", "Sharing", "Coordinating") {
		if !client.has(c.name) {
			addEnds(t, client, server, c, "s.shard", "if s.shard == nil {\nreturn nil, errNoShard\n}\n")
		}
	}
	client.check(t)
	server.check(t)
}

func rpcOf(t *testing.T, c call) protoreflect.MethodDescriptor {
	rpcs := wire.File_pocketmq_v1_broker_proto.Services().ByName("Broker").Methods()
	for _, prefix := range []string{"", "Get", "List"} {
		if rpc := rpcs.ByName(protoreflect.Name(prefix + c.name)); rpc != nil {
			return rpc
		}
	}
	require.FailNow(t, "broker.proto has no RPC for "+c.name)
	return nil
}

// addEnds takes what the server calls, and the code that it runs first.
func addEnds(t *testing.T, client, server *target, c call, callee, checks string) {
	require.LessOrEqual(t, len(c.results), 2, "the results of %s", c.name)
	rpc := rpcOf(t, c)
	var fields []string
	args := []string{"ctx"}
	for _, p := range c.params {
		field := rpc.Input().Fields().ByJSONName(p.name)
		require.NotNil(t, field, "%s has no field for the parameter %s of %s", rpc.Input().Name(), p.name, c.name)
		name := strings.ToUpper(p.name[:1]) + p.name[1:]
		sent, received := p.name, "req.Get"+name+"()"
		switch {
		case p.typ == "record.ID":
			checks += fmt.Sprintf("%s, err := backend.ParseID(%s)\nif err != nil {\nreturn nil, err\n}\n", p.name, received)
			sent, received = p.name+".String()", p.name
		case p.typ == "int":
			sent, received = "wire.Narrow("+sent+")", "int("+received+")"
		case field.Message() != nil:
			sent = fmt.Sprintf("wire.To[wire.%s](%s)", field.Message().Name(), p.name)
			received = fmt.Sprintf("wire.From[%s](%s)", p.typ, received)
		}
		fields = append(fields, name+": "+sent)
		args = append(args, received)
	}

	effect := effects[rpc.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel()]
	request := fmt.Sprintf("ctx, c, %s, wire.BrokerClient.%s, &wire.%s{%s}", effect, rpc.Name(), rpc.Input().Name(), list(fields))
	invocation, convert := fmt.Sprintf("invokeOnly(%s)", request), "nothing"
	switch result := c.results[0]; {
	case len(c.results) == 1:
		require.EqualValues(t, "Nothing", rpc.Output().Name(), "the response of %s", c.name)
	case result == "int" || result == "int64":
		require.EqualValues(t, "Count", rpc.Output().Name(), "the response of %s", c.name)
		invocation, convert = fmt.Sprintf("counted[%s](invoke(%s))", result, request), "count"
	default:
		require.Regexp(t, `^(\[\])?(backend|mqtype)\.`, result, "%s must return a struct, a list or an integer", c.name)
		invocation = fmt.Sprintf("plain[%s](invoke(%s))", result, request)
		convert = fmt.Sprintf("wired[wire.%s]", rpc.Output().Name())
	}
	client.add(c.signature(), "return "+invocation)
	server.add(
		fmt.Sprintf("%s(ctx context.Context, req *wire.%s) (*wire.%s, error)", rpc.Name(), rpc.Input().Name(), rpc.Output().Name()),
		fmt.Sprintf("%sreturn %s(%s.%s(%s))", checks, convert, callee, c.name, list(args)))
}
