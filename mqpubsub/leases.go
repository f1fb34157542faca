package mqpubsub

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

const (
	leaseTime     = 30 * time.Second
	renewInterval = leaseTime / 3
	// concurrentRenewals share their commits.
	concurrentRenewals = 64

	// Beyond these limits, messages are received one at a time. The CDK receives at most once for each message that the
	// application asks for, so its buffer then stops growing, and an application that holds more still makes progress.
	maxHeld, maxHeldBytes = 1000, 32 << 20
)

// giveBack is the cause of a nack that spends no attempt.
var giveBack = mq.Postpone(0)

var errAckTimeout = errors.New("neither acked nor nacked in time")

// lease is a message that has been received, and is in the CDK's buffer or with the application. The CDK does not say which.
type lease struct {
	delivery *mq.Delivery // The application may have it, and so may change it.
	receipt  mq.Receipt
	serial   uint64
	size     int
	withheld bool          // It is being given back, and the CDK never gets it.
	since    time.Time     // when its timeout began
	over     chan struct{} // closed when it is no longer held
}

func (l *lease) bare() *mq.Delivery { return &mq.Delivery{Receipt: l.receipt} }

// leases keeps a subscription's leases from running out, until they are settled or have timed out.
type leases struct {
	timeout      time.Duration
	logger       *slog.Logger
	consumer     *mq.SimpleConsumer // It is set before the first lease is added.
	stopRenewing func()

	mu         sync.Mutex
	held       map[*lease]struct{}
	bytes      int
	lastSerial uint64
	lastTaken  uint64 // The CDK's buffer is known to have none up to this serial.
	firstDone  uint64 // the lowest serial that the application has dealt with since the last renewal
	stale      int    // the batches of acks since then that have met a lease which was over
}

func newLeases(timeout time.Duration, logger *slog.Logger) *leases {
	return &leases{timeout: timeout, logger: logger, held: map[*lease]struct{}{}, firstDone: math.MaxUint64}
}

// room returns how many messages to receive at most.
func (ls *leases) room() int {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.bytes >= maxHeldBytes {
		return 1
	}
	return max(1, maxHeld-len(ls.held))
}

func (ls *leases) add(d *mq.Delivery, withheld bool) *lease {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.lastSerial++
	l := &lease{delivery: d, receipt: d.Receipt, serial: ls.lastSerial, size: len(d.Body), withheld: withheld, since: time.Now(), over: make(chan struct{})}
	ls.held[l] = struct{}{}
	ls.bytes += l.size
	return l
}

func (ls *leases) remove(ended ...*lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ended {
		if _, ok := ls.held[l]; ok {
			delete(ls.held, l)
			ls.bytes -= l.size
			close(l.over)
		}
	}
}

// noteProgress records that the application has dealt with some messages.
func (ls *leases) noteProgress(batch []*lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range batch {
		ls.firstDone = min(ls.firstDone, l.serial)
		ls.lastTaken = max(ls.lastTaken, l.serial)
	}
}

// noteFetch records that the CDK asks for more. It does so only when the application takes a message, or finds none.
func (ls *leases) noteFetch() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.lastTaken = min(ls.lastTaken+1, ls.lastSerial)
}

// all returns the leases, oldest first. The caller holds mu.
func (ls *leases) all() []*lease {
	return slices.SortedFunc(maps.Keys(ls.held), func(a, b *lease) int { return cmp.Compare(a.serial, b.serial) })
}

// refused reports whether an ack has failed for what it carries, such as a message of SendOnAck.
func refused(err error) bool {
	kinds := []error{mq.ErrInvalid, mq.ErrTooLarge, mq.ErrFull, mq.ErrDenied, mq.ErrNotFound, mq.ErrConflict}
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// ack fails only if the broker does, since the CDK ends the subscription then. A refused ack fails its message's attempt.
func (ls *leases) ack(ctx context.Context, batch []*lease) error {
	ds := make([]*mq.Delivery, len(batch))
	for i, l := range batch {
		ds[i] = l.delivery
	}
	err := ls.consumer.Ack(ctx, ds...)
	switch {
	case refused(err) && len(batch) == 1:
		return ls.nack(ctx, batch, err)
	case refused(err): // A server may have refused the whole request, and repeating an ack is harmless.
		half := len(batch) / 2
		return errors.Join(ls.ack(ctx, batch[:half]), ls.ack(ctx, batch[half:]))
	case errors.Is(err, mq.ErrStaleReceipt):
		ls.mu.Lock()
		ls.stale++
		ls.mu.Unlock()
	case err != nil:
		return err
	}
	ls.remove(batch...)
	return nil
}

func (ls *leases) nack(ctx context.Context, batch []*lease, cause error) error {
	if len(batch) == 0 {
		return nil
	}
	ds := make([]*mq.Delivery, len(batch))
	for i, l := range batch {
		ds[i] = l.bare()
	}
	if err := ls.consumer.NackBatch(ctx, ds, cause); err != nil && !errors.Is(err, mq.ErrStaleReceipt) {
		return err
	}
	ls.remove(batch...)
	return nil
}

func (ls *leases) startRenewing(c *mq.SimpleConsumer) {
	ls.consumer = c
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(renewInterval); ; {
			select {
			case <-tick:
				ls.renew(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	ls.stopRenewing = func() {
		cancel()
		running.Wait()
	}
}

// review sorts out the leases that have timed out. One may still be in the CDK's buffer for as long as earlier ones are
// being settled, so its timeout counts from the last of those. It has failed only if the application is known to have it.
func (ls *leases) review() (live, failed, unused []*lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.all() {
		if l.serial > ls.firstDone {
			l.since = time.Now()
		}
		switch {
		case ls.timeout <= 0 || time.Since(l.since) < ls.timeout:
			live = append(live, l)
		case l.serial <= ls.lastTaken && !l.withheld:
			failed = append(failed, l)
		default:
			unused = append(unused, l)
		}
	}
	ls.firstDone = math.MaxUint64
	return live, failed, unused
}

func (ls *leases) renew(ctx context.Context) {
	ls.logStaleAcks()
	live, failed, unused := ls.review()
	var failures [concurrentRenewals]error
	var renewing sync.WaitGroup
	for i, share := range slices.Collect(slices.Chunk(live, len(live)/concurrentRenewals+1)) {
		renewing.Go(func() { failures[i] = ls.extend(ctx, share) })
	}
	renewing.Wait()
	if overdue := len(failed) + len(unused); overdue > 0 {
		ls.logger.Warn("messages have been neither acked nor nacked in time", "messages", overdue, "failed", len(failed), "timeout", ls.timeout)
	}
	if err := cmp.Or(ls.nack(ctx, failed, errAckTimeout), ls.nack(ctx, unused, giveBack), cmp.Or(failures[:]...)); err != nil && ctx.Err() == nil {
		ls.logger.Warn("leases could not be renewed; each that runs out spends an attempt", "error", err)
	}
}

func (ls *leases) extend(ctx context.Context, batch []*lease) error {
	for _, l := range batch {
		if err := ls.consumer.ChangeInvisible(ctx, l.bare(), leaseTime); errors.Is(err, mq.ErrStaleReceipt) {
			ls.remove(l)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (ls *leases) logStaleAcks() {
	ls.mu.Lock()
	stale := ls.stale
	ls.stale = 0
	ls.mu.Unlock()
	if stale > 0 {
		ls.logger.Warn("acks have come after their leases had ended, so their messages may be delivered again", "batches", stale)
	}
}

// close gives back all that is held.
func (ls *leases) close(ctx context.Context) error {
	ls.stopRenewing()
	ls.logStaleAcks()
	ls.mu.Lock()
	rest := ls.all()
	ls.mu.Unlock()
	return ls.nack(ctx, rest, giveBack)
}
