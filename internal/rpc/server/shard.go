package server

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

// This file has those calls of a shard that methods_gen.go lacks.

var errNoShard = errs.Invalid("only one of a cluster's shards answers this call, which the header %s names", wire.ShardHeader)

func (s *server) AwaitLayout(ctx context.Context, req *wire.Layout) (*wire.Layout, error) {
	if s.shard == nil {
		return nil, errNoShard
	}
	return wired[wire.Layout](s.shard.Layout(ctx, wire.From[backend.Layout](req)))
}

func (s *server) AwaitReady(ctx context.Context, req *wire.Consumer) (*wire.Nothing, error) {
	id, err := sessionOf(ctx).consumer(req.GetId(), backend.Simple, backend.Push, backend.Pull)
	if err != nil || s.shard == nil {
		return nil, cmp.Or(err, errNoShard)
	}
	return nothing(s.shard.Ready(ctx, id))
}

func (s *server) SettleAs(ctx context.Context, req *wire.SettleRequest) (*wire.Nothing, error) {
	own := newScratch()
	defer own.recycle()
	outcomes, err := own.plainOutcomes(ctx, req.GetOutcomes())
	if err != nil || s.shard == nil {
		return nil, cmp.Or(err, errNoShard)
	}
	return nothing(s.shard.SettleAs(ctx, req.GetGroup(), outcomes))
}

func (s *server) PrepareBranch(ctx context.Context, req *wire.PrepareBranchRequest) (*wire.SendResults, error) {
	messages, err := appendOutgoing(nil, req.GetMessages(), nil)
	if err != nil || s.shard == nil {
		return nil, cmp.Or(err, errNoShard)
	}
	results, err := s.shard.PrepareBranch(ctx, wire.From[backend.Branch](req.GetBranch()), messages)
	return wire.SendResultsOf(results, true), err
}

func (s *server) FinishBranch(ctx context.Context, req *wire.FinishBranchRequest) (*wire.SendResults, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil || s.shard == nil {
		return nil, cmp.Or(err, errNoShard)
	}
	results, err := s.shard.FinishBranch(ctx, id, mqtype.TxState(req.GetVerdict()))
	return wire.SendResultsOf(results, true), err
}

func (s *server) GetHalves(ctx context.Context, req *wire.SpanName) (*wire.Transaction, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil || s.shard == nil {
		return nil, cmp.Or(err, errNoShard)
	}
	tx, err := s.shard.Halves(ctx, id)
	return wire.TransactionOf(tx), err
}
