package relay

import (
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
	"github.com/pocketmq/mq/internal/trace"
	"github.com/pocketmq/mq/storage"
)

// DeclareTopic implements backend.Catalog.
func (r *Relay) DeclareTopic(ctx context.Context, name string, cfg backend.TopicConfig) (backend.Topic, error) {
	return get(r, func(b backend.Backend) (backend.Topic, error) { return b.DeclareTopic(ctx, name, cfg) })
}

// DeleteTopic implements backend.Catalog.
func (r *Relay) DeleteTopic(ctx context.Context, name string) error {
	return r.delete(func(b backend.Backend) error { return b.DeleteTopic(ctx, name) })
}

// Topic implements backend.Catalog.
func (r *Relay) Topic(ctx context.Context, name string) (backend.Topic, error) {
	return get(r, func(b backend.Backend) (backend.Topic, error) { return b.Topic(ctx, name) })
}

// Topics implements backend.Catalog.
func (r *Relay) Topics(ctx context.Context) ([]backend.Topic, error) {
	return get(r, func(b backend.Backend) ([]backend.Topic, error) { return b.Topics(ctx) })
}

// DeclareGroup implements backend.Catalog.
func (r *Relay) DeclareGroup(ctx context.Context, name string, cfg backend.GroupConfig) (backend.Group, error) {
	return get(r, func(b backend.Backend) (backend.Group, error) { return b.DeclareGroup(ctx, name, cfg) })
}

// DeleteGroup implements backend.Catalog.
func (r *Relay) DeleteGroup(ctx context.Context, name string) error {
	return r.delete(func(b backend.Backend) error { return b.DeleteGroup(ctx, name) })
}

// Group implements backend.Catalog.
func (r *Relay) Group(ctx context.Context, name string) (backend.Group, error) {
	return get(r, func(b backend.Backend) (backend.Group, error) { return b.Group(ctx, name) })
}

// Groups implements backend.Catalog.
func (r *Relay) Groups(ctx context.Context) ([]backend.Group, error) {
	return get(r, func(b backend.Backend) ([]backend.Group, error) { return b.Groups(ctx) })
}

// Unsubscribe implements backend.Catalog.
func (r *Relay) Unsubscribe(ctx context.Context, group, topic string) error {
	return r.delete(func(b backend.Backend) error { return b.Unsubscribe(ctx, group, topic) })
}

// Send implements backend.Producing.
func (r *Relay) Send(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	return r.do(func(b backend.Backend) error { return b.Send(ctx, messages, results) })
}

// QueueCount implements backend.Producing.
func (r *Relay) QueueCount(ctx context.Context, topic string) (int, error) {
	return get(r, func(b backend.Backend) (int, error) { return b.QueueCount(ctx, topic) })
}

// Recall implements backend.Producing.
func (r *Relay) Recall(ctx context.Context, topic string, id record.ID) error {
	return r.do(func(b backend.Backend) error { return b.Recall(ctx, topic, id) })
}

// Reschedule implements backend.Producing.
func (r *Relay) Reschedule(ctx context.Context, topic string, id record.ID, at int64) error {
	return r.do(func(b backend.Backend) error { return b.Reschedule(ctx, topic, id, at) })
}

// Prepare implements backend.Transacting.
func (r *Relay) Prepare(ctx context.Context, spec backend.TxSpec, messages []backend.Outgoing) (backend.PendingTx, error) {
	return get(r, func(b backend.Backend) (backend.PendingTx, error) { return b.Prepare(ctx, spec, messages) })
}

// Resolve implements backend.Transacting.
func (r *Relay) Resolve(ctx context.Context, id record.ID, state backend.TxState) error {
	return r.do(func(b backend.Backend) error { return b.Resolve(ctx, id, state) })
}

// NextCheck implements backend.Transacting.
func (r *Relay) NextCheck(ctx context.Context, group string) (backend.PendingTx, error) {
	return get(r, func(b backend.Backend) (backend.PendingTx, error) { return b.NextCheck(ctx, group) })
}

// PendingTxs implements backend.Transacting.
func (r *Relay) PendingTxs(ctx context.Context, after uint64) ([]backend.PendingTx, error) {
	return get(r, func(b backend.Backend) ([]backend.PendingTx, error) { return b.PendingTxs(ctx, after) })
}

// Receive implements backend.Consuming.
func (r *Relay) Receive(ctx context.Context, c backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Lease, error) {
	return getFor(r, c, func(b backend.Backend, c backend.ConsumerID) ([]backend.Lease, error) { return b.Receive(ctx, c, req) })
}

// Settle implements backend.Consuming.
func (r *Relay) Settle(ctx context.Context, c backend.ConsumerID, outcomes []backend.Outcome) error {
	return r.doFor(c, func(b backend.Backend, c backend.ConsumerID) error { return b.Settle(ctx, c, outcomes) })
}

// Next implements backend.Consuming.
func (r *Relay) Next(ctx context.Context, c backend.ConsumerID, done []backend.Outcome, leases []backend.Lease) ([]backend.Lease, error) {
	return getFor(r, c, func(b backend.Backend, c backend.ConsumerID) ([]backend.Lease, error) {
		return b.Next(ctx, c, done, leases)
	})
}

// Poll implements backend.Pulling.
func (r *Relay) Poll(ctx context.Context, c backend.ConsumerID, req backend.ReceiveRequest) ([]backend.Record, error) {
	return getFor(r, c, func(b backend.Backend, c backend.ConsumerID) ([]backend.Record, error) { return b.Poll(ctx, c, req) })
}

// Commit implements backend.Pulling.
func (r *Relay) Commit(ctx context.Context, c backend.ConsumerID, offsets []backend.QueueOffset) error {
	return r.doFor(c, func(b backend.Backend, c backend.ConsumerID) error { return b.Commit(ctx, c, offsets) })
}

// CommitPolled implements backend.Pulling.
func (r *Relay) CommitPolled(ctx context.Context, c backend.ConsumerID) error {
	return r.doFor(c, func(b backend.Backend, c backend.ConsumerID) error { return b.CommitPolled(ctx, c) })
}

// Seek implements backend.Pulling.
func (r *Relay) Seek(ctx context.Context, c backend.ConsumerID, to backend.Position) error {
	return r.doFor(c, func(b backend.Backend, c backend.ConsumerID) error { return b.Seek(ctx, c, to) })
}

// Assignment implements backend.Pulling.
func (r *Relay) Assignment(ctx context.Context, c backend.ConsumerID) ([]backend.AssignedQueue, error) {
	return getFor(r, c, func(b backend.Backend, c backend.ConsumerID) ([]backend.AssignedQueue, error) {
		return b.Assignment(ctx, c)
	})
}

// Backlog implements backend.Inspecting.
func (r *Relay) Backlog(ctx context.Context, group, topic string) (backend.Backlog, error) {
	return get(r, func(b backend.Backend) (backend.Backlog, error) { return b.Backlog(ctx, group, topic) })
}

// Stats implements backend.Inspecting.
func (r *Relay) Stats(ctx context.Context) (backend.Stats, error) {
	return get(r, func(b backend.Backend) (backend.Stats, error) { return b.Stats(ctx) })
}

// FindByID implements backend.Inspecting.
func (r *Relay) FindByID(ctx context.Context, topic string, id record.ID) (backend.Record, error) {
	return get(r, func(b backend.Backend) (backend.Record, error) { return b.FindByID(ctx, topic, id) })
}

// Status implements backend.Inspecting.
func (r *Relay) Status(ctx context.Context, topic string, id record.ID) ([]backend.MessageStatus, error) {
	return get(r, func(b backend.Backend) ([]backend.MessageStatus, error) { return b.Status(ctx, topic, id) })
}

// Trace implements backend.Inspecting.
func (r *Relay) Trace(ctx context.Context, topic string, id record.ID) ([]trace.Event, error) {
	return get(r, func(b backend.Backend) ([]trace.Event, error) { return b.Trace(ctx, topic, id) })
}

// Reset implements backend.Operating.
func (r *Relay) Reset(ctx context.Context, group, topic string, to backend.Position) error {
	return r.do(func(b backend.Backend) error { return b.Reset(ctx, group, topic, to) })
}

// SetPaused implements backend.Operating.
func (r *Relay) SetPaused(ctx context.Context, group, topic string, paused bool) error {
	return r.do(func(b backend.Backend) error { return b.SetPaused(ctx, group, topic, paused) })
}

// Redrive implements backend.Operating.
func (r *Relay) Redrive(ctx context.Context, group string, sel backend.Selection) (int, error) {
	return get(r, func(b backend.Backend) (int, error) { return b.Redrive(ctx, group, sel) })
}

// Purge implements backend.Operating.
func (r *Relay) Purge(ctx context.Context, topic string, sel backend.Selection) (int, error) {
	return get(r, func(b backend.Backend) (int, error) { return b.Purge(ctx, topic, sel) })
}

// ReplaceTopic implements backend.Catalog.
func (r *Relay) ReplaceTopic(ctx context.Context, name string, version uint64, cfg backend.TopicConfig) (snapshot backend.Topic, ok bool, err error) {
	err = r.do(func(b backend.Backend) error {
		snapshot, ok, err = b.ReplaceTopic(ctx, name, version, cfg)
		return err
	})
	return snapshot, ok, err
}

// ReplaceGroup implements backend.Catalog.
func (r *Relay) ReplaceGroup(ctx context.Context, name string, version uint64, cfg backend.GroupConfig) (snapshot backend.Group, ok bool, err error) {
	err = r.do(func(b backend.Backend) error {
		snapshot, ok, err = b.ReplaceGroup(ctx, name, version, cfg)
		return err
	})
	return snapshot, ok, err
}

// Browse implements backend.Inspecting.
func (r *Relay) Browse(ctx context.Context, topic string, q backend.Query, from backend.Bookmark) (page []backend.Record, next backend.Bookmark, err error) {
	err = r.do(func(b backend.Backend) error {
		page, next, err = b.Browse(ctx, topic, q, from)
		return err
	})
	return page, next, err
}

// Export implements backend.Operating. It ends with its backend.
func (r *Relay) Export(ctx context.Context) iter.Seq2[storage.Op, error] {
	b, _ := r.target(0)
	return b.Export(ctx)
}

// GroupBacklog implements backend.Inspecting.
func (r *Relay) GroupBacklog(ctx context.Context, group, topic, messageGroup string) (int64, error) {
	return get(r, func(b backend.Backend) (int64, error) { return b.GroupBacklog(ctx, group, topic, messageGroup) })
}

// BlockedGroups implements backend.Inspecting.
func (r *Relay) BlockedGroups(ctx context.Context, group, topic string, from uint64) ([]backend.BlockedGroup, error) {
	return get(r, func(b backend.Backend) ([]backend.BlockedGroup, error) {
		return b.BlockedGroups(ctx, group, topic, from)
	})
}

// Read implements backend.Reading.
func (r *Relay) Read(ctx context.Context, c backend.ConsumerID, req backend.ReadRequest) (backend.Stretch, error) {
	return getFor(r, c, func(b backend.Backend, c backend.ConsumerID) (backend.Stretch, error) { return b.Read(ctx, c, req) })
}

// SetOffset implements backend.Reading.
func (r *Relay) SetOffset(ctx context.Context, c backend.ConsumerID, topic string, to backend.QueueOffset, rewind bool) error {
	return r.doFor(c, func(b backend.Backend, c backend.ConsumerID) error { return b.SetOffset(ctx, c, topic, to, rewind) })
}

// SendBack implements backend.Reading.
func (r *Relay) SendBack(ctx context.Context, c backend.ConsumerID, req backend.SendBack) error {
	return r.doFor(c, func(b backend.Backend, c backend.ConsumerID) error { return b.SendBack(ctx, c, req) })
}

// Peers implements backend.Reading.
func (r *Relay) Peers(ctx context.Context, c backend.ConsumerID, known []string) ([]string, error) {
	return getFor(r, c, func(b backend.Backend, c backend.ConsumerID) ([]string, error) { return b.Peers(ctx, c, known) })
}

// Lock implements backend.Reading.
func (r *Relay) Lock(ctx context.Context, c backend.ConsumerID, topic string, queues []int, release bool) ([]int, error) {
	return getFor(r, c, func(b backend.Backend, c backend.ConsumerID) ([]int, error) {
		return b.Lock(ctx, c, topic, queues, release)
	})
}

// Reclaim implements backend.Consuming.
func (r *Relay) Reclaim(ctx context.Context, c backend.ConsumerID, claims []backend.Claim) error {
	return r.doFor(c, func(b backend.Backend, c backend.ConsumerID) error { return b.Reclaim(ctx, c, claims) })
}

// RemoveMember implements backend.Operating.
func (r *Relay) RemoveMember(ctx context.Context, id string) error {
	return r.do(func(b backend.Backend) error { return b.RemoveMember(ctx, id) })
}
