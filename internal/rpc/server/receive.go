package server

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) Receive(ctx context.Context, req *wire.ReceiveRequest) (*wire.Leases, error) {
	var leases []backend.Lease
	err := s.withSimple(ctx, req, true, func(id backend.ConsumerID) (err error) {
		leases, err = s.backend.Receive(ctx, id, backend.ReceiveRequest{
			Max: int(cmp.Or(req.GetMax(), 1)), PerGroup: int(cmp.Or(req.GetPerGroup(), 1)),
			Invisible: cmp.Or(req.GetInvisible().AsDuration(), 30*time.Second), Wait: req.GetWait().AsDuration(),
		})
		return err
	})
	return wire.LeasesOf(leases, req.GetPacked()), err
}

func (s *server) Settle(ctx context.Context, req *wire.SettleRequest) (*wire.Nothing, error) {
	own := newScratch()
	defer own.recycle()
	outcomes, err := own.plainOutcomes(ctx, req.GetOutcomes())
	if err != nil {
		return nil, err
	}
	return nothing(s.withSimple(ctx, req, false, func(id backend.ConsumerID) error {
		return s.backend.Settle(ctx, id, outcomes)
	}))
}

func (s *scratch) plainOutcomes(ctx context.Context, outcomes []*wire.Outcome) (_ []backend.Outcome, err error) {
	// Outcomes count even if their call is cancelled. The wait ends all the same, since no request holds its room for long.
	if err := admitUnpacked(context.WithoutCancel(ctx), wire.CountPackedAcks(outcomes)); err != nil {
		return nil, err
	}
	s.outcomes, err = wire.AppendOutcomes(s.outcomes, outcomes)
	return s.outcomes, err
}

// leaseBuffer is what Next fetches into. Its size is the most leases of one call.
type leaseBuffer [2048]backend.Lease

var leaseBuffers = sync.Pool{New: func() any { return new(leaseBuffer) }}

func (s *server) Next(ctx context.Context, req *wire.NextRequest) (*wire.Leases, error) {
	id, err := sessionOf(ctx).consumer(req.GetConsumer(), backend.Push)
	own := newScratch()
	defer own.recycle()
	outcomes, outcomeErr := own.plainOutcomes(ctx, req.GetOutcomes())
	if err := cmp.Or(err, outcomeErr); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if req.GetStopping() {
		cancel()
	}
	account, isBatch := quota.From(ctx), req.GetLinger() != nil
	if isBatch || req.GetNoWait() || account.HoldsRequest() && req.GetMax() > 0 { // It must not hold that while it waits.
		if _, err := s.backend.Next(ctx, id, outcomes, nil); err != nil {
			return nil, err
		}
		outcomes, own.outcomes, req.Outcomes = nil, nil, nil
		account.ReleaseRequest()
	}
	if isBatch {
		leases, err := s.backend.NextBatch(ctx, id, backend.BatchRequest{Max: int(req.GetMax()), Linger: req.GetLinger().AsDuration(), NoWait: req.GetNoWait()})
		return wire.LeasesOf(leases, req.GetPacked()), err
	}
	var into []backend.Lease
	if n := int(req.GetMax()); n > 0 {
		room := leaseBuffers.Get().(*leaseBuffer)
		defer leaseBuffers.Put(room)
		into = room[:0:min(n, len(room))]
	}
	leases, err := s.lease(ctx, id, outcomes, into, req.GetNoWait())
	defer clear(leases)
	return wire.LeasesOf(leases, req.GetPacked()), err
}

// lease is the backend's Next. With noWait it takes no outcomes, and is a shard's Take.
func (s *server) lease(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, into []backend.Lease, noWait bool) ([]backend.Lease, error) {
	switch {
	case !noWait:
		return s.backend.Next(ctx, id, done, into)
	case s.shard == nil:
		return nil, errNoShard
	}
	return quota.Retry(ctx, func(*quota.Account) ([]backend.Lease, error) { return s.shard.Take(ctx, id, into) })
}

func (s *server) Poll(ctx context.Context, req *wire.PollRequest) (*wire.Records, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.Pull, func(id backend.ConsumerID) (*wire.Records, error) {
		records, err := s.backend.Poll(ctx, id, backend.ReceiveRequest{Max: int(req.GetMax()), Wait: req.GetWait().AsDuration()})
		return &wire.Records{Records: wire.Each(records, wire.RecordOf)}, err
	})
}

func (s *server) Commit(ctx context.Context, req *wire.CommitRequest) (*wire.Nothing, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.Pull, func(id backend.ConsumerID) (*wire.Nothing, error) {
		if req.GetPolled() && len(req.GetOffsets()) > 0 {
			return nil, errs.Invalid("a commit takes either offsets or polled")
		}
		if req.GetPolled() {
			return nothing(s.backend.CommitPolled(ctx, id))
		}
		return nothing(s.backend.Commit(ctx, id, wire.FromEach[backend.QueueOffset](req.GetOffsets())))
	})
}

func (s *server) SeekTo(ctx context.Context, req *wire.SeekRequest) (*wire.Nothing, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.Pull, func(id backend.ConsumerID) (*wire.Nothing, error) {
		return nothing(s.backend.Seek(ctx, id, wire.From[backend.Position](req.GetTo())))
	})
}

func (s *server) GetAssignment(ctx context.Context, req *wire.Consumer) (*wire.Assignment, error) {
	return onConsumer(ctx, req.GetId(), backend.Pull, func(id backend.ConsumerID) (*wire.Assignment, error) {
		return wired[wire.Assignment](s.backend.Assignment(ctx, id))
	})
}
