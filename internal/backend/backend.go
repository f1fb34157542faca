// Package backend is the seam between the public handles and whatever does the work. Only plain data
// crosses it, never a callback, so that the engine in this process and one across a network look the
// same from above.
//
// Package mq documents what the calls and fields mean. A call keeps no reference to its arguments, and
// its caller must not change the payloads that it returns.
package backend

import "context"

// Backend is a broker.
type Backend interface {
	Catalog
	Producing
	Consuming
	Operating

	Close() error
	Done() <-chan struct{}
	Err() error
}

// Catalog manages topics and consumer groups.
type Catalog interface {
	// DeclareTopic creates a topic or applies cfg's non-zero fields.
	DeclareTopic(ctx context.Context, name string, cfg TopicConfig) (Topic, error)
	// ReplaceTopic applies all of cfg. It changes nothing and reports false if the topic's
	// version is no longer the one given.
	ReplaceTopic(ctx context.Context, name string, version uint64, cfg TopicConfig) (Topic, bool, error)
	DeleteTopic(ctx context.Context, name string) error
	Topic(ctx context.Context, name string) (Topic, error)
	Topics(ctx context.Context) ([]Topic, error)

	DeclareGroup(ctx context.Context, name string, cfg GroupConfig) (Group, error)
	ReplaceGroup(ctx context.Context, name string, version uint64, cfg GroupConfig) (Group, bool, error)
	DeleteGroup(ctx context.Context, name string) error
	Group(ctx context.Context, name string) (Group, error)
	Groups(ctx context.Context) ([]Group, error)
	Unsubscribe(ctx context.Context, group, topic string) error
}

// Producing stores messages.
type Producing interface {
	// Send stores all of the messages or none, and fills in a result for each.
	Send(ctx context.Context, messages []Outgoing, results []Sent) error
	// QueueCount returns the number of queues that a send to the topic would choose from.
	QueueCount(ctx context.Context, topic string) (int, error)
}

// Consuming delivers messages.
type Consuming interface {
	OpenConsumer(ctx context.Context, spec ConsumerSpec, first Subscription) (ConsumerID, error)
	Subscribe(ctx context.Context, c ConsumerID, sub Subscription) error
	// CloseConsumer ends the consumer's calls, and the leases of a push consumer.
	CloseConsumer(c ConsumerID) error

	// Receive returns timed leases. If it fails, it holds nothing.
	Receive(ctx context.Context, c ConsumerID, req ReceiveRequest) ([]Lease, error)
	// Settle applies each outcome that it can, confirms that, and joins an error for each other.
	Settle(ctx context.Context, c ConsumerID, outcomes []Outcome) error

	// Next is the whole cycle of a push handler. It applies done, unless that is nil, without
	// waiting for it to be stored. Then, unless next is nil, it waits for a message and leases it
	// for as long as the consumer is open. The outcome is applied even if ctx has ended.
	Next(ctx context.Context, c ConsumerID, done *Outcome, next *[1]Lease) error
}

// Operating looks into a broker and repairs it.
type Operating interface {
	Backlog(ctx context.Context, group, topic string) (Backlog, error)
}
