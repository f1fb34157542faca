// Package mq is a durable message queue that runs inside your process, with RocketMQ 5's
// messaging model.
//
// [Open] a [Broker] on a directory. A [Producer] sends each [Message] to a topic, which is divided
// into queues. A consumer group gets every message of the topics it subscribes to, and shares them
// among its consumers: a [PushConsumer] calls your [Handler], a [SimpleConsumer] lets you
// receive and ack at your own pace, and a [PullConsumer] reads whole queues and commits offsets. Topics
// and groups come into being when they are first used.
//
// Packages mqtest, remote and cluster give the same Broker in a test, across a network and on several
// machines. Package jobs runs typed background jobs on any of them.
//
// # What is promised
//
// What a call has confirmed survives a crash. Each message reaches each group at least once, so
// handlers should be idempotent. Messages with the same [MessageGroup] are delivered one after
// another, in the order in which they were stored, and one that is stuck holds up only its own group.
// Nothing is deleted before it has been consumed, unless its topic asks for that.
//
// # A message's life in a group
//
// A message is ready until a consumer leases it. An ack finishes it. After a failure it waits for the
// group's backoff and is ready again, until its last attempt has failed and it moves to the group's
// [DeadLetterTopic].
//
// # Conventions
//
// Nil options and zero fields mean the default. A negative duration means none, and is an [ErrInvalid]
// where there has to be one, as for a lease. Every handle is safe for concurrent use. An error means
// that nothing happened, unless it matches [ErrOutcomeUnknown] or the call says otherwise. An ID that is
// malformed is an ErrInvalid, not an [ErrNotFound].
//
// A parameter named group is a consumer group. In the name of a field, method or constant, a bare
// "Group" is a [MessageGroup].
package mq
