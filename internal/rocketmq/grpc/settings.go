package grpc

import (
	"context"
	"math"
	"regexp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/mqtype"
)

const (
	pushBatch = 32
	// A push consumer's shutdown waits for its polls, so they are short.
	pushPoll, virtualPushPoll = 2 * time.Second, 300 * time.Millisecond
	// virtualBackoff is what an ordered push consumer waits between attempts if the broker's clock is a test's.
	virtualBackoff = 2 * time.Millisecond
)

// configure takes a client's settings, and returns them amended.
func (c *client) configure(ctx context.Context, settings *pb.Settings) *pb.TelemetryCommand {
	settings.Metric = &pb.Metric{}
	switch kind := settings.ClientType; {
	case kind > pb.ClientType_SIMPLE_CONSUMER:
		return &pb.TelemetryCommand{Status: status(refuse(pb.Code_NOT_IMPLEMENTED, "PocketMQ has no pull or lite consumers for 5.x clients"))}
	case settings.Publishing != nil:
		c.configureProducer(ctx, settings)
	case settings.Subscription != nil:
		c.configureConsumer(ctx, settings)
	}
	return &pb.TelemetryCommand{Status: status(nil), Settings: settings}
}

func (c *client) configureProducer(ctx context.Context, settings *pb.Settings) {
	for _, topic := range settings.Publishing.Topics {
		c.sendsTo(topic.GetName())
	}
	settings.Subscription = nil
	settings.Publishing.MaxBodySize, settings.Publishing.ValidateMessageType = maxBodyBytes, !rejectsUnknownTypes(ctx)
	settings.BackoffPolicy = &pb.RetryPolicy{MaxAttempts: 3, ExponentialBackoff: exponential(settings, 10*time.Millisecond, time.Second, 2)}
}

func (c *client) configureConsumer(ctx context.Context, settings *pb.Settings) {
	host, sub := c.server.host, settings.Subscription
	if settings.ClientType == pb.ClientType_PUSH_CONSUMER {
		c.subscribe(ctx, sub)
		sub.ReceiveBatchSize, sub.LongPollingTimeout = pushBatch, durationpb.New(pushPoll)
		if host.Virtual {
			sub.LongPollingTimeout = durationpb.New(virtualPushPoll)
		}
	}
	if sub.LongPollingTimeout != nil {
		c.mu.Lock()
		c.poll = new(sub.LongPollingTimeout.AsDuration())
		c.mu.Unlock()
	}
	group, err := host.GroupWithinReach(ctx, sub.GetGroup().GetName())
	cfg := group.Config
	if err != nil { // its receives will create the group, or say what is wrong
		cfg = mqtype.ConsumerGroupConfig{MaxAttempts: 17, Backoff: []time.Duration{time.Second}, Order: mqtype.OrderNone}
	}
	if host.Virtual || len(cfg.Backoff) == 0 {
		cfg.Backoff = []time.Duration{virtualBackoff}
	}
	sub.Fifo = new(cfg.Order != mqtype.OrderNone)
	settings.BackoffPolicy = retryPolicy(settings, cfg)
}

// subscribe opens a push consumer's subscriptions before its first poll, so that a test's clock waits for it. It
// closes those that the client no longer has.
func (c *client) subscribe(ctx context.Context, sub *pb.Subscription) {
	host, wanted := c.server.host, map[consumerKey]bool{}
	for _, entry := range sub.Subscriptions[:min(len(sub.Subscriptions), maxTopics)] {
		key := consumerKey{sub.GetGroup().GetName(), entry.GetTopic().GetName(), backend.Push}
		wanted[key] = true
		if c.find(key) != nil {
			continue
		}
		if _, err := c.open(ctx, key, filterOf(entry.Expression)); err != nil && ctx.Err() == nil {
			host.Logger.Warn("a RocketMQ client's push consumer cannot subscribe", "client", c.id, "error", err)
		}
	}
	for _, con := range c.openConsumers() {
		if con.kind == backend.Push && !wanted[con.consumerKey] {
			c.drop(con, host.CloseConsumer)
		}
	}
}

// retryPolicy matters to ordered push consumers, which retry by themselves. For the others, the broker does.
func retryPolicy(settings *pb.Settings, cfg mqtype.ConsumerGroupConfig) *pb.RetryPolicy {
	policy := &pb.RetryPolicy{MaxAttempts: math.MaxInt32}
	if cfg.MaxAttempts > 0 {
		policy.MaxAttempts = int32(min(cfg.MaxAttempts, math.MaxInt32))
	}
	if isNode(settings) { // it ignores a list, so it gets the curve from the first step to the last
		steps := len(cfg.Backoff) - 1
		first, last := max(cfg.Backoff[0], time.Millisecond), max(cfg.Backoff[steps], time.Millisecond)
		policy.ExponentialBackoff = exponential(settings, first, last, math.Pow(float64(last)/float64(first), 1/float64(max(steps, 1))))
		return policy
	}
	policy.CustomizedBackoff = &pb.CustomizedBackoff{}
	for _, step := range cfg.Backoff {
		policy.CustomizedBackoff.Next = append(policy.CustomizedBackoff.Next, durationpb.New(step))
	}
	return policy
}

func isNode(settings *pb.Settings) bool {
	return settings.GetUserAgent().GetLanguage() == pb.Language_NODE_JS
}

// secondsAsMillis matches the versions of the Node client that take a backoff's seconds for milliseconds.
var secondsAsMillis = regexp.MustCompile(`^1\.0\.[0-8]$`)

func exponential(settings *pb.Settings, first, last time.Duration, multiplier float64) *pb.ExponentialBackoff {
	encode := durationpb.New
	if isNode(settings) && secondsAsMillis.MatchString(settings.UserAgent.Version) {
		encode = func(d time.Duration) *durationpb.Duration {
			return &durationpb.Duration{Seconds: min(d.Milliseconds(), math.MaxInt32)} // the longest that Node can wait
		}
	}
	return &pb.ExponentialBackoff{Initial: encode(first), Max: encode(last), Multiplier: float32(multiplier)}
}
