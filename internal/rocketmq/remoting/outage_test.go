package remoting_test

import (
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// fillableStore refuses writes while it is full.
type fillableStore struct {
	storage.Store
	full atomic.Bool
}

func (s *fillableStore) Apply(b *storage.Batch, d storage.Durability) error {
	if s.full.Load() {
		return syscall.ENOSPC
	}
	return s.Store.Apply(b, d)
}

func TestAClientGoesOnAfterAnOutageOfTheBroker(t *testing.T) {
	store := &fillableStore{Store: memstore.New()}
	inBubbleOn(t, store, &mq.Options{Logger: slog.New(slog.DiscardHandler)}, func(t *testing.T, s piped) {
		p := s.member("one")
		p.expect(0, 10, toOrders, "before")
		store.full.Store(true)
		p.post(frame{Code: 10, Fields: toOrders, body: "lost"})
		require.NotZero(t, p.response().Code)
		time.Sleep(30 * time.Second)
		p.expect(14, 10, toOrders, "refused")

		store.full.Store(false)
		time.Sleep(5 * time.Second)
		p.expect(0, 10, toOrders, "after")
		require.Equal(t, []string{"one"}, p.members())
		pulled := p.expect(0, 11, pullFrom(0), "").body
		require.Contains(t, pulled, "before")
		require.Contains(t, pulled, "after")
	})
}
