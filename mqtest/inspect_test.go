package mqtest_test

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

var newYear = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestRequireSentComparesTheFieldsThatAreSet(t *testing.T) {
	due := newYear.Add(time.Second)
	full := mq.Message{
		Topic: topic, Body: []byte("a"), Tag: "paid", Group: "g", DedupKey: "d", DeliverAt: due,
		Keys: []string{"k", "l"}, Properties: map[string]string{"p": "1", "q": "2"},
	}
	check := func(m mq.Message) (ifWanted, ifUnwanted string) {
		start := func(tb testing.TB) *mqtest.Broker {
			b := mqtest.New(tb, &mqtest.Options{Start: newYear})
			send(tb, b, full)
			b.Advance(time.Second)
			return b
		}
		m.Topic = topic
		return failureOf(t, func(tb testing.TB) { start(tb).RequireSent(m) }), failureOf(t, func(tb testing.TB) { start(tb).RequireNotSent(m) })
	}
	for _, like := range []mq.Message{{}, full, {Keys: []string{"l"}}, {Properties: map[string]string{"q": "2"}}} {
		ifWanted, ifUnwanted := check(like)
		require.Empty(t, ifWanted)
		require.Contains(t, ifUnwanted, "should not have this message:\n  body \"a\"")
	}
	for text, unlike := range map[string]mq.Message{
		`body ""`:                  {Body: []byte{}},
		`tag "x"`:                  {Tag: "x"},
		`group "x"`:                {Group: "x"},
		`dedup key "x"`:            {DedupKey: "x"},
		`keys ["k" "x"]`:           {Keys: []string{"k", "x"}},
		`properties map["p":"2"]`:  {Properties: map[string]string{"p": "2"}},
		`properties map["x":""]`:   {Properties: map[string]string{"x": ""}},
		`for 2030-01-01T00:00:00Z`: {DeliverAt: newYear},
	} {
		ifWanted, ifUnwanted := check(unlike)
		require.Contains(t, ifWanted, "no message like this:\n  "+text+"\n")
		require.Contains(t, ifWanted, `body "a", tag "paid"`, "what was there instead")
		require.Empty(t, ifUnwanted)
	}
}

func TestFailuresSayWhatIsWrong(t *testing.T) {
	for want, test := range map[string]func(*mqtest.Broker){
		"the topic is missing":                             func(b *mqtest.Broker) { b.RequireNotSent(mq.Message{Tag: "paid"}) },
		"like this:\n  body \"retrying\", from \"orders\"": func(b *mqtest.Broker) { b.RequireDeadLetter(group, msg("retrying")) },
		`from "orders" after attempt 1: "boom"`:            func(b *mqtest.Broker) { b.RequireDeadLetter(group, mq.Message{Topic: "other"}) },
		`has yet to finish 1 of the messages`:              func(b *mqtest.Broker) { b.RequireConsumed(group, topic) },
		`"nobody"`:                                         func(b *mqtest.Broker) { b.RequireConsumed("nobody", topic) },
		`"no one"`:                                         func(b *mqtest.Broker) { b.ExpireLeases("no one") },
		"cannot move by -1s":                               func(b *mqtest.Broker) { b.Advance(-time.Second) },
		"up to the year 2150":                              func(b *mqtest.Broker) { b.Advance(math.MaxInt64) },
		"closed": func(b *mqtest.Broker) {
			_ = b.Close()
			b.Restart()
		},
	} {
		require.Contains(t, failureOf(t, func(tb testing.TB) {
			b := mqtest.New(tb, nil)
			send(tb, b, msg("dead"))
			b.Drain(group, topic, func(context.Context, *mq.Delivery) error { return mq.DeadLetter(errBoom) })
			send(tb, b, msg("retrying"))
			b.Drain(group, topic, fail)
			test(b)
		}), want)
	}
}

func TestBadOptionsFailTheTest(t *testing.T) {
	for want, opts := range map[string]mqtest.Options{
		"Chaos is 2":    {Chaos: 2},
		"Chaos is NaN":  {Chaos: math.NaN()},
		"Start is 3000": {Start: time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC)},
		"MaxBodyBytes":  {Broker: &mq.Options{MaxBodyBytes: 1 << 30}},
	} {
		require.Contains(t, failureOf(t, func(tb testing.TB) { mqtest.New(tb, &opts) }), want)
	}
}

func TestDumpShowsEveryKindOfMessage(t *testing.T) {
	b := mqtest.New(t, &mqtest.Options{Start: newYear})
	require.Equal(t, "At 2030-01-01T00:00:00Z the broker holds:\n  no topic\n", b.Dump())
	sent := send(t, b, ordered("a\n"), ordered("b"), mq.Message{Topic: topic, Body: []byte("c"), Delay: time.Hour})
	tx, err := transacting(b, mq.TxUnknown).Prepare(t.Context(), msg("d"))
	require.NoError(t, err)
	b.Drain(group, topic, fail)
	require.NoError(t, b.Pause(t.Context(), group, topic))
	require.Equal(t, fmt.Sprintf(`At 2030-01-01T00:00:00Z the broker holds:
  topic "orders": 2 in its queues, 1 delayed, 1 half
    group "billing": 1 ready, 0 in flight, 1 retrying, 0 acked, 0 dead-lettered; consumers []; paused
    %s body "a\n", group "g" (billing: retrying for 10s, attempt 1 failed with "boom")
    %s body "b", group "g" (billing: blocked)
    %s body "c", for 2030-01-01T01:00:00Z (due in 1h0m0s)
    %s body "d" (half)
`, sent[0].ID, sent[1].ID, sent[2].ID, tx.MessageIDs()[0]), b.Dump())
}

func TestDumpShowsOnlyTheNewestMessages(t *testing.T) {
	b := mqtest.New(t, nil)
	for i := range 25 {
		send(t, b, msg(strconv.Itoa(i)))
	}
	require.Regexp(t, `\.\.\. 5 before these\n +\w+ body "5"\n`, b.Dump())
}

func TestRequirementsWaitForHandlers(t *testing.T) {
	forwarded := mq.Message{Topic: "next"}
	for i, c := range []struct {
		fails bool
		test  func(*mqtest.Broker)
	}{
		{false, func(b *mqtest.Broker) { b.RequireSent(forwarded) }},
		{false, func(b *mqtest.Broker) { b.RequireDeadLetter(group, msg("a")) }},
		{true, func(b *mqtest.Broker) { b.RequireNotSent(forwarded) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			failure := failureOf(t, func(tb testing.TB) {
				b := mqtest.New(tb, nil)
				send(tb, b, msg("a"))
				push(tb, b, nil, func(ctx context.Context, _ *mq.Delivery) error {
					time.Sleep(time.Second)
					return mq.DeadLetter(errOf(b.NewProducer(nil).Send(ctx, forwarded)))
				})
				c.test(b)
			})
			require.Equal(t, c.fails, failure != "", "%d: %s", i, failure)
		})
	}
}

func TestRequireConsumedShowsAnOldMessageThatIsStuck(t *testing.T) {
	require.Regexp(t, `starting with:\n +\w+ body "stuck" \(billing: retrying.*"boom"\)\nAt `, failureOf(t, func(tb testing.TB) {
		b := mqtest.New(tb, nil)
		send(tb, b, msg("stuck"))
		b.Drain(group, topic, fail)
		for range 50 {
			send(tb, b, msg("fine"))
		}
		drain(b)
		b.RequireConsumed(group, topic)
	}))
}

func TestDumpShowsTheEndOfALongBodyAndTheFaultsThatWait(t *testing.T) {
	b := mqtest.New(t, nil)
	b.FailSend("odrers", nil)
	b.LoseAck(group)
	send(t, b, msg(strings.Repeat("x", 1000)+"end"))
	require.Regexp(t, `x"\.\.\. \(1003 bytes, ending in "x+end"\)`, b.Dump())
	require.Contains(t, b.Dump(), `faults yet to happen: FailSend("odrers"), LoseAck("billing")`)
}
