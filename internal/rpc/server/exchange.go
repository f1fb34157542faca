package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/intake"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// How many bytes of memory a byte of an answer takes: its payload and its encoding, which for JSON is made in steps.
const binaryWeight, jsonWeight = 2, 4

// How long a request of a session waits for memory before its client is told to ask again. That has to be sooner than
// the client takes the silence for a failure. Under HTTP/2 it has to be sooner than the session would end, since a
// request that is not being read may use up the window of the connection on which the Hellos come.
const maxMemoryWait, maxMemoryWaitHTTP2 = 20 * time.Second, 2 * time.Second

// exchange is one HTTP request with its response.
type exchange struct {
	// account is nil once a call of a session has taken it over.
	account *quota.Account
	// writing, if set, is the call whose kept answer this exchange writes.
	writing *call
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

func (x *exchange) close() {
	if x.account != nil {
		x.account.Release()
	}
	if x.writing != nil {
		x.writing.kept.endWrite()
	}
}

// serve passes a request on to Connect once there is memory for it.
func (s *server) serve(routes http.Handler, w http.ResponseWriter, r *http.Request) {
	kind := r.Header.Get("Content-Type")
	isJSON := r.Method == http.MethodGet || strings.Contains(kind, "json")
	isFramed := strings.HasPrefix(kind, "application/grpc") || strings.HasPrefix(kind, "application/connect+")
	weight := binaryWeight
	if isJSON {
		weight = jsonWeight
	}
	budget := s.cfg.Budget
	if s.cfg.PeerBudget != nil && r.Header.Get(wire.PeerHeader) != "" {
		budget = s.cfg.PeerBudget
	}
	x := &exchange{account: budget.Open(weight)}
	defer x.close()
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))

	if r.ContentLength < 0 || r.ContentLength > intake.SmallBytes {
		reader := readerFor(r, x.account, isJSON)
		if isFramed {
			r.Body = reader.Frames(r.Context(), r.Body)
		} else if message, err := reader.Read(r.Context(), r.Body, r.ContentLength); err != nil {
			x.account.Release()
			refuseUnread(w, r, err)
			return
		} else {
			r.Body = io.NopCloser(message)
		}
	}
	if isJSON && !isFramed {
		w = encodedWriter{w, x}
	}
	if r.URL.Path == wire.BrokerSendStreamProcedure && r.ProtoMajor == 1 && r.Method == http.MethodPost && kind == wire.StreamType {
		if err := http.NewResponseController(w).EnableFullDuplex(); err == nil {
			s.serveDuplex(w, r)
			return
		}
	}
	routes.ServeHTTP(w, r)
}

func readerFor(r *http.Request, account *quota.Account, isJSON bool) intake.Reader {
	reader := intake.Reader{Account: account, MaxBytes: wire.MaxRequestBytes}
	if m := methodOf(r); m != nil && !isJSON {
		reader.Type = m.Input()
	}
	switch {
	case r.Header.Get(wire.SessionHeader) == "":
	case r.ProtoMajor > 1:
		reader.MaxWait = maxMemoryWaitHTTP2
	case r.Header.Get(wire.BusyHeader) != "": // Any other client is better off keeping its turn.
		reader.MaxWait = maxMemoryWait
	}
	return reader
}

// methodOf returns nil for a path that is none of the schema's.
func methodOf(r *http.Request) protoreflect.MethodDescriptor {
	methods := wire.File_pocketmq_v1_broker_proto.Services().ByName("Broker").Methods()
	return methods.ByName(protoreflect.Name(strings.TrimPrefix(r.URL.Path, root)))
}

// refuseUnread answers a request that has not reached the broker. Only one that is too dense gets a broker's error:
// after any other, a client may ask again.
func refuseUnread(w http.ResponseWriter, r *http.Request, err error) {
	_, tooLong := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, errs.ErrTooLarge):
		err = wire.ErrorOf(err)
	case tooLong:
		err = connect.NewError(connect.CodeResourceExhausted, err)
	case errors.Is(err, quota.ErrBusy):
		_, _ = io.Copy(io.Discard, r.Body) // A client that is still writing would not see the answer.
		err = busy()
	default:
		err = connect.NewError(connect.CodeUnavailable, err)
	}
	_ = errorWriter.Write(w, r, err) // fails only if the caller has gone
}

// busy tells a client that its request has had no effect, for want of memory, and that it should ask again.
func busy() error {
	err := connect.NewError(connect.CodeUnavailable, quota.ErrBusy)
	err.Meta().Set(wire.BusyHeader, "1")
	return err
}

// encodedWriter tells the account when an answer has been encoded, which Connect does whole before it writes.
type encodedWriter struct {
	http.ResponseWriter
	exchange *exchange
}

func (w encodedWriter) Write(p []byte) (int, error) {
	if a := w.exchange.account; a != nil {
		a.Encoded(cap(p))
	}
	return w.ResponseWriter.Write(p)
}

// charged runs a call on an account. It returns once the answer is paid for, and the request no longer is.
func charged(ctx context.Context, account *quota.Account, req connect.AnyRequest, next connect.UnaryFunc) (connect.AnyResponse, error) {
	defer account.ReleaseRequest()
	defer proto.Reset(req.Any().(proto.Message)) // Connect holds on to it while it writes the answer.
	res, err := next(quota.With(ctx, account), req)
	if err != nil || account.AnswerBytes() > 0 {
		return res, err
	}
	switch m := res.Any().(type) {
	case *wire.Leases, *wire.Nothing: // The backend has seen to the first, and the second is empty.
	case proto.Message:
		// The call may have taken effect, so its answer must not be lost to a cancellation. The wait ends all the
		// same, since each answer ahead of this one is written, or dropped, within a bounded time.
		err = account.Await(context.WithoutCancel(ctx), 0, proto.Size(m))
	}
	return res, err
}

// admitUnpacked returns once there is room to unpack so many items of a request.
func admitUnpacked(ctx context.Context, items int) error {
	if err := backend.CheckBatchLength(items); err != nil || items == 0 {
		return err
	}
	account, cost := quota.From(ctx), int64(items)*wire.UnpackedBytes
	account.Expect(cost, 0)
	return account.Charge(ctx, cost, 0)
}
