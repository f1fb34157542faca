package client4

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// WaitLimit is how long a test waits for a client. It outlasts the longest of the client's timers.
const WaitLimit = 45 * time.Second

// Inbox keeps the messages that handlers are given. The zero value is ready.
type Inbox struct {
	mu       sync.Mutex
	messages []*primitive.MessageExt
}

// Accept is a [Handler] that succeeds.
func (in *Inbox) Accept(_ context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.messages = append(in.messages, m)
	return consumer.ConsumeSuccess
}

// Reject is a [Handler] that asks for a retry.
func (in *Inbox) Reject(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
	in.Accept(ctx, m)
	return consumer.ConsumeRetryLater
}

// Messages returns what has come so far, in order.
func (in *Inbox) Messages() []*primitive.MessageExt {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.messages)
}

// Bodies returns the bodies of [Inbox.Messages].
func (in *Inbox) Bodies() (bodies []string) {
	for _, m := range in.Messages() {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

// Await returns the messages once there are at least n.
func (in *Inbox) Await(tb testing.TB, n int) []*primitive.MessageExt {
	tb.Helper()
	for began := time.Now(); len(in.Messages()) < n; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > WaitLimit {
			tb.Fatalf("%d of %d messages have come", len(in.Messages()), n)
		}
	}
	return in.Messages()
}
