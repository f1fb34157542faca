package relay

import (
	"cmp"
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

func (r *Relay) DeclareTopic(ctx context.Context, name string, cfg mqtype.TopicConfig) (backend.Topic, error) {
	return get(ctx, r, func(e *engine.Engine) (backend.Topic, error) { return e.DeclareTopic(ctx, name, cfg) })
}

func (r *Relay) DeleteTopic(ctx context.Context, name string) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.DeleteTopic(ctx, name) })
}

func (r *Relay) Topic(ctx context.Context, name string) (backend.Topic, error) {
	return get(ctx, r, func(e *engine.Engine) (backend.Topic, error) { return e.Topic(ctx, name) })
}

func (r *Relay) Topics(ctx context.Context) ([]backend.Topic, error) {
	return get(ctx, r, func(e *engine.Engine) ([]backend.Topic, error) { return e.Topics(ctx) })
}

func (r *Relay) DeclareGroup(ctx context.Context, name string, cfg mqtype.ConsumerGroupConfig) (backend.Group, error) {
	return get(ctx, r, func(e *engine.Engine) (backend.Group, error) { return e.DeclareGroup(ctx, name, cfg) })
}

func (r *Relay) DeleteGroup(ctx context.Context, name string) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.DeleteGroup(ctx, name) })
}

func (r *Relay) Group(ctx context.Context, name string) (backend.Group, error) {
	return get(ctx, r, func(e *engine.Engine) (backend.Group, error) { return e.Group(ctx, name) })
}

func (r *Relay) Groups(ctx context.Context) ([]backend.Group, error) {
	return get(ctx, r, func(e *engine.Engine) ([]backend.Group, error) { return e.Groups(ctx) })
}

func (r *Relay) Unsubscribe(ctx context.Context, group, topic string) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.Unsubscribe(ctx, group, topic) })
}

func (r *Relay) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.Send(ctx, messages, results) })
}

func (r *Relay) Subscribe(ctx context.Context, c backend.ConsumerID, sub backend.Subscription) error {
	return r.doFor(ctx, caller{consumer: c}, func(e *engine.Engine) error { return e.Subscribe(ctx, c, sub) })
}

func (r *Relay) QueueCount(ctx context.Context, topic string) (int, error) {
	return get(ctx, r, func(e *engine.Engine) (int, error) { return e.QueueCount(ctx, topic) })
}

func (r *Relay) Recall(ctx context.Context, topic string, id record.ID) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.Recall(ctx, topic, id) })
}

func (r *Relay) Reschedule(ctx context.Context, topic string, id record.ID, at int64) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.Reschedule(ctx, topic, id, at) })
}

func (r *Relay) PendingTxs(ctx context.Context, after uint64) ([]backend.PendingTx, error) {
	return get(ctx, r, func(e *engine.Engine) ([]backend.PendingTx, error) { return e.PendingTxs(ctx, after) })
}

// Poll waits for a successor as it would for a message.
func (r *Relay) Poll(ctx context.Context, id backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Record, error) {
	c := waitingFor(id, req.Wait)
	return getFor(ctx, r, c, func(e *engine.Engine) ([]backend.Record, error) {
		req.Wait = c.remaining(req.Wait)
		return e.Poll(ctx, id, req)
	})
}

func (r *Relay) Commit(ctx context.Context, c backend.ConsumerID, offsets []backend.QueueOffset) error {
	return r.doFor(ctx, caller{consumer: c}, func(e *engine.Engine) error { return e.Commit(ctx, c, offsets) })
}

func (r *Relay) CommitPolled(ctx context.Context, c backend.ConsumerID) error {
	return r.doFor(ctx, caller{consumer: c}, func(e *engine.Engine) error { return e.CommitPolled(ctx, c) })
}

func (r *Relay) Seek(ctx context.Context, c backend.ConsumerID, to backend.Position) error {
	return r.doFor(ctx, caller{consumer: c}, func(e *engine.Engine) error { return e.Seek(ctx, c, to) })
}

func (r *Relay) Assignment(ctx context.Context, c backend.ConsumerID) ([]mqtype.AssignedQueue, error) {
	return getFor(ctx, r, caller{consumer: c}, func(e *engine.Engine) ([]mqtype.AssignedQueue, error) {
		return e.Assignment(ctx, c)
	})
}

func (r *Relay) Backlog(ctx context.Context, group, topic string) (mqtype.Backlog, error) {
	return get(ctx, r, func(e *engine.Engine) (mqtype.Backlog, error) { return e.Backlog(ctx, group, topic) })
}

func (r *Relay) Stats(ctx context.Context) (mqtype.Stats, error) {
	return get(ctx, r, func(e *engine.Engine) (mqtype.Stats, error) { return e.Stats(ctx) })
}

func (r *Relay) FindByID(ctx context.Context, topic string, id record.ID) (backend.Record, error) {
	return get(ctx, r, func(e *engine.Engine) (backend.Record, error) { return e.FindByID(ctx, topic, id) })
}

func (r *Relay) Status(ctx context.Context, topic string, id record.ID) ([]mqtype.MessageStatus, error) {
	return get(ctx, r, func(e *engine.Engine) ([]mqtype.MessageStatus, error) { return e.Status(ctx, topic, id) })
}

func (r *Relay) Trace(ctx context.Context, topic string, id record.ID) ([]mqtype.TraceEvent, error) {
	return get(ctx, r, func(e *engine.Engine) ([]mqtype.TraceEvent, error) { return e.Trace(ctx, topic, id) })
}

func (r *Relay) Reset(ctx context.Context, group, topic string, to backend.Position) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.Reset(ctx, group, topic, to) })
}

func (r *Relay) SetPaused(ctx context.Context, group, topic string, paused bool) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.SetPaused(ctx, group, topic, paused) })
}

func (r *Relay) Redrive(ctx context.Context, group string, sel backend.Selection) (int, error) {
	return get(ctx, r, func(e *engine.Engine) (int, error) { return e.Redrive(ctx, group, sel) })
}

func (r *Relay) Purge(ctx context.Context, topic string, sel backend.Selection) (int, error) {
	return get(ctx, r, func(e *engine.Engine) (int, error) { return e.Purge(ctx, topic, sel) })
}

func (r *Relay) ReplaceTopic(ctx context.Context, name string, version uint64, cfg mqtype.TopicConfig) (snapshot backend.Topic, ok bool, err error) {
	err = r.do(ctx, func(e *engine.Engine) error {
		snapshot, ok, err = e.ReplaceTopic(ctx, name, version, cfg)
		return err
	})
	return snapshot, ok, err
}

func (r *Relay) ReplaceGroup(ctx context.Context, name string, version uint64, cfg mqtype.ConsumerGroupConfig) (snapshot backend.Group, ok bool, err error) {
	err = r.do(ctx, func(e *engine.Engine) error {
		snapshot, ok, err = e.ReplaceGroup(ctx, name, version, cfg)
		return err
	})
	return snapshot, ok, err
}

func (r *Relay) Browse(ctx context.Context, topic string, q backend.Query, from backend.Bookmark) (page []backend.Record, next backend.Bookmark, err error) {
	err = r.do(ctx, func(e *engine.Engine) error {
		page, next, err = e.Browse(ctx, topic, q, from)
		return err
	})
	return page, next, err
}

// Export ends with its engine.
func (r *Relay) Export(ctx context.Context) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		e := r.Engine()
		for op, err := range e.Export(ctx) {
			if err != nil && refusedByStop(e, err) {
				err = cmp.Or(r.checkAvailable(), errInterrupted)
			}
			if !yield(op, err) {
				return
			}
		}
	}
}

func (r *Relay) GroupBacklog(ctx context.Context, group, topic, messageGroup string) (int64, error) {
	return get(ctx, r, func(e *engine.Engine) (int64, error) { return e.GroupBacklog(ctx, group, topic, messageGroup) })
}

func (r *Relay) BlockedGroups(ctx context.Context, group, topic string, from uint64) ([]backend.BlockedGroup, error) {
	return get(ctx, r, func(e *engine.Engine) ([]backend.BlockedGroup, error) {
		return e.BlockedGroups(ctx, group, topic, from)
	})
}

func (r *Relay) Read(ctx context.Context, c backend.ConsumerID, req backend.ReadRequest) (backend.ReadResult, error) {
	return getFor(ctx, r, caller{consumer: c}, func(e *engine.Engine) (backend.ReadResult, error) { return e.Read(ctx, c, req) })
}

func (r *Relay) SetOffset(ctx context.Context, c backend.ConsumerID, topic string, to backend.QueueOffset, rewind bool) error {
	return r.doFor(ctx, caller{consumer: c}, func(e *engine.Engine) error { return e.SetOffset(ctx, c, topic, to, rewind) })
}

func (r *Relay) SendBack(ctx context.Context, c backend.ConsumerID, req backend.SendBack) error {
	return r.doFor(ctx, caller{consumer: c}, func(e *engine.Engine) error { return e.SendBack(ctx, c, req) })
}

// If it waits for a change, it also waits for a successor.
func (r *Relay) Peers(ctx context.Context, c backend.ConsumerID, known []string) ([]string, error) {
	return getFor(ctx, r, caller{consumer: c, waits: known != nil}, func(e *engine.Engine) ([]string, error) { return e.Peers(ctx, c, known) })
}

func (r *Relay) Lock(ctx context.Context, c backend.ConsumerID, topic string, queues []int, release bool) ([]int, error) {
	return getFor(ctx, r, caller{consumer: c}, func(e *engine.Engine) ([]int, error) {
		return e.Lock(ctx, c, topic, queues, release)
	})
}

func (r *Relay) Reclaim(ctx context.Context, c backend.ConsumerID, claims []backend.Claim) error {
	return r.doFor(ctx, caller{consumer: c}, func(e *engine.Engine) error { return e.Reclaim(ctx, c, claims) })
}

func (r *Relay) RemoveMember(ctx context.Context, id string) error {
	return r.do(ctx, func(e *engine.Engine) error { return e.RemoveMember(ctx, id) })
}
