// Package grpc speaks the gRPC protocol of RocketMQ's 5.x clients.
//
// Invariants:
//   - A request is authenticated, and charged to the memory budget, before it is decoded.
//   - A failure travels as a status in the response, since clients look there.
//   - A receipt handle needs nothing that the gateway remembers.
//   - A client's consumers end when it does, or its session breaks, or it falls silent.
package grpc

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/internal/rpc/conns"
	"github.com/pocketmq/mq/internal/rpc/guard"
)

const (
	maxHeaderBytes = 32 << 10
	// transferTime is how long a peer has to send headers, to take any bytes, or to reply to a ping.
	transferTime = 20 * time.Second
)

// Server serves the connections that it is given.
type Server struct {
	host     *rocketmq.Host
	listener *conns.Listener
	http     *http.Server
	methods  map[string]method // by path
	running  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	clients map[string]*client
}

// New returns a server for a host.
func New(host *rocketmq.Host) *Server {
	s := &Server{host: host, listener: conns.NewListener("gateway"), clients: map[string]*client{}}
	s.methods = s.mount()
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serveCall), Protocols: new(http.Protocols), ConnState: s.countConn,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: transferTime, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(host.Logger.Handler(), slog.LevelDebug),
		HTTP2:    guard.HTTP2(),
	}
	s.http.HTTP2.SendPingTimeout, s.http.HTTP2.PingTimeout, s.http.HTTP2.WriteByteTimeout = transferTime, transferTime, transferTime
	s.http.Protocols.SetUnencryptedHTTP2(true)
	s.running.Go(func() { _ = s.http.Serve(s.listener) }) // it ends only with Close
	return s
}

// method is a handler, with the size limit and the type of the messages that it reads.
type method struct {
	http.Handler
	maxBytes int
	request  protoreflect.MessageDescriptor
}

func typeOf[Message any]() protoreflect.MessageDescriptor {
	return any(new(Message)).(proto.Message).ProtoReflect().Descriptor()
}

func (s *Server) mount() map[string]method {
	methods := map[string]method{
		telemetryPath: {connect.NewBidiStreamHandler(telemetryPath, s.telemetry, readLimits(maxRequestBytes)), maxRequestBytes, typeOf[pb.TelemetryCommand]()},
		receivePath:   {connect.NewServerStreamHandlerSimple(receivePath, s.receiveMessage, readLimits(maxRequestBytes)), maxRequestBytes, typeOf[pb.ReceiveMessageRequest]()},
	}
	unary(methods, "QueryRoute", maxRequestBytes, s.queryRoute)
	unary(methods, "Heartbeat", maxRequestBytes, heartbeat)
	unary(methods, "NotifyClientTermination", maxRequestBytes, notifyTermination)
	unary(methods, "SendMessage", maxSendBytes, s.sendMessage)
	unary(methods, "EndTransaction", maxRequestBytes, s.endTransaction)
	unary(methods, "RecallMessage", maxRequestBytes, s.recallMessage)
	unary(methods, "QueryAssignment", maxRequestBytes, s.queryAssignment)
	unary(methods, "AckMessage", maxRequestBytes, ackMessage)
	unary(methods, "ChangeInvisibleDuration", maxRequestBytes, changeInvisibleDuration)
	unary(methods, "ForwardMessageToDeadLetterQueue", maxRequestBytes, forwardToDeadLetters)
	for _, name := range []string{"PullMessage", "UpdateOffset", "GetOffset", "QueryOffset", "SyncLiteSubscription"} {
		methods[pb.ServicePath+name] = method{refuseAll(refuse(pb.Code_NOT_IMPLEMENTED, "PocketMQ does not support %s", name)), maxRequestBytes, typeOf[pb.Ignored]()}
	}
	return methods
}

const telemetryPath, receivePath = pb.ServicePath + "Telemetry", pb.ServicePath + "ReceiveMessage"

// unary mounts a call, whose failures travel in its response.
func unary[Req, Res any](methods map[string]method, name string, maxBytes int, call func(context.Context, *client, *Req) *Res) {
	handler := connect.NewUnaryHandlerSimple(pb.ServicePath+name, func(ctx context.Context, req *Req) (*Res, error) {
		defer quota.From(ctx).ReleaseRequest()
		defer proto.Reset(any(req).(proto.Message)) // Connect holds on to it while it writes the answer.
		return call(ctx, callerOf(ctx), req), nil
	}, readLimits(maxBytes))
	methods[pb.ServicePath+name] = method{handler, maxBytes, typeOf[Req]()}
}

func (s *Server) countConn(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.running.Add(1)
	case http.StateClosed:
		s.unlink(conn.RemoteAddr().String())
		s.running.Done()
	}
}

// run calls work, unless the server is closed. Close waits for it.
func (s *Server) run(work func()) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return
	}
	s.running.Add(1)
	s.mu.Unlock()
	defer s.running.Done()
	work()
}

// ServeConn takes over a connection, from which TLS has been stripped. It may return before that ends.
func (s *Server) ServeConn(conn net.Conn) { s.listener.Offer(conn) }

// Close drops all connections, and returns once their consumers are closed and no goroutine is left.
func (s *Server) Close() error {
	err := errors.Join(s.listener.Close(), s.http.Close())
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.running.Wait()
	for _, c := range s.clients {
		c.idle.Stop()
		err = errors.Join(err, c.end(s.host.CloseConsumer))
	}
	return err
}
