package memnet

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/rpc/conns"
)

// Network connects hosts by links that take time, and that can be cut. As with TCP, a cut link reports nothing:
// what is sent on it waits, and arrives once it is healed.
type Network struct {
	latency time.Duration

	mu    sync.Mutex
	hosts map[string]*Host
	cuts  map[link]chan struct{} // each is closed when its link is healed
}

// link is one direction between two addresses.
type link struct{ from, to string }

// NewNetwork returns a network on which data takes latency from one host to another.
func NewNetwork(latency time.Duration) *Network {
	return &Network{latency: latency, hosts: map[string]*Host{}, cuts: map[link]chan struct{}{}}
}

// Cut stops what goes from one address to another, but not what comes back.
func (n *Network) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := (link{from, to}); from != to && n.cuts[l] == nil {
		n.cuts[l] = make(chan struct{})
	}
}

// Heal ends all cuts.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, healed := range n.cuts {
		close(healed)
	}
	clear(n.cuts)
}

// cross waits until what was sent at a given time has crossed a link, or ctx ends.
func (n *Network) cross(ctx context.Context, l link, sent time.Time) error {
	if l.from != l.to {
		time.Sleep(time.Until(sent.Add(n.latency)))
	}
	n.mu.Lock()
	healed := n.cuts[l]
	n.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Host is a process at an address.
type Host struct {
	// Listener has the connections that others make to it.
	Listener *conns.Listener

	network *Network
	addr    string
	life    context.Context
	end     context.CancelFunc
}

// Start puts a new host at an address.
func (n *Network) Start(addr string) *Host {
	h := &Host{Listener: conns.NewListener(addr), network: n, addr: addr}
	h.life, h.end = context.WithCancel(context.Background())
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hosts[addr] = h
	return h
}

// Kill makes the host send nothing more. Its connections end behind what it has already sent, and new ones are refused.
// To others, a host that has lost power is one that is killed behind cut links.
func (h *Host) Kill() { h.end() }

var errRefused = errors.New("connection refused")

// Dial connects the host to another, or to itself.
func (h *Host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	n, there, back := h.network, link{h.addr, addr}, link{addr, h.addr}
	for _, l := range []link{there, back} {
		if err := n.cross(ctx, l, time.Now()); err != nil {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
		}
	}
	n.mu.Lock()
	peer := n.hosts[addr]
	n.mu.Unlock()
	if peer == nil || peer.life.Err() != nil || h.life.Err() != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errRefused}
	}
	farEnd, err := Connect(peer.Listener)
	if err != nil {
		return nil, err
	}
	near, nearEnd := net.Pipe()
	nearEnd = conns.Tie(h.life, nearEnd)
	farEnd = conns.Tie(peer.life, farEnd)
	go n.carry(there, h, nearEnd, farEnd)
	go n.carry(back, peer, farEnd, nearEnd)
	return near, nil
}

// packet is data on its way. One without any ends the connection.
type packet struct {
	data []byte
	sent time.Time
}

// windowPackets is how many writes can be on their way before the next waits.
const windowPackets = 1024

// carry passes on what a host writes to one connection, until that ends.
func (n *Network) carry(l link, sender *Host, from, to net.Conn) {
	packets := make(chan packet, windowPackets)
	defer close(packets)
	go func() {
		defer to.Close()
		for p := range packets {
			_ = n.cross(context.Background(), l, p.sent) // That context does not end.
			if len(p.data) > 0 {
				_, _ = to.Write(p.data) // If the receiver has gone, the other direction says so.
			}
		}
	}()
	buffer := make([]byte, 16<<10)
	for {
		size, err := from.Read(buffer)
		if err != nil || sender.life.Err() != nil {
			packets <- packet{sent: time.Now()}
			return
		}
		packets <- packet{slices.Clone(buffer[:size]), time.Now()}
	}
}
