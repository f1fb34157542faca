package grpc

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/internal/rocketmq/strict"
	"github.com/pocketmq/mq/internal/rpc/guard"
	"github.com/pocketmq/mq/internal/rpc/intake"
)

// call is what a handler knows of its request beside the message.
type call struct {
	client    *client
	authority string // the host and port that the client has asked for
	remote    string // the address of its connection
	language  string // of the client, as it names that
}

// answerWeight is how many bytes of memory a byte of an answer takes: its payload and its encoding.
const answerWeight = 2

type callKey struct{}

func callOf(ctx context.Context) call      { return ctx.Value(callKey{}).(call) }
func callerOf(ctx context.Context) *client { return callOf(ctx).client }

// serveCall refuses what it can before any message is read.
func (s *Server) serveCall(w http.ResponseWriter, r *http.Request) {
	if kind := r.Header.Get("Content-Type"); kind != "application/grpc" && kind != "application/grpc+proto" {
		http.Error(w, "this address serves RocketMQ's clients", http.StatusUnsupportedMediaType)
		return
	}
	m, known := s.methods[r.URL.Path]
	if !known {
		_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeUnimplemented, errors.New("there is no such method")))
		return
	}
	account := s.host.Budget.Open(answerWeight)
	defer account.Release()
	if r.URL.Path != telemetryPath { // Its client may be silent for as long as it likes.
		w, r = guard.Pace(w, r, math.MaxInt64)
	}
	r = r.WithContext(quota.With(r.Context(), account))
	body := intake.Reader{Account: account, Type: m.request, MaxBytes: int64(m.maxBytes)}.Frames(r.Context(), r.Body)
	r.Body = body
	err := s.authenticate(r.Header)
	if err == nil && r.URL.Path != telemetryPath {
		err = explainIntake(body.Next())
	}
	s.run(func() {
		var c *client
		if err == nil {
			c, err = s.enter(r.Header.Get("X-Mq-Client-Id"))
		}
		if err != nil {
			refuseAll(err).ServeHTTP(w, r)
			return
		}
		defer s.leave(c)
		m.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, call{c, r.Host, r.RemoteAddr, r.Header.Get("X-Mq-Language")})))
	})
}

// explainIntake gives a code to the failure to read a call's one request.
func explainIntake(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errs.ErrTooLarge):
		return refuse(pb.Code_PAYLOAD_TOO_LARGE, "%w", err)
	}
	return refuse(pb.Code_BAD_REQUEST, "the request has no message")
}

// refuseAll answers any method with a status, and reads nothing.
func refuseAll(err error) http.Handler {
	return connect.NewBidiStreamHandler(pb.ServicePath, func(_ context.Context, stream *connect.BidiStream[pb.Ignored, pb.Reply]) error {
		return stream.Send(&pb.Reply{Status: status(err)})
	}, readLimits(maxRequestBytes))
}

// authorization finds the access key, without the suffix that the Go client gives it, and the signature.
var authorization = regexp.MustCompile(`^MQv2-HMAC-SHA1 Credential=([^/,]*)[^,]*, ?SignedHeaders=x-mq-date-time, ?Signature=([[:xdigit:]]{40})$`)

// authenticate checks a signature. It cannot check its age, since clients label their local time as UTC.
func (s *Server) authenticate(h http.Header) error {
	if len(s.host.Credentials) == 0 {
		return nil
	}
	parts := authorization.FindStringSubmatch(h.Get("Authorization"))
	if parts == nil {
		return refuse(pb.Code_UNAUTHORIZED, "the request is not signed; give the client an access key and its secret")
	}
	secret, known := s.host.Credentials[parts[1]]
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(h.Get("X-Mq-Date-Time")))
	if signature, _ := hex.DecodeString(parts[2]); !hmac.Equal(signature, mac.Sum(nil)) || !known {
		return refuse(pb.Code_UNAUTHORIZED, "the access key is unknown, or the signature is wrong")
	}
	return nil
}

const (
	maxBodyBytes    = strict.MaxBody // which producers are told
	maxSendBytes    = 4 * maxBodyBytes
	maxRequestBytes = 1 << 20 // for every other call
	maxFields       = 1 << 15
)

// readLimits reads messages within the limits, and none that gRPC has compressed, which no official client does.
func readLimits(maxBytes int) connect.HandlerOption {
	codec := intake.Codec{MaxFields: maxFields, ErrTooMany: fmt.Errorf("the request has more than %d fields", maxFields)}
	return connect.WithHandlerOptions(connect.WithReadMaxBytes(maxBytes), connect.WithCompression("gzip", nil, nil), connect.WithCodec(codec))
}
