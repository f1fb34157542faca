package backend

import (
	"context"
	"iter"

	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

// Shard is one of the brokers behind a router, as routers and other shards see it. A call about a topic or a schedule
// that lies elsewhere gets errs.ErrMoved or errs.ErrNotFound. Package shard explains how the calls work together.
type Shard interface {
	Backend
	Sharing
	Coordinating
}

// Part is the engine of a shard. It knows no other, and a shard.Host makes a Shard of it.
type Part interface {
	Backend
	Sharing
	Recording
}

// Sharing is the calls of a shard that its engine answers alone.
type Sharing interface {
	// Layout waits until the layout differs from the one known. The zero value differs from any.
	Layout(ctx context.Context, known Layout) (Layout, error)
	Definition(ctx context.Context, topic string) (Definition, error)
	Load(ctx context.Context) (Load, error)
	// Claim changes who holds a name, if it can, and returns who does. Only shard 0 has names.
	Claim(ctx context.Context, claim NameClaim) (Holder, error)

	// Ready waits until a consumer may find a message, or its next call would fail. It takes none.
	Ready(ctx context.Context, c ConsumerID) error
	// Take is Next without outcomes, and returns nothing instead of waiting.
	Take(ctx context.Context, c ConsumerID, leases []Lease) ([]Lease, error)
	// SettleAs is Settle for a simple consumer of the group that is not open on this shard.
	SettleAs(ctx context.Context, group string, outcomes []Outcome) error

	// PrepareBranch stores this shard's messages of a span as half messages. Repeating it stores nothing.
	PrepareBranch(ctx context.Context, branch Branch, messages []Outgoing) ([]Sent, error)
	// FinishBranch applies the verdict. It returns no results if that has been done before.
	FinishBranch(ctx context.Context, id record.ID, verdict mqtype.TxState) ([]Sent, error)
	// Halves returns this shard's part of a transaction or span that has no verdict, or errs.ErrNotFound.
	Halves(ctx context.Context, id record.ID) (PendingTx, error)

	// Blockers says which messages from before a topic's growth a subscription has yet to finish.
	Blockers(ctx context.Context, gate Gate) (Blockers, error)
	// HeldKeys says which dedup keys from before a topic's growth still hold.
	HeldKeys(ctx context.Context, query KeyQuery) (HeldKeys, error)

	// Freeze stops all changes that concern other shards, until Pin and for a few seconds at most.
	Freeze(ctx context.Context, token string) error
	// Pin ends a freeze with a snapshot, and fails if that has lapsed. The snapshot is kept for a minute after the last
	// Pin with its token.
	Pin(ctx context.Context, token string) error
	// ExportPin is Export for such a snapshot, which it uses up.
	ExportPin(ctx context.Context, token string) iter.Seq2[storage.Op, error]
}

// Coordinating is the calls of a shard that involve others.
type Coordinating interface {
	// SendAcross is Send for messages that may belong to any shards, or to topics that do not exist yet.
	SendAcross(ctx context.Context, messages []Outgoing, results []Sent) error
	// Verdict says what has become of a span that this shard decides.
	Verdict(ctx context.Context, id record.ID) (Verdict, error)
	// Locate returns who holds a name. With place, it suggests a home for a name that is free. Only shard 0 has names.
	Locate(ctx context.Context, name string, place bool) (Holder, error)
	// Choose returns the shards with the least load that answer, as many as there are. Only shard 0 does that.
	Choose(ctx context.Context, wanted ShardsWanted) (Route, error)
	// RefreshTopic brings this shard's part of a topic in line with the home's, which may create or delete it.
	RefreshTopic(ctx context.Context, topic string, home int) error
	// RefreshGroup brings a group's configuration in line with shard 0's.
	RefreshGroup(ctx context.Context, group string) error
	// OfferSchedule takes a schedule over from the shard that holds its name.
	OfferSchedule(ctx context.Context, schedule MovingSchedule) error
}

// Recording is what a host has its engine store and look up. None of it crosses a network.
type Recording interface {
	// Chores waits until the version differs from the one known. Zero differs from any.
	Chores(ctx context.Context, known uint64) (Chores, error)
	// Fence makes a commit, and so proves that the engine was in charge after the call began.
	Fence(ctx context.Context) error
	Holder(ctx context.Context, name string) (Holder, error)
	// Reserve lets a topic be created here, or takes that back.
	Reserve(ctx context.Context, topic string, reserved bool) error

	// NewSpan returns an ID for a span that this shard decides.
	NewSpan(ctx context.Context) (record.ID, error)
	// SendSpan is Send for this shard's messages of a span, and decides it. The results of the others are filled in already.
	SendSpan(ctx context.Context, span Span, messages []Outgoing, results []Sent) error
	// Decision returns a span's decision once that is confirmed, or errs.ErrNotFound.
	Decision(ctx context.Context, id record.ID) (Decision, error)
	// ForgetDecision follows once all branches have it.
	ForgetDecision(ctx context.Context, id record.ID) error
	// LeasedTopic returns the topic of a lease that is in force, or errs.ErrStaleReceipt.
	LeasedTopic(ctx context.Context, receipt Receipt) (string, error)

	// GrowTopic adds shards to the route of a topic whose home this is.
	GrowTopic(ctx context.Context, topic string, shards []int) error
	// RetireTopic makes the home refuse sends and changes, until DeleteTopic follows.
	RetireTopic(ctx context.Context, topic string) error
	// ConfirmTopic notes that all parts have followed a version of the home's.
	ConfirmTopic(ctx context.Context, topic string, version uint64) error
	// FollowTopic creates or changes a part. A new one gets the home's subscriptions, from its start.
	FollowTopic(ctx context.Context, home Definition) error
	// FollowGroups creates or changes groups. With seeded, it notes that the shard has all that it needs of shard 0.
	FollowGroups(ctx context.Context, groups []Group, seeded bool) error
	// NarrowGate takes what all of a gate's earlier shards have said. It reports whether they need not be asked again.
	NarrowGate(ctx context.Context, gate Gate, blockers []Blockers) (bool, error)

	// StopSchedule keeps a schedule from ticking and changing for good, and returns it with the shard that it goes to. That
	// stays the one of the first call. With NoShard, it only looks.
	StopSchedule(ctx context.Context, name string, to int) (MovingSchedule, error)
	// AdoptSchedule stores a schedule with its progress, unless there is one of its name.
	AdoptSchedule(ctx context.Context, schedule MovingSchedule) error
}
