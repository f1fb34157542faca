package operator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
)

// TopicStats returns a topic's figures, which are zero if it does not exist.
func TopicStats(stats mq.Stats, topic string) mq.TopicStats {
	if i, ok := slices.BinarySearchFunc(stats.Topics, topic, func(t mq.TopicStats, name string) int { return cmp.Compare(t.Name, name) }); ok {
		return stats.Topics[i]
	}
	return mq.TopicStats{Name: topic}
}

// DeadLetters returns how many dead letters a group has.
func DeadLetters(stats mq.Stats, group string) int64 {
	return TopicStats(stats, mq.DeadLetterTopic(group)).Messages
}

// DeadLetterGroup returns the group whose dead letters a topic takes, if it is such a topic.
func DeadLetterGroup(topic string) (group string, ok bool) {
	return strings.CutPrefix(topic, backend.DeadLetterPrefix)
}

// Delayed returns how many delayed messages a topic adds to a total. Those of a retry topic count as their group's
// retrying ones instead.
func Delayed(t mq.TopicStats) int64 {
	if strings.HasPrefix(t.Name, backend.RetryPrefix) {
		return 0
	}
	return t.Delayed
}

// Unfinished returns the size of a backlog.
func Unfinished(b mq.Backlog) int64 { return b.Ready + b.InFlight + b.Retrying }

// Load sums up subscriptions.
type Load struct {
	Backlog, Ready, InFlight, Retrying, Held, Consumers, Subscriptions int64
	// Lag is the age of the oldest unfinished message, and Queueing that of the oldest which waits only for a consumer.
	Lag, Queueing                time.Duration
	Tenants, ThrottledTenants    int64
	Paused, Failing, RateLimited bool
}

// Plus returns the sum with one more subscription.
func (l Load) Plus(s mq.SubscriptionStats) Load {
	l.Backlog += Unfinished(s.Backlog)
	l.Ready += s.Backlog.Ready
	l.InFlight += s.Backlog.InFlight
	l.Retrying += s.Backlog.Retrying
	l.Held += s.Held
	l.Consumers += int64(len(s.Consumers))
	l.Tenants += s.Tenants
	l.ThrottledTenants += s.ThrottledTenants
	l.RateLimited = l.RateLimited || s.RateLimited
	l.Subscriptions++
	l.Lag, l.Queueing = max(l.Lag, s.Backlog.OldestAge), max(l.Queueing, s.QueueingAge)
	l.Paused, l.Failing = l.Paused || s.Paused, l.Failing || s.Failing
	return l
}

// LoadBy sums up the subscriptions that have the same key.
func LoadBy[Key comparable](stats mq.Stats, key func(mq.SubscriptionStats) Key) map[Key]Load {
	loads := map[Key]Load{}
	for _, s := range stats.Subscriptions {
		loads[key(s)] = loads[key(s)].Plus(s)
	}
	return loads
}

// A topic without subscribers is worth an alert from either of these sizes on. Below them, its first consumer has
// probably just not started yet.
const (
	unreadMessages = 1000
	unreadBytes    = 64 << 20
)

// Unread returns the topics in which messages pile up because no group subscribes. Those of dead letters and of
// retries need no subscriber.
func Unread(stats mq.Stats) (topics []mq.TopicStats) {
	subscribed := map[string]bool{}
	for _, s := range stats.Subscriptions {
		subscribed[s.Topic] = true
	}
	for _, t := range stats.Topics {
		internal := strings.HasPrefix(t.Name, backend.DeadLetterPrefix) || strings.HasPrefix(t.Name, backend.RetryPrefix)
		if !internal && !subscribed[t.Name] && t.Messages > 0 && (t.Messages >= unreadMessages || t.Bytes >= unreadBytes) {
			topics = append(topics, t)
		}
	}
	return topics
}

// DiskIsLow reports whether the disk has less than 1 GiB free, which is worth an alert.
func DiskIsLow(stats mq.Stats) bool { return stats.FreeDiskBytes >= 0 && stats.FreeDiskBytes < 1<<30 }
