package failover

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// damage is what is wrong with a link. Bytes that are held arrive once it is healed, as TCP's would.
type damage struct{ holdRequests, holdAnswers, reset bool }

// link is a TCP proxy for the connections that one node makes to another.
type link struct {
	addr    string
	mu      sync.Mutex
	changed sync.Cond
	damage  damage
	cuts    context.Context // ends at the next reset, and takes the open connections with it
	cut     context.CancelFunc
}

func newLink(t *testing.T, host, target string) *link {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	require.NoError(t, err)
	l := &link{addr: listener.Addr().String()}
	l.changed.L = &l.mu
	l.cuts, l.cut = context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { l.carry(conn.(*net.TCPConn), target) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		l.set(damage{reset: true})
		running.Wait()
	})
	return l
}

func (l *link) set(d damage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d.reset {
		l.cut()
	} else if l.damage.reset {
		l.cuts, l.cut = context.WithCancel(context.Background())
	}
	l.damage = d
	l.changed.Broadcast()
}

func (l *link) carry(caller *net.TCPConn, target string) {
	l.mu.Lock()
	cuts := l.cuts
	l.mu.Unlock()
	defer caller.Close()
	callee, err := new(net.Dialer).DialContext(cuts, "tcp", target)
	if err != nil {
		_ = caller.SetLinger(0)
		return
	}
	defer context.AfterFunc(cuts, func() {
		for _, conn := range []*net.TCPConn{caller, callee.(*net.TCPConn)} {
			_ = conn.SetLinger(0)
			_ = conn.Close()
		}
	})()
	var both sync.WaitGroup
	both.Go(func() { l.pump(callee, caller, &l.damage.holdRequests) })
	l.pump(caller, callee, &l.damage.holdAnswers)
	both.Wait()
}

// pump holds back the end of a connection like its bytes.
func (l *link) pump(to, from net.Conn, held *bool) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buf)
		l.mu.Lock()
		for *held {
			l.changed.Wait()
		}
		l.mu.Unlock()
		if _, err := to.Write(buf[:n]); err != nil || readErr != nil {
			return
		}
	}
}
