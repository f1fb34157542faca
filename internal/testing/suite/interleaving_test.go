package suite_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// These tests make one call while another has let go of the lock, to wait for the store.

// gatedSite holds up the scan that counts armed down to zero, until the gate is closed.
type gatedSite struct {
	keptOpen
	armed *atomic.Int64
	gate  chan struct{}
}

func newGatedSite() gatedSite {
	return gatedSite{keptOpen{memstore.New()}, new(atomic.Int64), make(chan struct{})}
}

func (g gatedSite) open(o *mq.Options) (*mq.Broker, error) { return mq.OpenStore(g, o) }
func (g gatedSite) image(*testing.T) site                  { return g }
func (g gatedSite) Scan(r storage.Range, v func(k, v []byte) bool) error {
	if g.armed.Add(-1) == 0 {
		<-g.gate
	}
	return g.Store.Scan(r, v)
}

func TestCommitOutlastsAResetOfAnotherQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		g := newGatedSite()
		r := newRig(t, g, lean)
		r.declareTopic(mq.TopicConfig{Queues: 2})
		ms := incompressible(4000, 2<<10)
		for i := range ms {
			ms[i].Tag = "a"
		}
		for b := range slices.Chunk(ms, 100) {
			r.sendMessages(b...)
		}
		c := r.puller(mq.Subscription{Topic: topic, Filter: mq.Tags("a")})
		c.commit(c.poll(333)...)
		var q0 []*mq.Record
		for rs := c.poll(500); len(rs) > 0; rs = c.poll(500) {
			q0 = append(q0, slices.DeleteFunc(rs, func(r *mq.Record) bool { return r.QueueID != 0 })...)
		}
		last := q0[len(q0)-1]
		synctest.Wait()
		g.armed.Store(25)
		done := make(chan error, 1)
		go func() { done <- c.Commit(context.Background(), last) }()
		synctest.Wait()
		require.Empty(t, done)
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.AtOffset(1, 5)))
		close(g.gate)
		require.NoError(t, <-done)
		require.Equal(t, last.Offset+1, c.assignment()[0].Committed)
	})
}

func TestPollDoesNotSpanAReset(t *testing.T) {
	bubble(t, func(t *testing.T) {
		g := newGatedSite()
		r := newRig(t, g, lean)
		r.declareTopic(mq.TopicConfig{Queues: 1})
		for b := range slices.Chunk(incompressible(2000, 2<<10), 100) {
			r.sendMessages(b...)
		}
		r.restart()
		c := r.puller(everything)
		c.poll(1)
		synctest.Wait()
		g.armed.Store(4)
		done := make(chan []*mq.Record, 1)
		go func() { done <- c.poll(1000) }()
		synctest.Wait()
		require.Empty(t, done)
		require.NoError(t, r.ResetOffset(t.Context(), group, topic, mq.Earliest()))
		close(g.gate)
		rs := <-done
		for i := 1; i < len(rs); i++ {
			require.Greater(t, rs[i].Offset, rs[i-1].Offset, "record %d of %d", i, len(rs))
		}
	})
}
