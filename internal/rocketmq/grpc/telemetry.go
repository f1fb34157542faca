package grpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
)

const (
	// abandonDelay is how long a client's consumers outlast a broken session, so that acks on their way still count.
	abandonDelay = time.Second
	// The Node client misses settings that come while it is fetching routes, and then never starts. So during
	// startTime it gets them again after each route, at intervals that triple from firstResend to lastResend.
	startTime, firstResend, lastResend = 20 * time.Second, 100 * time.Millisecond, 3 * time.Second
)

// session is a Telemetry stream, which a client keeps open for as long as it lives.
type session struct {
	commands chan *pb.TelemetryCommand
	routed   chan struct{}
	done     <-chan struct{}
}

type telemetryStream = connect.BidiStream[pb.TelemetryCommand, pb.TelemetryCommand]

func (s *Server) telemetry(ctx context.Context, stream *telemetryStream) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c, ses := callerOf(ctx), &session{make(chan *pb.TelemetryCommand), make(chan struct{}, 1), ctx.Done()}
	written := make(chan struct{})
	go func() {
		defer close(written)
		defer stop()
		ses.write(stream)
	}()
	c.attach(ses)
	err := ses.read(ctx, c, stream)
	stop()
	c.detach(ses)
	<-written
	if errors.Is(err, errs.ErrTooLarge) {
		err = explainIntake(err)
	}
	if _, refused := errors.AsType[codedError](err); refused {
		return stream.Send(&pb.TelemetryCommand{Status: status(err)})
	} else if errors.Is(err, io.EOF) {
		return nil // after any other status, a Node client that has shut down throws
	}
	return err
}

func (ses *session) read(ctx context.Context, c *client, stream *telemetryStream) error {
	for {
		command, err := stream.Receive()
		if err == nil && command.Settings != nil {
			err = ses.send(ctx, c.configure(ctx, command.Settings))
		}
		if err != nil {
			return err
		}
		quota.From(ctx).ReleaseRequest()
	}
}

func (ses *session) send(ctx context.Context, command *pb.TelemetryCommand) error {
	select {
	case ses.commands <- command:
		return nil
	case <-ses.done:
		return io.ErrClosedPipe
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (ses *session) write(stream *telemetryStream) {
	var again *pb.TelemetryCommand
	var interval time.Duration // zero while nothing is to be sent again
	for began := time.Now(); ; {
		var resend <-chan time.Time
		if again != nil && interval > 0 && interval <= lastResend && time.Since(began) < startTime {
			resend = time.After(interval)
		}
		var err error
		select {
		case command := <-ses.commands:
			err = stream.Send(command)
			if isNode(command.Settings) {
				again, interval = command, firstResend
			}
		case <-ses.routed:
			interval = firstResend
		case <-resend:
			err = stream.Send(again)
			interval *= 3
		case <-ses.done:
			return
		}
		if err != nil {
			return
		}
	}
}

// noteRoute tells the client's sessions that it has asked for a route.
func (c *client) noteRoute() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ses := range c.sessions {
		select {
		case ses.routed <- struct{}{}:
		default:
		}
	}
}

func (c *client) attach(ses *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions = append(c.sessions, ses)
	c.syncChecks()
}

// detach gives up the client's consumers even if it comes back, since answers may have been lost with the connection.
func (c *client) detach(ses *session) {
	c.mu.Lock()
	c.sessions = slices.DeleteFunc(c.sessions, func(other *session) bool { return other == ses })
	c.syncChecks()
	c.mu.Unlock()
	c.abandonSoon()
}

// link has a connection stand in for the session that a push consumer lacks, so that its end is noticed.
func (c *client) link(remote string) {
	c.mu.Lock()
	lacks := len(c.sessions) == 0
	c.mu.Unlock()
	if lacks {
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		c.links[remote] = true
	}
}

// unlink gives up the consumers of the clients that are linked to a connection, which has closed.
func (s *Server) unlink(remote string) {
	var linked []*client
	s.mu.Lock()
	for _, c := range s.clients {
		if c.links[remote] {
			delete(c.links, remote)
			linked = append(linked, c)
		}
	}
	s.mu.Unlock()
	for _, c := range linked {
		c.abandonSoon()
	}
}

// abandonSoon ends the consumers that are open now, after abandonDelay.
func (c *client) abandonSoon() {
	if s, orphans := c.server, c.openConsumers(); len(orphans) > 0 {
		time.AfterFunc(abandonDelay, func() {
			for _, con := range orphans {
				s.run(func() { c.drop(con, s.host.AbandonConsumer) })
			}
		})
	}
}
