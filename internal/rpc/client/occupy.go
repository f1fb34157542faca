package client

import (
	"context"
	"slices"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// occupancy is the lanes that the client occupies. The keeper tells the server the whole list after each change, and
// at the start of each session. Calls wait for that.
type occupancy struct {
	lanes   []backend.Lane // guarded by the client's lock
	version atomic.Uint64  // of lanes; it changes under that lock
	told    atomic.Uint64  // the last version that a session has heard of
	telling chan struct{}  // closed and replaced when told rises; guarded by the client's lock
}

func (c *Client) Occupy(l backend.Lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.occupancy.lanes = append(c.occupancy.lanes, l)
	c.occupancy.version.Add(1)
	c.doubt()
}

func (c *Client) Vacate(l backend.Lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.occupancy.lanes, l); i >= 0 {
		c.occupancy.lanes = slices.Delete(c.occupancy.lanes, i, i+1)
		c.occupancy.version.Add(1)
		c.doubt()
	}
}

// tellOccupied brings a session up to date. Only the keeper calls it.
func (c *Client) tellOccupied(ctx context.Context, server wire.BrokerClient, session string, isNew bool) error {
	o := &c.occupancy
	c.mu.Lock()
	req := &wire.SetOccupiedRequest{Version: o.version.Load(), Lanes: wire.Each(o.lanes, wire.LaneOf)}
	c.mu.Unlock()
	if req.GetVersion() == o.told.Load() && (!isNew || len(req.GetLanes()) == 0) {
		return nil
	}
	_, err := server.SetOccupied(withHeaders(ctx, session, "", false), req)
	if err != nil && connect.CodeOf(err) != connect.CodeUnimplemented { // While a cluster is upgraded, its leader may be older.
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	o.told.Store(req.GetVersion())
	close(o.telling)
	o.telling = make(chan struct{})
	return nil
}

// awaitOccupied returns once the server knows of each Occupy and Vacate so far. It returns errMoved if the link or
// one of the contexts ends first.
func (c *Client) awaitOccupied(ctx, life context.Context, l *link) error {
	o := &c.occupancy
	for version := o.version.Load(); o.told.Load() < version; {
		c.mu.Lock()
		telling, told := o.telling, o.told.Load()
		c.mu.Unlock()
		if told >= version {
			break
		}
		select {
		case <-telling:
			continue
		case <-ctx.Done():
		case <-life.Done():
		case <-l.up.Done():
		}
		return errMoved
	}
	return nil
}
