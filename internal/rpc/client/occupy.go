package client

import (
	"context"
	"slices"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// occupancy is the lanes that the client occupies. The heartbeat tells the server the whole list after each change, and
// at the start of each session. Calls wait for that.
type occupancy struct {
	lanes       []backend.Lane // guarded by the client's lock
	version     atomic.Uint64  // of lanes; it changes under that lock
	sent        atomic.Uint64  // the last version that a session has heard of
	sentChanged chan struct{}  // closed and replaced when told rises; guarded by the client's lock
}

func (c *Client) PauseLane(l backend.Lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.occupancy.lanes = append(c.occupancy.lanes, l)
	c.occupancy.version.Add(1)
	c.checkConnection()
}

func (c *Client) ResumeLane(l backend.Lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.occupancy.lanes, l); i >= 0 {
		c.occupancy.lanes = slices.Delete(c.occupancy.lanes, i, i+1)
		c.occupancy.version.Add(1)
		c.checkConnection()
	}
}

// sendOccupied brings a session up to date. Only the heartbeat calls it.
func (c *Client) sendOccupied(ctx context.Context, server wire.BrokerClient, session string, isNew bool) error {
	o := &c.occupancy
	c.mu.Lock()
	req := &wire.SetOccupiedRequest{Version: o.version.Load(), Lanes: wire.ToEach[wire.Lane](o.lanes)}
	c.mu.Unlock()
	if req.GetVersion() == o.sent.Load() && (!isNew || len(req.GetLanes()) == 0) {
		return nil
	}
	_, err := server.SetOccupied(withHeaders(ctx, session, "", false), req)
	if err != nil && connect.CodeOf(err) != connect.CodeUnimplemented { // While a cluster is upgraded, its leader may be older.
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	o.sent.Store(req.GetVersion())
	close(o.sentChanged)
	o.sentChanged = make(chan struct{})
	return nil
}

// awaitOccupied returns once the server knows of each PauseLane and ResumeLane so far. It returns errLinkChanged if the link or
// one of the contexts ends first.
func (c *Client) awaitOccupied(ctx, life context.Context, l *link) error {
	o := &c.occupancy
	for version := o.version.Load(); o.sent.Load() < version; {
		c.mu.Lock()
		sentChanged, sent := o.sentChanged, o.sent.Load()
		c.mu.Unlock()
		if sent >= version {
			break
		}
		select {
		case <-sentChanged:
			continue
		case <-ctx.Done():
		case <-life.Done():
		case <-l.up.Done():
		}
		return errLinkChanged
	}
	return nil
}
