package server

import (
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

func (s *server) Read(ctx context.Context, req *wire.ReadRequest) (*wire.ReadResult, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.QueueConsumer, func(id backend.ConsumerID) (*wire.ReadResult, error) {
		r, err := s.backend.Read(ctx, id, backend.ReadRequest{
			Topic: req.GetTopic(), QueueOffset: wire.From[backend.QueueOffset](req.GetFrom()), Max: int(req.GetMax()), MaxBytes: int(req.GetMaxBytes()), Wait: req.GetWait().AsDuration(),
		})
		return &wire.ReadResult{Records: wire.Each(r.Records, wire.RecordOf), Next: r.Next, Moved: r.Moved, First: r.First, End: r.End, Committed: r.Committed}, err
	})
}

func (s *server) SetOffset(ctx context.Context, req *wire.SetOffsetRequest) (*wire.Nothing, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.QueueConsumer, func(id backend.ConsumerID) (*wire.Nothing, error) {
		return nothing(s.backend.SetOffset(ctx, id, req.GetTopic(), wire.From[backend.QueueOffset](req.GetTo()), req.GetRewind()))
	})
}

func (s *server) SendBack(ctx context.Context, req *wire.SendBackRequest) (*wire.Nothing, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.QueueConsumer, func(id backend.ConsumerID) (*wire.Nothing, error) {
		return nothing(s.backend.SendBack(ctx, id, backend.SendBack{
			Topic: req.GetTopic(), QueueOffset: wire.From[backend.QueueOffset](req.GetAt()), Attempts: int(req.GetAttempts()), MaxAttempts: int(req.GetMaxAttempts()),
			Delay: req.GetDelay().AsDuration(), Reason: req.GetReason(),
		}))
	})
}

func (s *server) AwaitPeers(ctx context.Context, req *wire.Peers) (*wire.Peers, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.QueueConsumer, func(id backend.ConsumerID) (*wire.Peers, error) {
		names, err := s.backend.Peers(ctx, id, req.GetNames())
		return &wire.Peers{Names: names}, err
	})
}

func (s *server) LockQueues(ctx context.Context, req *wire.LockRequest) (*wire.Locks, error) {
	return onConsumer(ctx, req.GetConsumer(), backend.QueueConsumer, func(id backend.ConsumerID) (*wire.Locks, error) {
		granted, err := s.backend.Lock(ctx, id, req.GetTopic(), wire.Each(req.GetQueues(), wire.Widen), req.GetRelease())
		return &wire.Locks{Queues: wire.Each(granted, wire.Narrow)}, err
	})
}
