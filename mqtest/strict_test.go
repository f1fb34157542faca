package mqtest_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

// declared returns a broker with the group, the topic, and a topic of each other type.
func declared(t *testing.T, strict bool) *mqtest.Broker {
	b := mqtest.New(t, &mqtest.Options{Strict: strict, Broker: &mq.Options{MaxBodyBytes: 8 << 20}})
	for name, kind := range map[string]mq.TopicType{topic: 0, "fifo": mq.FIFO, "delay": mq.Delay, "tx": mq.Transaction} {
		require.NoError(t, errOf(b.DeclareTopic(t.Context(), name, &mq.TopicConfig{Type: kind})))
	}
	require.NoError(t, errOf(b.DeclareConsumerGroup(t.Context(), group, nil)))
	return b
}

func TestStrictRefusesWhatOtherwisePasses(t *testing.T) {
	type call func(*mqtest.Broker) error
	ctx, x := t.Context(), []byte("x")
	sends := func(ms ...mq.Message) call {
		return func(b *mqtest.Broker) error { return errOf(b.NewProducer(nil).SendBatch(ctx, ms)) }
	}
	prepares := func(ms ...mq.Message) call {
		return func(b *mqtest.Broker) error { return errOf(transacting(b, mq.TxCommit).Prepare(ctx, ms...)) }
	}
	joins := func(group, topic string) call {
		return func(b *mqtest.Broker) error {
			return errOf(b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, nil))
		}
	}
	leases := func(d time.Duration) call {
		return func(b *mqtest.Broker) error {
			return errOf(simple(t, b).Receive(ctx, &mq.ReceiveOptions{Invisible: d, Wait: -1}))
		}
	}
	extends := func(d time.Duration) call {
		return func(b *mqtest.Broker) error {
			send(t, b, msg("a"))
			c := simple(t, b)
			return c.ChangeInvisible(ctx, receiveOne(t, c), d)
		}
	}
	due := func(d time.Duration) call {
		return func(b *mqtest.Broker) error {
			return sends(mq.Message{Topic: "delay", Body: x, DeliverAt: b.Now().Add(d)})(b)
		}
	}
	sized := func(n int) call { return sends(mq.Message{Topic: topic, Body: make([]byte, n)}) }
	delayed := func(d time.Duration) call { return sends(mq.Message{Topic: "delay", Body: x, Delay: d}) }
	grouped := func(n int) call {
		return sends(mq.Message{Topic: "fifo", Body: x, Group: mq.MessageGroup(strings.Repeat("g", n))})
	}
	filters := func(sql string) call {
		return func(b *mqtest.Broker) error {
			return errOf(b.NewSimpleConsumer(ctx, group, mq.Subscription{Topic: topic, Filter: mq.SQL(sql)}, nil))
		}
	}
	checksAfter := func(d time.Duration) call {
		return func(b *mqtest.Broker) error {
			unknown := func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }
			p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: unknown, FirstCheck: d})
			return errOf(p.Prepare(ctx, mq.Message{Topic: "tx", Body: x}))
		}
	}
	nacks := func(cause error) call {
		return func(b *mqtest.Broker) error {
			send(t, b, msg("a"))
			c := simple(t, b)
			return c.Nack(ctx, receiveOne(t, c), cause)
		}
	}
	half := mq.Message{Topic: "tx", Body: x}

	for name, c := range map[string]struct {
		want            error
		refused, within call
	}{
		"undeclared topic":     {mq.ErrNotFound, sends(mq.Message{Topic: "new", Body: x}), sends(msg("a"))},
		"undeclared half":      {mq.ErrNotFound, prepares(mq.Message{Topic: "new", Body: x}), prepares(half)},
		"undeclared group":     {mq.ErrNotFound, joins("new", topic), joins(group, topic)},
		"undeclared source":    {mq.ErrNotFound, joins(group, "new"), joins(group, mq.DeadLetterTopic(group))},
		"normal by default":    {mq.ErrInvalid, sends(ordered("a")), nil},
		"empty body":           {mq.ErrInvalid, sized(0), sized(1)},
		"large body":           {mq.ErrTooLarge, sized(4<<20 + 1), sized(4 << 20)},
		"long message group":   {mq.ErrTooLarge, grouped(64), grouped(63)},
		"long delay":           {mq.ErrInvalid, delayed(24*time.Hour + 1), delayed(24 * time.Hour)},
		"far due time":         {mq.ErrInvalid, due(24*time.Hour + time.Millisecond), due(24 * time.Hour)},
		"short lease":          {mq.ErrInvalid, leases(10*time.Second - 1), leases(10 * time.Second)},
		"long lease":           {mq.ErrInvalid, leases(12*time.Hour + 1), leases(12 * time.Hour)},
		"long extension":       {mq.ErrInvalid, extends(12*time.Hour + 1), extends(12 * time.Hour)},
		"batch for two topics": {mq.ErrInvalid, sends(msg("a"), mq.Message{Topic: "fifo", Group: "g", Body: x}), sends(msg("a"), msg("b"))},
		"two half messages":    {mq.ErrInvalid, prepares(half, half), nil},
		"late first check":     {mq.ErrInvalid, checksAfter(time.Hour + 1), checksAfter(time.Hour)},
		"!=":                   {mq.ErrInvalid, filters("a!=1"), filters("a <> 'it''s != 1' /* != */ -- !=")},
		"bare NOT":             {mq.ErrInvalid, filters("not a > 1"), filters("not /**/ (a > 1) AND knot IS NOT NULL AND a not in ('NOT x')")},
		"NOT before a string":  {mq.ErrInvalid, filters("not 'x' = a"), filters("a = 'it''s NOT x' OR a = ' NOT '")},
		"Nack":                 {mq.ErrInvalid, nacks(nil), extends(0)},
		"Nack that postpones":  {mq.ErrInvalid, nacks(mq.Postpone(time.Minute)), nil},
		"dead letter by hand":  {mq.ErrNotFound, sends(mq.Message{Topic: mq.DeadLetterTopic(group), Body: x}), nil},
		"undeclared subscription": {want: mq.ErrNotFound, refused: func(b *mqtest.Broker) error {
			return simple(t, b).Subscribe(ctx, mq.Subscription{Topic: "new"})
		}},
		"undeclared topic of a group": {want: mq.ErrNotFound, refused: func(b *mqtest.Broker) error {
			return b.Subscribe(ctx, group, mq.Subscription{Topic: "new"})
		}},
		"undeclared group that subscribes": {want: mq.ErrNotFound, refused: func(b *mqtest.Broker) error {
			return b.Subscribe(ctx, "new", mq.Subscription{Topic: topic})
		}},
		"declared Mixed": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			return errOf(b.DeclareTopic(ctx, "new", &mq.TopicConfig{Type: mq.Mixed}))
		}},
		"updated to Mixed": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			return errOf(b.UpdateTopic(ctx, topic, func(c *mq.TopicConfig) { c.Type = mq.Mixed }))
		}},
		"declared HoldGroup": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			return errOf(b.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{OnExhausted: mq.HoldGroup}))
		}},
		"updated to HoldGroup": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			return errOf(b.UpdateConsumerGroup(ctx, group, func(c *mq.ConsumerGroupConfig) { c.OnExhausted = mq.HoldGroup }))
		}},
		"DedupMode": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			return errOf(b.NewProducer(nil).Send(ctx, mq.Message{Topic: topic, Body: x, DedupKey: "k", DedupMode: mq.DedupUntilDone}))
		}},
		"schedule": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			return errOf(b.DeclareSchedule(ctx, "nightly", mq.ScheduleConfig{Cron: "@daily", Message: msg("a")}))
		}},
		"Reschedule": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			id := send(t, b, mq.Message{Topic: "delay", Body: x, Delay: time.Hour})[0].ID
			return b.NewProducer(nil).Reschedule(ctx, "delay", id, b.Now())
		}},
		"SendOnAck": {want: mq.ErrInvalid, refused: func(b *mqtest.Broker) error {
			send(t, b, msg("a"))
			c := simple(t, b)
			d := receiveOne(t, c)
			d.SendOnAck(msg("b"))
			return c.Ack(ctx, d)
		}},
	} {
		require.NoError(t, c.refused(declared(t, false)), name)
		require.ErrorIs(t, c.refused(declared(t, true)), c.want, name)
		if c.within != nil {
			require.NoError(t, c.within(declared(t, true)), name)
		}
	}
}

func TestStrictGroupIsUnorderedAndReceivesUpTo32(t *testing.T) {
	b := declared(t, true)
	for range 40 {
		send(t, b, mq.Message{Topic: "fifo", Group: "g", Body: []byte("a")})
	}
	c, err := b.NewSimpleConsumer(t.Context(), group, mq.Subscription{Topic: "fifo"}, nil)
	require.NoError(t, err)
	ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 100})
	require.NoError(t, err)
	require.Len(t, ds, 32)
}

func TestStrictKeepsATypeAndAnOrderThatAreNotDeclaredAgain(t *testing.T) {
	b := declared(t, true)
	require.NoError(t, errOf(b.DeclareConsumerGroup(t.Context(), group, &mq.ConsumerGroupConfig{Order: mq.OrderByGroup})))
	g, err := b.DeclareConsumerGroup(t.Context(), group, nil)
	require.NoError(t, err)
	require.Equal(t, mq.OrderByGroup, g.Config.Order)
	fifo, err := b.DeclareTopic(t.Context(), "fifo", nil)
	require.NoError(t, err)
	require.Equal(t, mq.FIFO, fifo.Config.Type)
}

func TestStrictDeduplicatesNothing(t *testing.T) {
	for strict, want := range map[bool]int{false: 1, true: 3} {
		b := declared(t, strict)
		require.NoError(t, errOf(b.DeclareConsumerGroup(t.Context(), group, &mq.ConsumerGroupConfig{DedupWindow: time.Hour})))
		for _, key := range []string{"same", "same", "twin"} {
			send(t, b, mq.Message{Topic: topic, Body: []byte("a"), Keys: []string{"k"}, DedupKey: key})
		}
		require.Len(t, drain(b), want)
	}
}

func TestStrictFailsAHandlerThatSendsOnAckOrPostpones(t *testing.T) {
	for reason, h := range map[string]mq.Handler{
		"there is no SendOnAck": func(_ context.Context, d *mq.Delivery) error {
			d.SendOnAck(mq.Message{Topic: "fifo", Group: "g", Body: d.Body})
			return nil
		},
		"there is no Postpone": func(context.Context, *mq.Delivery) error { return mq.Postpone(time.Minute) },
	} {
		for _, consume := range []func(*mqtest.Broker){
			func(b *mqtest.Broker) { b.Drain(group, topic, h) },
			func(b *mqtest.Broker) { push(t, b, nil, h) },
		} {
			b := declared(t, true)
			send(t, b, msg("a"))
			consume(b)
			b.WaitIdle()
			require.Empty(t, b.Sent("fifo"))
			require.Contains(t, b.Dump(), reason)
		}
	}
}

func TestStrictDrainDeclaresNothing(t *testing.T) {
	require.Contains(t, failureOf(t, func(tb testing.TB) {
		drain(mqtest.New(tb, &mqtest.Options{Strict: true}))
	}), "has to be declared first")
}

func TestStrictAcksTheOthersWhenItRefusesOne(t *testing.T) {
	b := declared(t, true)
	send(t, b, msg("refused"), msg("acked"))
	c := simple(t, b)
	refused, acked := receiveOne(t, c), receiveOne(t, c)
	refused.SendOnAck(msg("b"))
	require.ErrorIs(t, c.Ack(t.Context(), refused, acked), mq.ErrInvalid)
	b.Advance(time.Minute)
	require.Equal(t, []string{"refused#2"}, drain(b))
}

func TestStrictHasPrioritiesInTheirOwnTopicsAndNoTenants(t *testing.T) {
	b, ctx, x := declared(t, true), t.Context(), []byte("x")
	require.NoError(t, errOf(b.DeclareTopic(ctx, "urgent", &mq.TopicConfig{Type: mq.Priority})))
	p := b.NewProducer(nil)
	require.NoError(t, errOf(p.Send(ctx, mq.Message{Topic: "urgent", Body: x, Priority: 1})))
	require.ErrorContains(t, errOf(p.Send(ctx, mq.Message{Topic: topic, Body: x, Priority: 1})), "of the type Priority")
	require.ErrorContains(t, errOf(p.Send(ctx, mq.Message{Topic: topic, Body: x, Tenant: "acme"})), "no Tenant")
	require.ErrorContains(t, errOf(b.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{RateLimit: 1})), "no RateLimit")
}
