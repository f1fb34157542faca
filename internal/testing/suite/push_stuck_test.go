package suite_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// logText is what a broker has logged.
type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

// captureLog restarts the broker with a log of its own.
func (r *rig) captureLog() *logText {
	l := new(logText)
	r.opts.Logger = slog.New(slog.NewTextHandler(l, nil))
	r.restart()
	return l
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

var shortTimeout = mq.PushOptions{Concurrency: 1, HandlerTimeout: time.Second}

func TestStuckHandlerLosesItsSlotAndItsMessageIsRetried(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("a", "b")
		p := r.push(shortTimeout, onlyOn("a#1", deafFor(t, time.Hour)))
		pass(time.Second)
		require.Equal(t, []string{"a#1", "b#1"}, p.calls())
		require.Equal(t, mq.Backlog{Retrying: 1}, r.backlog())
		pass(10 * time.Second)
		require.Equal(t, []string{"a#1", "b#1", "a#2"}, p.calls())
		require.Zero(t, r.backlog())

		pass(time.Hour)
		require.NoError(t, p.stop(), "the handler has returned")
	})
}

func TestHandlerThatReturnsLateAddsNoSlot(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("a")
		p := r.push(shortTimeout, deafFor(t, time.Minute))
		pass(time.Hour)
		r.send("b", "c")
		require.Equal(t, []string{"a#1", "b#1"}, p.calls())
	})
}

func TestStuckHandlersAttemptIsStoredAtItsTimeout(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("A:1", "b")
		r.push(mq.PushOptions{HandlerTimeout: time.Second}, deafFor(t, time.Hour))
		pass(2 * time.Second)
		interrupt()
		pass(10 * time.Second)
		require.ElementsMatch(t, []string{"A:1#2", "b#2"}, tries(r.simple().drain()))
	})
}

func TestStuckHandlerKeepsItsMessageGroupUntilItReturns(t *testing.T) {
	type scene struct {
		cfg       mq.ConsumerGroupConfig
		meanwhile func(*rig, *pusher, mq.MessageID)
		after     []string
	}
	nothing := func(*rig, *pusher, mq.MessageID) {}
	suiteEach(t, map[string]scene{
		"retry":       {mq.ConsumerGroupConfig{}, nothing, []string{"A:1#2", "A:2#1"}},
		"by queue":    {mq.ConsumerGroupConfig{Order: mq.OrderByQueue}, nothing, []string{"A:1#2", "A:2#1"}},
		"dead letter": {mq.ConsumerGroupConfig{MaxAttempts: 1}, func(r *rig, _ *pusher, _ mq.MessageID) { require.Len(r.t, r.deadLetters(), 1) }, []string{"A:2#1"}},
		"purge": {mq.ConsumerGroupConfig{}, func(r *rig, _ *pusher, id mq.MessageID) {
			require.Equal(r.t, 1, must(r.Purge(r.t.Context(), topic, &mq.PurgeOptions{IDs: []mq.MessageID{id}})))
		}, []string{"A:2#1"}},
		"reset": {mq.ConsumerGroupConfig{}, func(r *rig, _ *pusher, _ mq.MessageID) {
			require.NoError(r.t, r.ResetOffset(r.t.Context(), group, topic, mq.Earliest()))
		}, []string{"A:1#1", "A:2#1"}},
		"stop": {mq.ConsumerGroupConfig{}, func(r *rig, p *pusher, _ mq.MessageID) {
			require.ErrorIs(r.t, p.stop(), mq.ErrOutcomeUnknown)
		}, []string{"A:1#2", "A:2#1"}},
	}, func(t *testing.T, r *rig, s scene) {
		r.declareGroup(s.cfg)
		sent, end := r.send("A:1", "A:2"), time.Now().Add(time.Hour)
		var first sync.Once
		handler := func(ctx context.Context, d *mq.Delivery) (err error) {
			first.Do(func() { err = deafFor(t, time.Hour)(ctx, d) })
			return err
		}
		stuck := r.push(shortTimeout, handler)
		other := r.push(shortTimeout, handler)
		pass(time.Minute)
		s.meanwhile(r, stuck, sent[0].ID)
		pass(time.Until(end) - 1)
		require.Empty(t, r.simple().ready())
		require.Equal(t, []string{"A:1#1"}, append(stuck.calls(), other.calls()...))

		pass(1)
		require.ElementsMatch(t, s.after, append(stuck.calls()[1:], other.calls()...))
		require.Zero(t, r.backlog())
	})
}

func TestRunningHandlerKeepsItsMessageGroupThroughAPurgeOrAReset(t *testing.T) {
	suiteEach(t, map[string]func(*rig, []mq.SendResult){
		"purge": func(r *rig, sent []mq.SendResult) {
			must(r.Purge(r.t.Context(), topic, &mq.PurgeOptions{IDs: []mq.MessageID{sent[0].ID, sent[1].ID}}))
		},
		"reset": func(r *rig, _ []mq.SendResult) { check(r.ResetOffset(r.t.Context(), group, topic, mq.Latest())) },
	}, func(t *testing.T, r *rig, revoke func(*rig, []mq.SendResult)) {
		sent := r.send("A:1", "B:1")
		p := r.push(mq.PushOptions{Concurrency: 2}, func(ctx context.Context, d *mq.Delivery) error {
			return working(map[string]time.Duration{"A:1": time.Minute, "B:1": time.Hour}[string(d.Body)])(ctx, d)
		})
		revoke(r, sent)
		r.send("A:2", "B:2")
		other := r.simple()
		pass(time.Minute - 1)
		require.Empty(t, other.ready())
		pass(1)
		require.Equal(t, "A:2#1", p.calls()[2])
		require.Empty(t, other.ready())
		require.NoError(t, p.stop())
		require.Equal(t, []string{"B:2#1"}, tries(other.ready()))
	})
}

func TestStuckHandlerHoldsUpNoOtherMessageGroup(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Queues: 1})
		r.send("A:1", "A:2", "B:1", "c")
		p := r.push(shortTimeout, onlyOn("A:1#1", deafFor(t, time.Hour)))
		pass(time.Minute)
		require.Equal(t, []string{"A:1#1", "B:1#1", "c#1"}, p.calls())
		require.Equal(t, []string{"A:1", "A:2", "B:1", "c"}, bodies(r.stored(topic)), "nor another consumer group")
	})
}

func TestHandlerThatIsLeftRunningKeepsItsMessageGroup(t *testing.T) {
	suiteEach(t, map[string]func(*pusher){
		"stop":  func(p *pusher) { p.cancel() },
		"close": func(p *pusher) { check(p.Close()) },
	}, func(t *testing.T, r *rig, end func(*pusher)) {
		r.send("A:1", "A:2", "b")
		returns := time.Now().Add(time.Minute)
		p := r.push(mq.PushOptions{}, deafFor(t, time.Minute))
		successor := r.push(mq.PushOptions{}, nil)
		end(p)
		require.ErrorIs(t, p.wait(), mq.ErrOutcomeUnknown)
		require.ErrorContains(t, p.wait(), "still running after their contexts ended (2 of them)")
		pass(time.Until(returns) - 1)
		require.Equal(t, []string{"b#1"}, successor.calls())
		pass(1)
		require.Equal(t, []string{"b#1", "A:1#1", "A:2#1"}, successor.calls())
	})
}

func TestCloseOfAHandlerThatHeedsItIsNoError(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("A:1")
		p := r.push(mq.PushOptions{}, working(time.Hour))
		require.NoError(t, p.Close())
		require.NoError(t, p.wait())
		require.Equal(t, []string{"A:1#1"}, tries(r.simple().drain()))
	})
}

func TestSlotsAreReplacedForAThousandStuckHandlers(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, newMemorySite(t), mq.Options{})
		log := r.captureLog()
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		sent := r.send(series("s3cret %d", 1200)...)
		release := make(chan struct{})
		p := r.push(mq.PushOptions{Concurrency: 100, HandlerTimeout: time.Second}, func(context.Context, *mq.Delivery) error {
			<-release
			return nil
		})
		pass(time.Hour)
		require.Len(t, p.calls(), 1100)
		require.Equal(t, mq.Backlog{Ready: 100}, r.backlog())
		require.Equal(t, 5, strings.Count(log.String(), "a handler timed out"))
		require.Regexp(t, `timed out" group=billing topic=orders message=`+string(sent[0].ID[:28]), log.String())
		require.Contains(t, log.String(), "too many handlers are stuck")
		require.NotContains(t, log.String(), "s3cret")

		close(release)
		require.Len(t, p.calls(), 1200)
		require.NoError(t, p.stop())
	})
}
