package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// firstHelloTimeout is how long a server whose pulse is not known has to answer a Hello.
const firstHelloTimeout = 5 * time.Second

// heartbeat keeps the client linked to a server. It has a goroutine, which alone says Hello.
type heartbeat struct {
	link     atomic.Pointer[link] // the last, which may be down
	checkNow chan struct{}        // asks for a Hello at once
	linked   chan struct{}        // closed and replaced for each new link; guarded by the client's lock
	cause    error                // of the last Hello's failure; guarded by the client's lock

	transport transport
	// The servers are those of the configuration, and then perhaps the last leader that one of them has named.
	servers []server
	turn    int
	last    *wire.Session // the answer to the last Hello, or nil
	shunned time.Time     // when that leader was last tried in vain
}

type server struct {
	wire.BrokerClient
	url string
}

// shunTime is how long a client makes do with a member that forwards, if it cannot reach the leader itself.
const shunTime = 30 * time.Second

func (c *Client) newServer(url string) server {
	return server{wire.NewBrokerClient(c.transport, url, connect.WithAcceptCompression("gzip", nil, nil), connect.WithReadMaxBytes(maxResponseBytes)), url}
}

func (c *Client) initHeartbeat() {
	c.checkNow, c.linked = make(chan struct{}, 1), make(chan struct{})
	none := &link{}
	none.up, none.drop = context.WithCancel(c.requesting)
	none.drop()
	none.lost.Store(new(time.Now().Add(wire.Pulse))) // The first Hello has that long.
	c.link.Store(none)
	c.transport = transport{c.cfg.HTTP, c.cfg.Stale, c.cfg.Header}
	c.servers = wire.Each(c.cfg.URLs, c.newServer)
}

// connect tries each server once, and again while one says that its cluster has yet to get a leader, or if it is to wait.
func (c *Client) connect(ctx context.Context) error {
	for round, deadline := 1, time.Now().Add(c.cfg.RetryFor); ; round++ {
		var err error
		for range c.servers {
			failure := c.hello(ctx, 0)
			if failure == nil {
				return nil
			}
			err = errors.Join(err, failure)
		}
		switch waits := c.cfg.WaitForServer || errors.Is(err, errLeaderless); {
		case errors.Is(err, errs.ErrDenied):
			return err
		case !waits || ctx.Err() != nil || !time.Now().Before(deadline):
			return fmt.Errorf("%w: %w", errs.ErrUnavailable, cmp.Or(ctx.Err(), err))
		case round == 1 && c.cfg.WaitForServer:
			c.cfg.Logger.Info("waiting for the broker", "error", err)
		}
		sleep(ctx, ctx, backoff(round))
	}
}

func (c *Client) keepAlive() {
	for {
		var pulse <-chan time.Time
		if d := c.link.Load().pulse; d > 0 {
			pulse = time.After(d)
		}
		select {
		case <-c.life.Done():
			return
		case <-pulse:
		case <-c.checkNow:
		}
		failures := 0
		for err := c.hello(c.life, 0); err != nil && c.Err() == nil; err = c.hello(c.life, failures) {
			if failures == 0 && c.link.Load().session != "" {
				c.cfg.Logger.Warn("the connection to the broker is lost", "error", err)
			}
			failures++
			sleep(c.life, c.life, backoff(failures/len(c.servers)))
		}
		if failures > 0 && c.Err() == nil {
			c.cfg.Logger.Info("the connection to the broker is back", "url", c.servers[c.turn].url)
		}
		if c.last.GetForwarded() {
			c.seekLeader()
		}
	}
}

// seekLeader moves to the server that has the session: the one that the last Hello has named, or else one of the client's.
func (c *Client) seekLeader() {
	addr := c.last.GetLeaderAddr()
	if addr == "" {
		for i := range c.cfg.URLs {
			if i != c.turn && c.moveTo(i) {
				return
			}
		}
		return
	}
	scheme, _, _ := strings.Cut(c.servers[c.turn].url, "://")
	named := len(c.cfg.URLs)
	if url := scheme + "://" + addr; len(c.servers) == named || c.servers[named].url != url {
		c.servers, c.shunned = append(c.servers[:named], c.newServer(url)), time.Time{}
	}
	switch {
	case time.Since(c.shunned) <= shunTime:
	case c.moveTo(named):
		c.cfg.Leaders.add(c.servers[named].url)
	default:
		c.shunned = time.Now()
	}
}

// nextServer follows a failure. After all of the configuration, it tries one that has been a leader.
func (c *Client) nextServer() {
	named := len(c.cfg.URLs)
	c.turn++
	if c.turn == named {
		if url := c.cfg.Leaders.next(); url != "" {
			c.servers, c.shunned = append(c.servers[:named], c.newServer(url)), time.Time{}
			return
		}
	}
	if c.turn >= named {
		c.turn = 0
	}
}

// moveTo turns to a server, if that has the session itself.
func (c *Client) moveTo(i int) bool {
	last := c.link.Load()
	ctx, cancel := context.WithTimeout(last.up, wire.Pulse/2)
	defer cancel()
	res, err := c.servers[i].Hello(withHeaders(ctx, last.session, "", false), &wire.HelloRequest{Revision: wire.Revision})
	if err != nil || res.GetForwarded() || res.GetId() != last.session {
		return false
	}
	c.turn = i
	last.drop()
	c.checkConnection()
	return true
}

// Shards returns how many the cluster had when the client last connected, or zero if its server is no member of one.
func (c *Client) Shards() int { return c.link.Load().shards }

// URLs returns those of the configuration, starting with the one that has last answered.
func (c *Client) URLs() []string {
	at := max(slices.Index(c.cfg.URLs, c.link.Load().url), 0)
	return slices.Concat(c.cfg.URLs[at:], c.cfg.URLs[:at])
}

// helloTimeout is how long a server has to answer a Hello, after so many have failed in a row. It starts short if there is
// another to turn to, which costs nothing: a session is the same through each member of a cluster.
func (c *Client) helloTimeout(pulse time.Duration, failures int) time.Duration {
	pulses := wire.Pulses - 1
	if len(c.servers) > 1 {
		pulses = min(pulses, 1+failures/len(c.servers))
	}
	return cmp.Or(time.Duration(pulses)*pulse, firstHelloTimeout)
}

// hello keeps the session alive, or begins one. If it fails, the link is down and the next server's turn has come.
func (c *Client) hello(ctx context.Context, failures int) error {
	last := c.link.Load()
	c.mu.Lock()
	req := &wire.HelloRequest{Answered: c.answered, Revision: wire.Revision}
	c.answered = map[uint32]uint64{}
	c.mu.Unlock()

	asking, cancel := context.WithTimeout(ctx, c.helloTimeout(last.pulse, failures))
	defer cancel()
	res, err := c.servers[c.turn].Hello(withHeaders(asking, last.session, "", false), req)
	if err == nil && res.GetId() == "" {
		err = connect.NewError(connect.CodeUnimplemented, errors.New("an empty answer"))
	}
	if err == nil {
		err = c.sendOccupied(asking, c.servers[c.turn], res.GetId(), res.GetId() != last.session)
	}

	c.last = res
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil && c.Err() != nil: // Close still needs the link
		return err
	case err != nil:
		last.drop()
		last.lostAt()
		c.cause = explain(c.servers[c.turn].url, err)
		c.nextServer()
		return c.cause
	case res.GetId() != last.session || last.up.Err() != nil:
		last.drop()
		l := &link{server: c.servers[c.turn], url: c.servers[c.turn].url, session: res.GetId(), pulse: res.GetPulse().AsDuration()}
		l.revision, l.shards = res.GetRevision(), int(res.GetShards())
		l.watcher = watcher{waiting: map[wire.Call]chan struct{}{}, ended: map[uint32]uint64{}}
		l.up, l.drop = context.WithCancel(c.requesting)
		c.link.Store(l)
		close(c.linked)
		c.linked = make(chan struct{})
		c.cause = nil
	}
	return nil
}

var errLeaderless = errors.New("its cluster has no leader that answers")

// ErrNoLeader is how a node's own transport says that it has nowhere to take a request. No URL is to blame for that.
var ErrNoLeader = errors.New("the cluster has no leader that this node can reach")

// explain says why a Hello has failed. The result matches no public sentinel but ErrDenied.
func explain(url string, err error) error {
	if answer := wire.PlainError(err); errors.Is(answer, wire.ErrSessionLost) {
		_, reason, _ := strings.Cut(answer.Error(), ErrNoLeader.Error()) // a node adds why it has none
		return fmt.Errorf("%s: %w%s", url, errLeaderless, reason)
	} else if op, ok := errors.AsType[*net.OpError](err); ok && errors.Is(op, ErrNoLeader) {
		return op.Err
	}
	text := err.Error()
	if wired, ok := errors.AsType[*connect.Error](err); ok {
		text = wired.Message()
	}
	switch connect.CodeOf(err) {
	case connect.CodeUnauthenticated:
		return fmt.Errorf("%w: %s says that the token is missing or wrong", errs.ErrDenied, url)
	case connect.CodePermissionDenied:
		return fmt.Errorf("%w: %s refuses the request (%s); its allowed hosts may lack this name", errs.ErrDenied, url, text)
	case connect.CodeUnimplemented:
		return fmt.Errorf("no broker is served at %s (%s); check the path", url, text)
	case connect.CodeDeadlineExceeded:
		return fmt.Errorf("%s has not answered in time", url)
	default:
		if text == "400 Bad Request" && strings.HasPrefix(url, "http:") {
			text += "; the server may expect TLS"
		} else if text == "405 Method Not Allowed" {
			text += "; check that this is the path of remote.NewHandler, not of the dashboard"
		}
		return fmt.Errorf("%s: %s", url, text)
	}
}

func (c *Client) goodbye() {
	if l := c.link.Load(); l.up.Err() == nil {
		_, _ = l.server.Goodbye(withHeaders(l.up, l.session, "", false), &wire.Nothing{}) // or else the session lapses
	}
}

// checkConnection has the heartbeat say Hello at once.
func (c *Client) checkConnection() {
	select {
	case c.checkNow <- struct{}{}:
	default:
	}
}
