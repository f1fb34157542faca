package engine

import (
	"context"
	"maps"
	"time"

	"github.com/pocketmq/mq/internal/backend"
)

// An orderly queue consumer goes on handling a queue for as long as it trusts its lock, whatever happens to its
// connection or to the broker. So a lock belongs to a name, and its holder is stored. Its expiry is not, since it changes
// with each renewal. That is real time, as the holder's is.

const (
	// lockTrust is how long RocketMQ's clients trust a lock that they could not renew.
	lockTrust = 30 * time.Second
	lockTime  = 2 * lockTrust
)

// restoreLocks follows the opening of the store. No holder can have renewed a lock later than now.
func (s *subscription) restoreLocks() {
	s.lockExpiries = map[int]time.Time{}
	for queue := range s.def.Locks {
		s.lockExpiries[queue] = time.Now().Add(lockTrust)
	}
}

func (dl *delivering) Lock(ctx context.Context, id backend.ConsumerID, topic string, queues []int, release bool) (granted []int, err error) {
	err = dl.inspect(ctx, func() error {
		c, s, err := dl.findQueueMember(id, topic)
		if err != nil {
			return err
		}
		now := time.Now()
		holders, expiries := map[int]string{}, map[int]time.Time{}
		for queue, expiry := range s.lockExpiries {
			if now.Before(expiry) {
				holders[queue], expiries[queue] = s.def.Locks[queue], expiry
			}
		}
		for _, queue := range queues {
			switch holder, held := holders[queue]; {
			case queue < 0 || queue >= s.topic.queueCount() || held && holder != c.Name:
			case release:
				delete(holders, queue)
				delete(expiries, queue)
			default:
				holders[queue], expiries[queue] = c.Name, now.Add(lockTime)
				granted = append(granted, queue)
			}
		}
		s.lockExpiries = expiries
		if !maps.Equal(holders, s.def.Locks) {
			s.def.Locks = holders
			s.saveDef()
			s.changed()
		}
		return nil
	})
	if err != nil { // The next leader may not know of the locks.
		return nil, err
	}
	return granted, nil
}
