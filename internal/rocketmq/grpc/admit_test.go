package grpc_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

func signed(key, secret, date, hex string) string {
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(date))
	return fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature="+hex, key, mac.Sum(nil))
}

func TestSignatures(t *testing.T) {
	const date, later = "20200102T030405Z", "20200102T030406Z"
	r, open := newRig(t, &gateway.Options{Credentials: map[string]string{"shop": "s3cret"}}), newRig(t, nil)
	for name, c := range map[string]struct {
		want    pb.Code
		headers []string
	}{
		"Java":           {pb.Code_OK, []string{signed("shop", "s3cret", date, "%X")}},
		"Go":             {pb.Code_OK, []string{signed("shop//Rocketmq", "s3cret", date, "%x")}},
		"Go's retry":     {pb.Code_OK, []string{signed("shop", "s3cret", date, "%x"), signed("shop", "s3cret", later, "%x")}},
		"unsigned":       {pb.Code_UNAUTHORIZED, nil},
		"wrong secret":   {pb.Code_UNAUTHORIZED, []string{signed("shop", "guess", date, "%x")}},
		"another date":   {pb.Code_UNAUTHORIZED, []string{signed("shop", "s3cret", later, "%x")}},
		"unknown, empty": {pb.Code_UNAUTHORIZED, []string{signed("", "", date, "%x")}},
	} {
		t.Log(name)
		r.header["Authorization"], r.header["X-Mq-Date-Time"] = c.headers, []string{date, later}
		r.is(c.want, r.send(message("id")).Status)
		_, reply := r.telemetry(producerSettings())
		r.is(c.want, reply.Status)
		open.header = r.header.Clone()
		open.is(pb.Code_OK, open.send(message("id")).Status)
	}
	require.Len(t, r.Sent(orders.Name), 3)
}

func TestUnsupportedRequestsAreRefused(t *testing.T) {
	r := newRig(t, nil)
	for _, method := range []string{"PullMessage", "UpdateOffset", "GetOffset", "QueryOffset", "SyncLiteSubscription"} {
		r.is(pb.Code_NOT_IMPLEMENTED, call[pb.Reply](r, method, &pb.Ignored{}).Status)
	}
	_, reply := r.telemetry(&pb.Settings{ClientType: 5})
	r.is(pb.Code_NOT_IMPLEMENTED, reply.Status)
	r.is(pb.Code_CLIENT_ID_REQUIRED, call[pb.Reply](r.as(""), "Heartbeat", &pb.Ignored{}).Status)

	_, err := stub[pb.Reply, pb.Ignored](r, "Other").CallUnary(t.Context(), connect.NewRequest(&pb.Ignored{}))
	require.Equal(t, connect.CodeUnimplemented, connect.CodeOf(err))
	_, err = stub[pb.Reply, pb.Ignored](r, "Heartbeat", connect.WithSendGzip()).CallUnary(t.Context(), connect.NewRequest(&pb.Ignored{}))
	require.Equal(t, connect.CodeUnimplemented, connect.CodeOf(err))
	_, err = stub[pb.Reply, pb.Ignored](r, "Heartbeat", connect.WithProtoJSON()).CallUnary(t.Context(), connect.NewRequest(&pb.Ignored{}))
	require.ErrorContains(t, err, "415")
}

// post returns the first message of the answer to any bytes, and gRPC's status.
func (r *rig) post(method string, body io.Reader) (reply *pb.Reply, grpcStatus string) {
	req, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, "http://"+r.addr+pb.ServicePath+method, body)
	require.NoError(r.t, err)
	req.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Timeout": {"5S"}}
	res, err := r.Do(req)
	require.NoError(r.t, err)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	require.NoError(r.t, err)
	reply = new(pb.Reply)
	if len(data) > 0 {
		require.NoError(r.t, proto.Unmarshal(data[5:][:binary.BigEndian.Uint32(data[1:])], reply))
	}
	return reply, res.Header.Get("Grpc-Status") + res.Trailer.Get("Grpc-Status")
}

func framed(size int, data []byte) io.Reader {
	return bytes.NewReader(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), data...))
}

func TestOversizedRequestsAreRefusedAndHarmNoOther(t *testing.T) {
	r := newRig(t, nil)
	reply, _ := r.post("SendMessage", framed(1<<30, nil))
	r.is(pb.Code_PAYLOAD_TOO_LARGE, reply.Status)
	for _, method := range []string{"QueryRoute", "Telemetry"} {
		reply, _ = r.post(method, framed(2<<20, nil))
		r.is(pb.Code_PAYLOAD_TOO_LARGE, reply.Status)
	}

	m := message("id")
	m.SystemProperties.Keys = make([]string, 1<<16)
	_, err := stub[pb.Reply, pb.SendMessageRequest](r, "SendMessage").CallUnary(t.Context(), connect.NewRequest(&pb.SendMessageRequest{Messages: []*pb.Message{m}}))
	require.ErrorContains(t, err, "more than 32768 fields")
	r.is(pb.Code_BAD_REQUEST, r.ack(strings.Split(strings.Repeat(",", 1024), ",")...).Status)
	r.is(pb.Code_OK, r.send(message("id")).Status)
}

func FuzzEveryRequestIsAnswered(f *testing.F) {
	methods := pb.File_pocketmq_rocketmq_calls_proto.Services().Get(0).Methods()
	for _, seed := range []proto.Message{
		&pb.Ignored{}, &pb.SendMessageRequest{Messages: []*pb.Message{message("id")}}, simplePoll(),
		&pb.TelemetryCommand{Settings: pushSettings()}, &pb.QueryAssignmentRequest{Topic: orders, Group: billing},
		&pb.AckMessageRequest{Group: billing, Topic: orders, Entries: []*pb.AckMessageEntry{{ReceiptHandle: strings.Repeat("1", 41)}}},
	} {
		data, err := proto.Marshal(seed)
		require.NoError(f, err)
		for i := range methods.Len() {
			f.Add(uint8(i), data)
		}
	}
	f.Fuzz(func(t *testing.T, method uint8, data []byte) {
		name := string(methods.Get(int(method) % methods.Len()).Name())
		switch reply, grpcStatus := newRig(t, nil).post(name, framed(len(data), data)); {
		case grpcStatus != "0":
			require.Equal(t, "3", grpcStatus, "only a message that cannot be decoded fails the call itself")
		case name != "Telemetry":
			require.NotContains(t, []pb.Code{pb.Code_CODE_UNSPECIFIED, pb.Code_INTERNAL_SERVER_ERROR}, reply.Status.GetCode())
		}
	})
}
