// Package backend is the seam between the public handles and whatever does the work. Only plain data
// crosses it, never a callback, so that the engine in this process and one across a network look the
// same from above.
//
// Package mq documents what the calls and fields mean. A call keeps no reference to its arguments, and
// its caller must not change the payloads that it returns.
package backend

import (
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

//go:generate go test ../testing/generate -write

// Backend is a broker.
type Backend interface {
	Catalog
	Producing
	Scheduling
	Transacting
	Consuming
	Pulling
	QueueConsuming
	Inspecting
	Operating

	Close() error
	Done() <-chan struct{}
	Err() error
}

// Catalog manages topics and consumer groups.
type Catalog interface {
	// DeclareTopic creates a topic or applies config's non-zero fields.
	DeclareTopic(ctx context.Context, topic string, config mqtype.TopicConfig) (Topic, error)
	// ReplaceTopic applies all of config. It changes nothing and reports false if the topic's
	// version is no longer the one given.
	ReplaceTopic(ctx context.Context, topic string, version uint64, config mqtype.TopicConfig) (Topic, bool, error)
	DeleteTopic(ctx context.Context, topic string) error
	Topic(ctx context.Context, topic string) (Topic, error)
	Topics(ctx context.Context) ([]Topic, error)

	DeclareGroup(ctx context.Context, group string, config mqtype.ConsumerGroupConfig) (Group, error)
	ReplaceGroup(ctx context.Context, group string, version uint64, config mqtype.ConsumerGroupConfig) (Group, bool, error)
	DeleteGroup(ctx context.Context, group string) error
	Group(ctx context.Context, group string) (Group, error)
	Groups(ctx context.Context) ([]Group, error)
	// SubscribeGroup subscribes a group without a consumer.
	SubscribeGroup(ctx context.Context, group string, subscription Subscription) error
	Unsubscribe(ctx context.Context, group, topic string) error
}

// Producing stores messages.
type Producing interface {
	// Send stores all of the messages or none, and fills in a result for each.
	Send(ctx context.Context, messages []Outgoing, results []Sent) error
	// QueueCount returns the number of queues that a send to the topic would choose from.
	QueueCount(ctx context.Context, topic string) (int, error)
	Recall(ctx context.Context, topic string, id record.ID) error
	// Reschedule takes a time in Unix nanoseconds.
	Reschedule(ctx context.Context, topic string, id record.ID, at int64) error
}

// Scheduling sends messages by the clock.
type Scheduling interface {
	DeclareSchedule(ctx context.Context, name string, config ScheduleConfig) (Schedule, error)
	DeleteSchedule(ctx context.Context, name string) error
	// Schedules is sorted by name.
	Schedules(ctx context.Context) ([]Schedule, error)
	// ScheduleStats is sorted by name.
	ScheduleStats(ctx context.Context) ([]ScheduleStats, error)
	RunSchedule(ctx context.Context, name string) (Sent, error)
}

// Transacting stores half messages. A transaction that is held is not checked. Whoever holds one must
// resolve it, if only as TxUnknown.
type Transacting interface {
	// Prepare is Send for half messages. If it fails, it holds nothing. If the client has chosen an ID for the first
	// message, that is the transaction's too.
	Prepare(ctx context.Context, spec TxSpec, messages []Outgoing) (PendingTx, error)
	// Resolve applies a verdict. TxUnknown and TxFailed only end a hold.
	Resolve(ctx context.Context, id record.ID, state mqtype.TxState) error
	// NextCheck waits until a transaction of the group is due, counts a check and holds it.
	NextCheck(ctx context.Context, group string) (PendingTx, error)
	// PendingTxs returns the next few transactions above a serial number, or none at the end.
	PendingTxs(ctx context.Context, after uint64) ([]PendingTx, error)
}

// Consuming delivers messages.
type Consuming interface {
	OpenConsumer(ctx context.Context, spec ConsumerSpec, first Subscription) (ConsumerID, error)
	Subscribe(ctx context.Context, c ConsumerID, sub Subscription) error
	// Reclaim gives a push consumer that has been opened again those of its old leases that nobody else has.
	Reclaim(ctx context.Context, c ConsumerID, claims []Claim) error
	// CloseConsumer ends the consumer's calls, and the leases of a push consumer.
	CloseConsumer(c ConsumerID) error
	// AbandonConsumer is CloseConsumer for a consumer whose process has died, perhaps of a message that it held.
	AbandonConsumer(c ConsumerID) error

	// Receive returns timed leases. If it fails, it holds nothing.
	Receive(ctx context.Context, c ConsumerID, req ReceiveRequest) ([]Lease, error)
	// Settle applies each outcome that it can, confirms that, and joins an error for each other.
	Settle(ctx context.Context, c ConsumerID, outcomes []Outcome) error

	// Next is the whole cycle of a push handler. It applies done, even if ctx has ended, without
	// waiting for that to be stored. Then, if the empty slice leases has capacity, it waits for
	// messages and appends up to that many, which are leased for as long as the consumer is open.
	Next(ctx context.Context, c ConsumerID, done []Outcome, leases []Lease) ([]Lease, error)
	// NextBatch waits for a batch of leases like those of Next, which also takes their outcomes. The batch may have several
	// messages of one lane, in order. A consumer makes one such call at a time.
	NextBatch(ctx context.Context, c ConsumerID, req BatchRequest) ([]Lease, error)
	// Revocations changes whenever leases may have been taken back, or deliveries paused. Whoever holds a batch of leases
	// starts no more of them once it differs from what it was before Next.
	Revocations() uint64
	// Cancellations returns the unsettled leases of a push consumer whose messages have been cancelled, once one of them is
	// not among those known.
	Cancellations(ctx context.Context, c ConsumerID, known []Claim) ([]Claim, error)
	// PauseLane keeps a lane's messages from all consumers, for a handler that outlasts its lease. It takes effect before
	// any later call, does not wait, and lasts until ResumeLane has been called as often or the caller's process dies.
	PauseLane(l Lane)
	ResumeLane(l Lane)
}

// Pulling serves pull consumers, which are opened and closed as the others are.
type Pulling interface {
	// Poll uses only the request's Max and Wait.
	Poll(ctx context.Context, c ConsumerID, req ReceiveRequest) ([]Record, error)
	// Commit commits all of the offsets or none.
	Commit(ctx context.Context, c ConsumerID, offsets []QueueOffset) error
	CommitPolled(ctx context.Context, c ConsumerID) error
	Seek(ctx context.Context, c ConsumerID, to Position) error
	Assignment(ctx context.Context, c ConsumerID) ([]mqtype.AssignedQueue, error)
}

// QueueConsuming serves queue consumers, which have RocketMQ 4's model: the members of a group divide queues among
// themselves, and each keeps track of its offsets. A queue consumer may have several topics, and its group's retry topic.
type QueueConsuming interface {
	// Read returns messages of one queue that the subscription wants. It waits only at the end of the queue.
	Read(ctx context.Context, c ConsumerID, req ReadRequest) (ReadResult, error)
	// SetOffset commits the offset from which a queue goes on. It ignores a lower one, unless rewind is set, and
	// any while a queue consumer has yet to follow a reset.
	SetOffset(ctx context.Context, c ConsumerID, topic string, to QueueOffset, rewind bool) error
	// SendBack copies a message that has failed to the group's retry topic, or to its dead letters.
	SendBack(ctx context.Context, c ConsumerID, req SendBack) error
	// Peers returns the names of the group's queue consumers, sorted and distinct, once they differ from those known.
	Peers(ctx context.Context, c ConsumerID, known []string) ([]string, error)
	// Lock returns those of the queues that the queue consumer's name now has, for a minute of real time, even if it is closed.
	// With release, it gives them up instead. Locks stop nobody from reading.
	Lock(ctx context.Context, c ConsumerID, topic string, queues []int, release bool) ([]int, error)
}

// Inspecting looks into a broker.
type Inspecting interface {
	Backlog(ctx context.Context, group, topic string) (mqtype.Backlog, error)
	BacklogByTenant(ctx context.Context, group, topic string) (mqtype.BacklogBreakdown, error)
	// Offsets returns where a group stands in each queue. Unless it reads by offset, that is the queue's end less its backlog there.
	Offsets(ctx context.Context, group, topic string) ([]QueueOffset, error)
	GroupBacklog(ctx context.Context, group, topic, messageGroup string) (int64, error)
	// BlockedGroups returns one page, or none at the end. The first is from zero.
	BlockedGroups(ctx context.Context, group, topic string, from uint64) ([]BlockedGroup, error)
	Stats(ctx context.Context) (mqtype.Stats, error)
	// Browse returns one page, which may be empty, and the bookmark for the next.
	Browse(ctx context.Context, topic string, q Query, from Bookmark) ([]Record, Bookmark, error)
	FindByID(ctx context.Context, topic string, id record.ID) (Record, error)
	Status(ctx context.Context, topic string, id record.ID) ([]mqtype.MessageStatus, error)
	Trace(ctx context.Context, topic string, id record.ID) ([]mqtype.TraceEvent, error)
	Await(ctx context.Context, group, topic string, id record.ID) (mqtype.Result, error)
}

// Operating repairs a broker and copies it.
type Operating interface {
	ResetOffset(ctx context.Context, group, topic string, to Position) error
	SetPaused(ctx context.Context, group, topic string, paused bool) error
	Redrive(ctx context.Context, group string, sel Selection) (int, error)
	Purge(ctx context.Context, topic string, sel Selection) (int, error)
	Cancel(ctx context.Context, topic string, id record.ID) error
	// RemoveMember takes a node out of a cluster.
	RemoveMember(ctx context.Context, id string) error
	// Export yields every key and value of one snapshot, in order, as sets that are valid only
	// until the next. The snapshot holds all that was confirmed before the call.
	Export(ctx context.Context) iter.Seq2[storage.Op, error]
}
