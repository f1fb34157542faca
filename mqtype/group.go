package mqtype

import "time"

// ConsumerGroupConfig configures a consumer group.
type ConsumerGroupConfig struct {
	// MaxAttempts is the number of deliveries after which a message that keeps failing becomes a
	// dead letter. The default is 17.
	MaxAttempts int
	// Backoff is the wait after each failed attempt; the last entry repeats. The default is 10 s,
	// 30 s, each minute from 1 to 10, 20 min, 30 min, 1 h and 2 h. It has up to 1,024 entries, each
	// from zero to 100 years.
	Backoff []time.Duration
	// Order defaults to OrderByGroup. A change applies to the messages not yet reached.
	Order Order
	// OnExhausted defaults to ContinueGroup.
	OnExhausted ExhaustPolicy
	// DedupWindow, if positive, acks a message unseen if within that time the group has acked another of the
	// same topic, tag, keys and body. It applies to messages with keys, and not to pull consumers.
	DedupWindow time.Duration
	// RateLimit is the most deliveries in a second, over all of the group's topics and its push and simple consumers,
	// in any process. Retries count too. There is no limit by default, and a negative value removes one.
	RateLimit float64
	// TenantRateLimit is such a limit for each tenant, and TenantConcurrency is the most messages of one tenant that are in
	// flight. Messages without a tenant count as one tenant. One that is at a limit does not hold up the others.
	TenantRateLimit   float64
	TenantConcurrency int
	// Jitter, from 0 to 1, makes each wait from Backoff longer or shorter by up to that share of it, so that messages which
	// fail together do not come back together. There is none by default, and a negative value removes it.
	Jitter float64
}

// Order says which messages wait for one another: those of one message group under [OrderByGroup], which is the
// default, those of one queue under [OrderByQueue], and none under [OrderNone].
type Order int

const (
	// OrderByGroup delivers a message once the earlier ones of its [MessageGroup] are finished.
	OrderByGroup Order = iota + 1
	// OrderByQueue delivers a message once the earlier ones of its queue are finished. When the number
	// of queues changes, later messages wait for all that came before the change.
	OrderByQueue
	// OrderNone lets no message wait for another.
	OrderNone
)

var orders = names{"", "group", "queue", "none"}

// String returns "group", "queue" or "none".
func (o Order) String() string { return orders.of(int(o)) }

// MarshalText returns the name that String does.
func (o Order) MarshalText() ([]byte, error) { return orders.marshal(int(o)), nil }

// UnmarshalText reads that name in any letter case.
func (o *Order) UnmarshalText(text []byte) error { return orders.unmarshal((*int)(o), text) }

// ExhaustPolicy says what a dead letter means for the messages that wait behind it.
type ExhaustPolicy int

const (
	// ContinueGroup delivers them.
	ContinueGroup ExhaustPolicy = iota + 1
	// HoldGroup keeps them waiting until the dead letter is redriven and acked, or purged.
	HoldGroup
)

var exhaustPolicies = names{"", "continue", "hold"}

// String returns "continue" or "hold".
func (p ExhaustPolicy) String() string { return exhaustPolicies.of(int(p)) }

// MarshalText returns the name that String does.
func (p ExhaustPolicy) MarshalText() ([]byte, error) { return exhaustPolicies.marshal(int(p)), nil }

// UnmarshalText reads that name in any letter case.
func (p *ExhaustPolicy) UnmarshalText(text []byte) error {
	return exhaustPolicies.unmarshal((*int)(p), text)
}
