package server

import (
	"cmp"
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/mqtype"
)

func (s *server) Send(ctx context.Context, req *wire.SendRequest) (_ *wire.SendResults, err error) {
	count, err := req.GetPacked().CountMessages()
	if err != nil {
		return nil, err
	}
	if err := admitUnpacked(ctx, count); err != nil {
		return nil, err
	}
	own := newScratch()
	defer own.recycle()
	own.messages = req.GetPacked().AppendMessagesTo(slices.Grow(own.messages, count))
	own.messages, err = appendOutgoing(own.messages, req.GetMessages(), req.GetOrigin())
	if err != nil {
		return nil, err
	}
	own.results = slices.Grow(own.results[:0], len(own.messages))[:len(own.messages)]
	send := s.backend.Send
	if req.GetAcross() && s.shard != nil {
		send = s.shard.SendAcross
	}
	if err := send(ctx, own.messages, own.results); err != nil {
		return nil, err
	}
	return wire.SendResultsOf(own.results, req.GetPacked() != nil), nil
}

// appendOutgoing adds messages to a batch, and gives that its origin.
func appendOutgoing(messages []backend.Outgoing, wired []*wire.Message, from *wire.Origin) ([]backend.Outgoing, error) {
	origin, err := from.Plain()
	if err := cmp.Or(err, backend.CheckBatchLength(len(messages)+len(wired))); err != nil {
		return messages, err
	}
	messages = slices.Grow(messages, len(wired))
	for _, m := range wired {
		messages = append(messages, m.Plain())
	}
	if len(messages) > 0 {
		messages[0].Origin = origin
	}
	return messages, nil
}

func (s *server) CountQueues(ctx context.Context, req *wire.TopicName) (*wire.Count, error) {
	return count(s.backend.QueueCount(ctx, req.GetTopic()))
}

func (s *server) Recall(ctx context.Context, req *wire.MessageName) (*wire.Nothing, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return nil, err
	}
	return nothing(s.backend.Recall(ctx, req.GetTopic(), id))
}

func (s *server) Reschedule(ctx context.Context, req *wire.RescheduleRequest) (*wire.Nothing, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return nil, err
	}
	if req.GetDeliverAt() == nil {
		return nil, errs.Invalid("deliver_at is missing")
	}
	return nothing(s.backend.Reschedule(ctx, req.GetTopic(), id, wire.Nanos(req.GetDeliverAt())))
}

func (s *server) Prepare(ctx context.Context, req *wire.PrepareRequest) (*wire.Transaction, error) {
	own := sessionOf(ctx)
	if own == nil && req.GetHold() {
		return nil, errNoSession
	}
	messages, err := appendOutgoing(nil, req.GetMessages(), req.GetOrigin())
	if err != nil {
		return nil, err
	}
	tx, err := s.backend.Prepare(ctx, backend.TxSpec{
		Group: req.GetTxGroup(), FirstCheck: req.GetFirstCheck().AsDuration(), CheckInterval: req.GetCheckInterval().AsDuration(),
		MaxChecks: int(req.GetMaxChecks()), Hold: req.GetHold(),
	}, messages)
	if err == nil && req.GetHold() {
		own.hold(tx.ID)
	}
	return wire.TransactionOf(tx), err
}

func (s *server) Resolve(ctx context.Context, req *wire.ResolveRequest) (*wire.Nothing, error) {
	id, err := backend.ParseID(req.GetId())
	if err != nil {
		return nil, err
	}
	state := mqtype.TxState(req.GetState())
	if backend.IsVerdict(state) {
		err = s.backend.Resolve(ctx, id, state)
	} else if sessionOf(ctx) == nil {
		return nil, errs.Invalid("the state must be COMMIT or ROLLBACK")
	}
	held := sessionOf(ctx).unhold(id)
	switch {
	case held && err != nil:
		s.release(id, backend.TxFailed)
	case held && !backend.IsVerdict(state):
		s.release(id, state)
	}
	return nothing(err)
}

func (s *server) NextCheck(ctx context.Context, req *wire.NextCheckRequest) (*wire.Transaction, error) {
	own := sessionOf(ctx)
	if own == nil {
		return nil, errNoSession
	}
	tx, err := s.backend.NextCheck(ctx, req.GetTxGroup())
	if err == nil {
		own.hold(tx.ID)
	}
	return wire.TransactionOf(tx), err
}

func (s *server) ListTransactions(ctx context.Context, req *wire.ListTransactionsRequest) (*wire.Transactions, error) {
	txs, err := s.backend.PendingTxs(ctx, req.GetAfter())
	return &wire.Transactions{Transactions: wire.Each(txs, wire.TransactionOf)}, err
}
