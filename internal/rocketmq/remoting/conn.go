package remoting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
)

// These are real time.
const (
	// silenceTime is how long a peer may go without a request that is rightly signed: four of its heartbeats.
	silenceTime = 2 * time.Minute
	// frameTime is how long a frame may take once it has begun, in either direction.
	frameTime = 30 * time.Second
	// requestTime keeps a send that waits for room from holding up the commits behind it, which would make some.
	// Clients give up no later.
	requestTime = 3 * time.Second
	// drainTime is how long a closing server goes on refusing pulls. The Go client would wait 30 s for the
	// answer to one, although its connection has closed.
	drainTime = 100 * time.Millisecond
)

// answerWeight is how many bytes of memory a byte of an answer takes: its payload, the body as it grows, and the frame.
const answerWeight = 3

// maxWarnings is how many refusals are logged for one connection. Clients hide some from their users.
const maxWarnings = 8

// conn is a client's connection.
type conn struct {
	server *Server
	host   *rocketmq.Host
	socket net.Conn
	// address is the gateway's, as routes name it, and storeHost is how it appears in messages.
	address   string
	storeHost netip.AddrPort

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	// Only the goroutine that reads requests uses these.
	client    connectionData // zero until its first heartbeat
	replies   *replyListener // or nil
	groups    map[string]*membership
	producers map[string]func() // by group, how to leave its checkers
	batched   []batchedSend
	account   *quota.Account // for the requests since the last flush

	pulls, fetchSlots chan struct{} // semaphores: the open pulls, and those that hold messages
	hasPulled         atomic.Bool
	warnings          atomic.Int64
	encoding          atomic.Uint32 // of the last request

	writing chan struct{} // a lock that may be held for long
	broken  bool
}

func (c *conn) handle(r *request) {
	isSend := r.Code == reqSend || r.Code == reqSendCompact || r.Code == reqSendBatch || r.isReply()
	if !isSend {
		c.flush()
	}
	ctx, cancel := context.WithTimeout(c.host.Patient(c.life), requestTime)
	defer cancel()
	switch handler := handlers[r.Code]; {
	case ctx.Err() != nil:
		c.answer(r.command, command{}, fmt.Errorf("the gateway is %w", errs.ErrClosed))
	case isSend:
		c.send(ctx, r)
	case handler != nil:
		response, err := handler(c, ctx, r)
		c.answer(r.command, response, err)
	case r.Code == reqPull || r.Code == reqLitePull:
		if err := c.startPull(ctx, r); err != nil {
			c.answer(r.command, command{}, err)
		}
	default:
		c.answer(r.command, command{}, codedError{codeUnsupported, fmt.Errorf("request code %d is not supported", r.Code)})
	}
}

func (c *conn) answer(to *command, response command, err error) {
	if err != nil {
		response = command{Code: codeOf(err), Remark: err.Error()}
		isFault := response.Code != codeNotFound && response.Code != codeOffline
		if isFault && c.life.Err() == nil && c.warnings.Add(1) <= maxWarnings {
			c.host.Logger.Warn("refused a RocketMQ client's request", "client", c.socket.RemoteAddr().String(), "request", to.Code, "error", err)
		}
	}
	if to.Flag&oneWayFlag == 0 {
		response.Opaque, response.Flag, response.encoding = to.Opaque, responseFlag, to.encoding
		_ = c.write(&response)
	}
}

// notify sends the client a one-way request.
func (c *conn) notify(code int, f fields, body []byte) error {
	return c.write(&command{Code: code, Flag: oneWayFlag, Fields: f, body: body, encoding: byte(c.encoding.Load())})
}

func (c *conn) write(cmd *command) error {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	if c.broken {
		return net.ErrClosed
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(frameTime))
	_, err := c.socket.Write(cmd.frame())
	c.broken = err != nil
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.end()
	}
	return err
}
