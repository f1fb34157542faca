package suite_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// invoice returns a message for the topic "invoices".
func invoice(body string) mq.Message { return mq.Message{Topic: "invoices", Body: []byte(body)} }

func TestHandlerSendsOnlyWithItsAck(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareGroup(mq.ConsumerGroupConfig{Backoff: []time.Duration{time.Second}})
		r.send("a")
		p := r.push(mq.PushOptions{HandlerTimeout: time.Second}, func(ctx context.Context, d *mq.Delivery) error {
			d.SendOnAck(invoice(try(d)))
			switch d.Attempt {
			case 1:
				return errBoom
			case 2:
				panic("oops")
			case 3:
				d.SendOnAck(mq.Message{Topic: "not a name"})
			case 4:
				<-ctx.Done()
			}
			return nil
		})
		pass(time.Minute)
		require.Len(t, p.calls(), 5)
		interrupt()
		require.Equal(t, []string{"a#5"}, bodies(r.stored("invoices")))
		require.Zero(t, r.backlog())
	})
}

func TestAckSendsItsCopiesOnce(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("a")
		d, m := r.simple().next(), invoice("one")
		d.SendOnAck(m)
		copy(m.Body, "two")
		d.SendOnAck(m, delayed("reminder", time.Minute))
		interrupt()
		c := r.simple()
		require.NoError(t, c.ChangeInvisible(t.Context(), d, time.Hour))
		require.Empty(t, r.stored("invoices"))
		c.ack(d, d)
		c.ack(d)
		interrupt()
		require.ElementsMatch(t, []string{"one", "two"}, bodies(r.stored("invoices")))
		r.simple().getsAfter(time.Minute, "reminder")
	})
}

func TestDeliveryThatIsNotAckedSendsNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("nacked", "expired", "refused", "fine")
		c := r.simple()
		ds := c.ready()
		for _, d := range ds {
			d.SendOnAck(invoice(string(d.Body)))
		}
		c.nack(ds[0], errBoom)
		require.NoError(t, c.ChangeInvisible(t.Context(), ds[1], time.Second))
		pass(time.Second)
		require.ErrorIs(t, c.Ack(t.Context(), ds[1]), mq.ErrStaleReceipt)
		ds[2].SendOnAck(mq.Message{})
		require.ErrorIs(t, c.Ack(t.Context(), ds[2], ds[3]), mq.ErrInvalid)
		require.Equal(t, mq.Backlog{Ready: 1, InFlight: 1, Retrying: 1}, r.backlog())
		c.ack(&mq.Delivery{Receipt: ds[2].Receipt})
		require.Equal(t, bodies(ds[3:]), bodies(r.stored("invoices")))
	})
}

func TestPowerCutKeepsAnAckAndItsSendsTogether(t *testing.T) {
	t.Parallel()
	for name, consume := range map[string]func(*rig){
		"simple": func(r *rig) {
			c := r.simple()
			d := c.next()
			d.SendOnAck(invoice("1"), invoice("2"))
			c.ack(d)
		},
		"push": func(r *rig) {
			r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error {
				d.SendOnAck(invoice("1"), invoice("2"))
				return nil
			})
			pass(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r, outcomes := newSimRig(t, mq.Options{}), map[[2]int64]bool{}
				r.send("a")
				r.simple()
				for _, disk := range r.aftermaths(func() { consume(r) }) {
					after := newRig(t, simSite{disk}, mq.Options{})
					b := after.backlog()
					outcomes[[2]int64{b.Ready + b.InFlight + b.Retrying, int64(len(after.stored("invoices")))}] = true
				}
				require.Equal(t, map[[2]int64]bool{{1, 0}: true, {0, 2}: true}, outcomes)
			})
		})
	}
}

func TestAckThatWaitsForRoomHoldsUpOnlyThoseThatSend(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		large := invoice(strings.Repeat("a", 100))
		require.NoError(t, errorOf(r.DeclareTopic(t.Context(), large.Topic, &mq.TopicConfig{MaxBytes: 150, WhenFull: mq.BlockWhenFull})))
		r.sendMessages(large)
		r.send("waits", "plain", "would fit")
		c := r.simple()
		ds := c.ready()
		ds[0].SendOnAck(large)
		ds[2].SendOnAck(invoice("small"))
		acked := make(chan error, 1)
		go func() { acked <- c.Ack(t.Context(), ds...) }()
		pass(5 * time.Second)
		require.Equal(t, mq.Backlog{InFlight: 2}, r.backlog())

		printer := r.simpleIn("printing", mq.Subscription{Topic: large.Topic})
		printer.ack(printer.next())
		var printed []*mq.Delivery
		if r.shards() > 1 { // Acks that send to another shard go one at a time, so the second waits for room too.
			pass(2 * time.Second)
			printed = printer.drain()
		}
		require.NoError(t, <-acked)
		require.Equal(t, []string{string(large.Body), "small"}, bodies(append(printed, printer.drain()...)))
	})
}
