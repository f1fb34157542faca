package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// feed serves all workers of a push consumer with two requests at a time. One fetches for those that wait, and no
// more, so nothing is buffered here. It also carries outcomes; the other reports those that come while it waits.
type feed struct {
	mu       sync.Mutex
	waiters  []*waiter
	outcomes []outcome
	// The outcomes in the two requests, while those are under way.
	fetched, reported []outcome
	running           running

	fetching, reporting bool               // its goroutine runs
	abortFetch          context.CancelFunc // set while a fetch is under way
	busy                sync.WaitGroup
}

// outcome is one that the server has yet to apply.
type outcome struct {
	wired *wire.Outcome // nil for a plain ack
	claim backend.Claim // without an ID if the lease need not outlast the session
	// arrived is set once its fetch has gone on to wait for messages. It is still repeated if that fetch fails.
	arrived bool
}

func wired(outcomes []outcome) (all []*wire.Outcome) {
	for i := range outcomes {
		if o := &outcomes[i]; o.wired == nil {
			all = wire.AppendAck(all, o.claim.Receipt)
		} else {
			all = append(all, o.wired)
		}
	}
	return all
}

// giveBack adds outcomes for leases that no worker has seen. The caller holds the lock.
func (f *feed) giveBack(leases []backend.Lease) {
	for _, o := range backend.Unused(leases) {
		f.outcomes = append(f.outcomes, outcome{wired: wire.OutcomeOf(o)})
	}
}

// wish is how a waiter wants its leases.
type wish struct {
	linger   *durationpb.Duration // nil unless it waits for a batch, and is then the only waiter
	noWait   bool                 // it leaves after one fetch, even with nothing
	patience time.Duration
}

type waiter struct {
	leases []backend.Lease
	wish
	err    error
	served chan struct{} // yields once it has left the waiters with its leases or its error
}

// newWaiter takes one that has been used, if it can. Each client has its own, since a channel must stay in its testing/synctest bubble.
func (c *Client) newWaiter() *waiter {
	if w, ok := c.spareWaiters.Get().(*waiter); ok {
		return w
	}
	return &waiter{served: make(chan struct{}, 1)}
}

func (c *Client) recycleWaiter(w *waiter) {
	*w = waiter{served: w.served}
	c.spareWaiters.Put(w)
}

// A request takes no more outcomes once it has this many, or their results have this size.
const maxOutcomes, maxResultBytes = 8192, 4 << 20

func (c *Client) Next(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	con, err := c.consumer(id)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(done, func(o backend.Outcome) bool { return len(o.Sends) > 0 && o.Verdict == delivery.Ack }); i >= 0 {
		if err := con.post(done[:i], nil); err != nil {
			return nil, err
		}
		con.ackWithSends(ctx, done[i])
		return c.Next(ctx, id, done[i+1:], leases)
	}
	if cap(leases) == 0 {
		return nil, con.post(done, nil)
	}
	return con.exchange(ctx, done, leases, wish{})
}

// NextBatch gets only what is ready, and one message of a lane, from a server that does not know of batches.
func (c *Client) NextBatch(ctx context.Context, id backend.ConsumerID, req backend.BatchRequest) ([]backend.Lease, error) {
	con, err := c.consumer(id)
	if err := cmp.Or(err, req.Check()); err != nil {
		return nil, err
	}
	return con.exchange(ctx, nil, make([]backend.Lease, 0, req.Max), wish{durationpb.New(req.Linger), req.NoWait, backend.Patience(ctx)})
}

func (c *Client) Take(ctx context.Context, id backend.ConsumerID, leases []backend.Lease) ([]backend.Lease, error) {
	con, err := c.consumer(id)
	if err != nil {
		return nil, err
	}
	return con.exchange(ctx, nil, leases, wish{noWait: true, patience: backend.Patience(ctx)})
}

// exchange posts outcomes, and waits for leases.
func (con *consumer) exchange(ctx context.Context, done []backend.Outcome, room []backend.Lease, how wish) ([]backend.Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, cmp.Or(con.post(done, nil), err)
	}
	w := con.client.newWaiter()
	defer con.client.recycleWaiter(w)
	w.leases, w.wish = room, how
	if err := con.post(done, w); err != nil {
		return nil, err
	}
	select {
	case <-w.served:
	case <-ctx.Done():
		if con.leave(w) {
			return nil, ctx.Err()
		}
		<-w.served
	}
	if w.err != nil {
		return nil, w.err
	}
	return w.leases, nil
}

// post adds outcomes and a waiter, which may be nil.
func (con *consumer) post(done []backend.Outcome, w *waiter) error {
	con.mu.Lock()
	defer con.mu.Unlock()
	if con.life.Err() != nil {
		return context.Cause(con.life)
	}
	con.outcomes = slices.Grow(con.outcomes, len(done))
	for _, o := range done {
		posted := outcome{claim: con.running.end(o.Receipt)}
		if !o.IsPlainAck() {
			o.Receipt, o.Sends = posted.claim.Receipt, nil
			posted.wired = wire.OutcomeOf(o)
		}
		con.outcomes = append(con.outcomes, posted)
	}
	if w != nil {
		con.waiters = append(con.waiters, w)
	}
	con.startFeed()
	return nil
}

// ackWithSends has a request of its own, since it may wait for room.
func (con *consumer) ackWithSends(ctx context.Context, o backend.Outcome) {
	defer con.forget(o.Receipt)
	con.mu.Lock()
	o.Receipt = con.running.current(o.Receipt)
	con.mu.Unlock()
	outcomes := []*wire.Outcome{wire.OutcomeOf(o)}
	err := wire.CheckOutcomes(outcomes)
	if err == nil {
		_, _, err = con.next(ctx, &wire.NextRequest{Outcomes: outcomes}, con)
	}
	if errors.Is(err, errs.ErrTooLarge) { // The ack of a later message of its lane must not overtake this failure.
		outcomes = failedSends(outcomes[0], err)
		_, _, err = con.next(ctx, &wire.NextRequest{Outcomes: outcomes}, con)
	}
	if err == nil {
		return
	}
	con.mu.Lock()
	defer con.mu.Unlock()
	if con.life.Err() == nil {
		con.outcomes = append(con.outcomes, outcome{wired: outcomes[0]}) // harmless if it has been applied
		con.startFeed()
	}
}

// failedSends returns what an ack becomes when its sends are refused.
func failedSends(ack *wire.Outcome, cause error) []*wire.Outcome {
	return []*wire.Outcome{{Receipt: ack.GetReceipt(), Verdict: wire.Outcome_RETRY, Reason: "send on ack: " + cause.Error()}}
}

// leave withdraws a waiter, unless it has been served.
func (con *consumer) leave(w *waiter) bool {
	con.mu.Lock()
	defer con.mu.Unlock()
	i := slices.Index(con.waiters, w)
	if i < 0 {
		return false
	}
	con.waiters = slices.Delete(con.waiters, i, i+1)
	if len(con.waiters) == 0 && con.abortFetch != nil {
		con.abortFetch()
	}
	return true
}

func (con *consumer) interruptFetch() {
	con.mu.Lock()
	defer con.mu.Unlock()
	if con.abortFetch != nil {
		con.abortFetch()
	}
}

// startFeed starts the goroutines that have work. The caller holds the lock.
func (con *consumer) startFeed() {
	if len(con.waiters) > 0 && !con.fetching {
		con.fetching = true
		con.busy.Go(con.fetch)
	}
	if !con.reporting && con.mustReport() {
		con.reporting = true
		con.busy.Go(con.report)
	}
}

// mustReport is true of outcomes that no fetch is about to carry.
func (f *feed) mustReport() bool { return len(f.outcomes) > 0 && (!f.fetching || f.abortFetch != nil) }

// takeOutcomes returns those for one request. Any with sends goes alone, and never with a fetch.
func (con *consumer) takeOutcomes(fetch bool) (taken []outcome) {
	n := 0
	for size := 0; n < min(len(con.outcomes), maxOutcomes) && size < maxResultBytes; n++ {
		size += len(con.outcomes[n].wired.GetResult())
	}
	if i := slices.IndexFunc(con.outcomes[:n], func(o outcome) bool { return len(o.wired.GetSends()) > 0 }); i == 0 && !fetch {
		n = 1
	} else if i >= 0 {
		n = i
	}
	taken, con.outcomes = con.outcomes[:n:n], con.outcomes[n:]
	return taken
}

func (con *consumer) report() {
	con.mu.Lock()
	defer con.mu.Unlock()
	for con.mustReport() {
		con.reported = con.takeOutcomes(false)
		req := &wire.NextRequest{Outcomes: wired(con.reported), Stopping: true}
		con.mu.Unlock()
		if _, _, err := con.next(context.Background(), req, con); err != nil && con.life.Err() != nil {
			// A consumer that is closing is not opened again. If this fails too, the messages are delivered again.
			_, _, _ = con.next(context.Background(), req, nil)
		}
		con.mu.Lock()
		con.reported = nil
	}
	con.reporting = false
}

// next makes one call, and also returns the session that has answered it. An ack that the server is too old for becomes a
// failed attempt.
func (con *consumer) next(ctx context.Context, req *wire.NextRequest, openFirst *consumer) (*wire.Leases, string, error) {
	req.Consumer, req.Packed = con.id, true
	k := &call[wire.NextRequest, wire.Leases]{
		method: wire.BrokerClient.Next, request: req, effect: repeatable, waits: !req.GetStopping(), endless: true, consumer: openFirst,
		streams: !hasSends(req.GetOutcomes()),
		late: func(res *wire.Leases) {
			con.mu.Lock()
			defer con.mu.Unlock()
			if con.life.Err() == nil {
				leases, _ := res.AppendTo(nil)
				con.giveBack(leases)
				con.startFeed()
			}
		},
	}
	if req.GetMax() > 0 {
		k.pending = con.noteArrival
	}
	res, err := k.do(ctx, con.client)
	switch acks := req.GetOutcomes(); {
	case errors.Is(err, wire.ErrNoResults):
		failAcksWithResults(acks)
	case errors.Is(err, errors.ErrUnsupported) && len(acks) == 1 && len(acks[0].GetSends()) > 0:
		req.Outcomes = failedSends(acks[0], err)
	default:
		return res, k.session, err
	}
	return con.next(ctx, req, openFirst)
}

// noteArrival keeps the outcomes of an idle consumer's fetch, which may wait for days, from counting as unreported.
func (con *consumer) noteArrival() {
	con.mu.Lock()
	defer con.mu.Unlock()
	for i := range con.fetched {
		con.fetched[i].arrived = true
	}
}

// awaitFeed returns once a consumer that has ended has reported all of its outcomes.
func (con *consumer) awaitFeed() {
	con.mu.Lock()
	con.fail(context.Cause(con.life))
	con.mu.Unlock()
	con.busy.Wait()
}

func (con *consumer) unreported() (n int) {
	con.mu.Lock()
	defer con.mu.Unlock()
	for _, o := range slices.Concat(con.outcomes, con.fetched, con.reported) {
		if !o.arrived {
			n++
		}
	}
	return n
}
