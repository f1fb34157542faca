package suite_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// puller is a pull consumer, with helpers that fail the test on an error.
type puller struct {
	*mq.PullConsumer
	t *testing.T
}

func (r *rig) puller(sub mq.Subscription) puller {
	r.t.Helper()
	c, err := r.NewPullConsumer(r.t.Context(), group, sub, nil)
	require.NoError(r.t, err)
	return puller{c, r.t}
}

// poll returns up to limit of the messages that are there now.
func (c puller) poll(limit int) []*mq.Record {
	c.t.Helper()
	rs, err := c.Poll(c.t.Context(), &mq.PollOptions{Max: limit, Wait: -1})
	require.NoError(c.t, err)
	return rs
}

// rest polls all that is there now, and returns the bodies.
func (c puller) rest() []string {
	c.t.Helper()
	return polledBodies(c.poll(1 << 20))
}

func (c puller) commit(rs ...*mq.Record) {
	c.t.Helper()
	require.NoError(c.t, c.Commit(c.t.Context(), rs...))
}

func (c puller) commitPolled() {
	c.t.Helper()
	require.NoError(c.t, c.CommitPolled(c.t.Context()))
}

func (c puller) assignment() []mq.AssignedQueue {
	c.t.Helper()
	queues, err := c.Assignment(c.t.Context())
	require.NoError(c.t, err)
	return queues
}

func (c puller) queueIDs() []int {
	c.t.Helper()
	return each(c.assignment(), func(q mq.AssignedQueue) int { return q.ID })
}

// longPoll starts a Poll, which must find nothing.
func (c puller) longPoll() *longPoll {
	c.t.Helper()
	p := &longPoll{t: c.t, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		var rs []*mq.Record
		rs, p.err = c.Poll(c.t.Context(), nil)
		p.ds = each(rs, func(r *mq.Record) *mq.Delivery { return &mq.Delivery{Record: *r, Attempt: 1} })
	}()
	require.True(c.t, p.waiting(), "Poll should wait")
	return p
}

func polledBodies(rs []*mq.Record) []string {
	return each(rs, func(r *mq.Record) string { return string(r.Body) })
}
