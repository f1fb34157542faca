package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// lockTime is twice as long as RocketMQ's clients trust a lock.
const lockTime = time.Minute

type queueLock struct {
	holder *consumer
	until  time.Time // real time, since the holder's is
}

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

func (dl *delivering) Lock(ctx context.Context, id backend.ConsumerID, topic string, queues []int, release bool) (granted []int, err error) {
	err = dl.read(ctx, func() error {
		c, s, err := dl.findQueueMember(id, topic)
		if err != nil {
			return err
		}
		now := time.Now()
		maps.DeleteFunc(s.locks, func(_ int, l queueLock) bool { return l.holder.closed || now.After(l.until) })
		if s.locks == nil {
			s.locks = map[int]queueLock{}
		}
		for _, q := range queues {
			switch l, held := s.locks[q]; {
			case q < 0 || q >= s.topic.queueCount() || held && l.holder.Name != c.Name:
			case release:
				delete(s.locks, q)
			default:
				s.locks[q] = queueLock{c, now.Add(lockTime)}
				granted = append(granted, q)
			}
		}
		return nil
	})
	return granted, err
}
