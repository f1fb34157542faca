package suite_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

// childEnv holds a child in JSON, and makes the test binary play it instead of running tests.
const childEnv = "POCKETMQ_TEST_CHILD"

// child is a process that uses a broker until it is killed. It prints a line such as "sent A:1" for
// each thing that it does.
type child struct {
	Dir   string
	Flush mq.FlushMode
	Role  childRole
	Round int
	// Crowd is how many handlers have to be running before the poison takes effect.
	Crowd int32
}

type childRole string

const (
	simpleChild   childRole = "simple"   // sends, and consumes with a simple consumer
	pushChild     childRole = "push"     // sends, and consumes with a push consumer
	poisonedChild childRole = "poisoned" // dies of "P:poison", and exits after "P:last"
)

func childMain(plan string) (exitCode int) {
	var v child
	if err := errors.Join(json.Unmarshal([]byte(plan), &v), v.run()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 3
	}
	return 0
}

// run returns when the first of the child's jobs does.
func (v *child) run() error {
	ctx := context.Background()
	b, err := mq.Open(v.Dir, &mq.Options{Flush: v.Flush, MemoryBytes: 2 << 20, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- errors.Join(errors.New("the test has gone"), err)
	}()
	if v.Role == poisonedChild {
		go func() { ended <- errors.Join(v.takePoison(ctx, b), b.Close()) }()
		return <-ended
	}
	for _, name := range []string{"A", "B", "C", "D", "E"} {
		go func() { ended <- v.keepSending(ctx, b, name) }()
	}
	if v.Role == simpleChild {
		go func() { ended <- v.keepAcking(ctx, b) }()
	} else {
		go func() { ended <- v.handle(ctx, b, v.work) }()
	}
	return <-ended
}

func (*child) say(verb string, body []byte) { fmt.Printf("%s %s\n", verb, body) }

func (v *child) keepSending(ctx context.Context, b *mq.Broker, name string) error {
	p := b.NewProducer(nil)
	for i := range 1_000_000 {
		m := msg(fmt.Sprintf("%s:%02d-%06d", name, v.Round, i))
		m.Keys = []string{strings.Repeat("k", 1000)} // makes the store flush and compact meanwhile
		if _, err := p.Send(ctx, m); err != nil {
			return err
		}
		v.say("sent", m.Body)
	}
	return errors.New("nobody killed the process")
}

// work fails the first attempt at one message in ten, so that retries are pending at the kill.
func (v *child) work(_ context.Context, d *mq.Delivery) error {
	if d.Attempt == 1 && d.Body[len(d.Body)-1] == '7' {
		return mq.RetryAfter(0, errBoom)
	}
	v.say("handled", d.Body)
	return nil
}

func (v *child) keepAcking(ctx context.Context, b *mq.Broker) error {
	// The leases are short because the next round has to sit them out.
	c, err := b.NewSimpleConsumer(ctx, group, everything, &mq.SimpleOptions{Invisible: 100 * time.Millisecond})
	for err == nil {
		var ds []*mq.Delivery
		ds, err = c.Receive(ctx, &mq.ReceiveOptions{Max: 3})
		for _, d := range ds {
			var settled error
			if cause := v.work(ctx, d); cause != nil {
				settled = c.Nack(ctx, d, cause)
			} else {
				settled = c.Ack(ctx, d)
				if settled == nil {
					v.say("acked", d.Body)
				}
			}
			if !errors.Is(settled, mq.ErrStaleReceipt) {
				err = errors.Join(err, settled)
			}
		}
	}
	return err
}

func (*child) handle(ctx context.Context, b *mq.Broker, h mq.Handler) error {
	c, err := b.NewPushConsumer(ctx, group, everything, nil)
	if err != nil {
		return err
	}
	return c.Run(ctx, h)
}

func (v *child) takePoison(ctx context.Context, b *mq.Broker) error {
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	var running atomic.Int32
	crowded := make(chan struct{})
	return v.handle(ctx, b, func(_ context.Context, d *mq.Delivery) error {
		v.say("began", d.Body)
		if running.Add(1) == max(v.Crowd, 1) {
			close(crowded)
		}
		switch body := string(d.Body); {
		case body == "P:poison":
			<-crowded
			if err := self.Kill(); err != nil {
				return err
			}
			select {}
		case body == "P:last":
			finish()
		case v.Crowd > 0:
			select {}
		}
		v.say("handled", d.Body)
		return nil
	})
}
