package replica

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/rpc/conns"
)

const (
	// requestTime is how many timeouts a request may go without progress, and dialTime how many a connection may take.
	requestTime, dialTime = 20, 60
	// progressBytes must leave within each requestTime, and are what the other member is given that time to store.
	progressBytes = 256 << 10
)

// target returns the address to give to Raft's transport. It includes the ID, so that no connection serves two members
// which have had the same address.
func (t *transport) target(id raft.ServerID, recorded raft.ServerAddress) raft.ServerAddress {
	return raft.ServerAddress(string(id) + " " + t.replica.addressOf(id, recorded))
}

// streamLayer makes Raft's connections, which end with the replica's life.
type streamLayer struct {
	net.Listener
	replica *Replica
}

// Dial keeps trying, since after a few failures Raft would leave a member that is back waiting for up to 10 s.
func (s streamLayer) Dial(target raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	r := s.replica
	id, addr, _ := strings.Cut(string(target), " ")
	ctx, cancel := context.WithTimeout(r.life, dialTime*r.cfg.Timeout)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 4*r.cfg.Timeout)
		conn, err := r.cfg.Network.Dial(attempt, id, addr, r.machine.position().cluster)
		cancel()
		if err == nil {
			return &outboundConn{Conn: conns.Tie(r.life, conn), replica: r, member: raft.ServerID(id)}, nil
		}
		select {
		case <-time.After(r.cfg.Timeout / 4):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// outboundConn is a connection whose deadlines follow the size of a request. It carries one request at a time.
type outboundConn struct {
	net.Conn
	replica *Replica
	member  raft.ServerID
	sent    int64 // since the last answer
}

func (c *outboundConn) deadline() time.Time {
	return time.Now().Add(requestTime * c.replica.cfg.Timeout)
}

func (c *outboundConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if err := c.SetWriteDeadline(c.deadline()); err != nil {
			return written, err
		}
		var n int
		n, err = c.Conn.Write(p[written:min(len(p), written+progressBytes)])
		written += n
	}
	c.sent += int64(written)
	return written, err
}

// Read waits longer for the answer to a large request, but only while the member answers heartbeats.
func (c *outboundConn) Read(p []byte) (int, error) {
	for {
		if err := c.SetReadDeadline(c.deadline()); err != nil {
			return 0, err
		}
		n, err := c.Conn.Read(p)
		c.sent -= progressBytes
		if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) || c.sent < 0 || !c.replica.peers.get(c.member).present() {
			c.sent = 0
			return n, err
		}
	}
}
