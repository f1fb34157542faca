package engine

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// peerSet is the open queue consumers of a group that share its queues.
type peerSet struct {
	consumers []*consumer
	changed   signal
}

func (c *consumer) hasPeers() bool { return c.Kind == backend.QueueConsumer && !c.Broadcast }

func (dl *delivering) addPeer(c *consumer) {
	if !c.hasPeers() {
		return
	}
	r := dl.peers[c.Group]
	if r == nil {
		r = &peerSet{}
		dl.peers[c.Group] = r
	}
	r.consumers = append(r.consumers, c)
	r.changed.raise()
}

func (dl *delivering) removePeer(c *consumer) {
	if r := dl.peers[c.Group]; r != nil && c.hasPeers() {
		r.consumers = without(r.consumers, c)
		if len(r.consumers) == 0 {
			delete(dl.peers, c.Group)
		}
		r.changed.raise()
	}
}

func (dl *delivering) Peers(ctx context.Context, id backend.ConsumerID, known []string) (names []string, err error) {
	err = dl.read(ctx, func() error {
		for {
			c, err := dl.findConsumer(id)
			if err != nil {
				return err
			} else if !c.hasPeers() {
				return errs.Invalid("a broadcast consumer has no peers")
			}
			r := dl.peers[c.Group]
			names = names[:0]
			for _, peer := range r.consumers {
				names = append(names, peer.Name)
			}
			slices.Sort(names)
			names = slices.Compact(names)
			if !slices.Equal(names, known) {
				return nil
			}
			if err := dl.awaitSignal(ctx, &r.changed); err != nil {
				return err
			}
		}
	})
	return names, err
}
