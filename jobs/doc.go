// Package jobs runs background jobs with typed arguments on an [mq.Broker].
//
// A [Kind] names a job, the type of its arguments and its retry policy. A [Client] enqueues jobs, and [Workers] run a
// handler for each kind. A job runs at least once, so its handler should be idempotent. Package jobstest helps to test them.
//
// # Topics and groups
//
// A queue is one topic, and one consumer group of the same name that reads nothing else. A job is a message of that topic,
// with its kind as the tag and its arguments as JSON. Dead letters are in the group's [mq.DeadLetterTopic], and the broker's
// calls, dashboard and command line work on all of it.
//
// All kinds share [DefaultQueue] unless they name another, because priorities, the tenants' turns and order hold within a
// subscription and not between topics. The limits of the group, which [mq.Broker.DeclareConsumerGroup] sets, are those of
// the queue. So a kind needs a queue of its own for limits or workers of its own.
//
// Workers subscribe without a filter, since a group passes over what no filter wants, and a deploy that is half done or
// rolled back would then lose the jobs of a new kind. A worker postpones a job whose kind it does not know. That spends no
// attempt, and holds up only the jobs with the same OrderKey.
//
// Kinds differ in their attempts, so workers enforce those, and the package sets the group's MaxAttempts out of reach. The
// broker still does the counting, so a timeout or a crash counts too, apart from the first crash that a job is in.
package jobs
