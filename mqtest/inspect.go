package mqtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
)

// Sent returns the messages that have entered a topic's queues, consumed or not, oldest first. Those that
// retention has deleted are not among them.
func (b *Broker) Sent(topic string) []*mq.Record {
	b.tb.Helper()
	return b.browse(topic, nil)
}

// Delayed returns a topic's messages that are not due yet, in order of due time.
func (b *Broker) Delayed(topic string) []*mq.Record {
	b.tb.Helper()
	return b.browse(topic, &mq.BrowseOptions{Delayed: true})
}

// Half returns a topic's messages whose transaction has no verdict yet, oldest first.
func (b *Broker) Half(topic string) (records []*mq.Record) {
	b.tb.Helper()
	for tx, err := range b.PendingTxs(context.Background()) {
		b.check(err)
		for i := range tx.Messages {
			if r := &tx.Messages[i]; r.Topic == topic {
				records = append(records, r)
			}
		}
	}
	return records
}

// DeadLetters returns the messages that a group has given up on, oldest first.
func (b *Broker) DeadLetters(group string) []*mq.Record {
	b.tb.Helper()
	return b.browse(mq.DeadLetterTopic(group), nil)
}

func (b *Broker) browse(topic string, opts *mq.BrowseOptions) (records []*mq.Record) {
	b.tb.Helper()
	if topic == "" { // or a check for what is absent could not fail
		b.tb.Fatalf("mqtest: the topic is missing")
	}
	for r, err := range b.Browse(context.Background(), topic, opts) {
		if errors.Is(err, mq.ErrNotFound) {
			break
		}
		b.check(err)
		records = append(records, r)
	}
	return records
}

// RequireSent returns the first message in [Broker.Sent] that is like want: it has want's fields, where
// those are not zero, and at least its keys and properties. Delay is not compared. If there is none, even
// after [Broker.WaitIdle], the test fails with a [Broker.Dump].
func (b *Broker) RequireSent(want mq.Message) *mq.Record {
	b.tb.Helper()
	found := b.await(want, func() []*mq.Record { return b.Sent(want.Topic) })
	if found == nil {
		b.tb.Fatalf("mqtest: topic %q has no message like this:\n  %s\n%s", want.Topic, describe(&want), b.Dump())
	}
	return found
}

// RequireNotSent is the opposite of [Broker.RequireSent]. It always waits as [Broker.WaitIdle] does.
func (b *Broker) RequireNotSent(unwanted mq.Message) {
	b.tb.Helper()
	b.WaitIdle()
	if found := find(b.Sent(unwanted.Topic), unwanted); found != nil {
		b.tb.Fatalf("mqtest: topic %q should not have this message:\n  %s\n%s", unwanted.Topic, describe(&found.Message), b.Dump())
	}
}

// RequireDeadLetter is [Broker.RequireSent] for a group's dead letters. Want's topic is the original one.
func (b *Broker) RequireDeadLetter(group string, want mq.Message) *mq.Record {
	b.tb.Helper()
	found := b.await(want, func() []*mq.Record {
		return slices.DeleteFunc(b.DeadLetters(group), func(r *mq.Record) bool {
			return want.Topic != "" && (r.Dead == nil || r.Dead.Topic != want.Topic)
		})
	})
	if found == nil {
		wanted := describe(&want)
		if want.Topic != "" {
			wanted += fmt.Sprintf(", from %q", want.Topic)
		}
		b.tb.Fatalf("mqtest: group %q has no dead letter like this:\n  %s\n%s", group, wanted, b.Dump())
	}
	return found
}

// RequireConsumed waits as [Broker.WaitIdle] does, and fails the test with a [Broker.Dump] if the group then
// has a backlog in the topic.
func (b *Broker) RequireConsumed(group, topic string) {
	b.tb.Helper()
	b.WaitIdle()
	backlog, err := b.Backlog(context.Background(), group, topic)
	if err != nil {
		b.tb.Fatalf("mqtest: %v\n%s", err, b.Dump())
	} else if n := operator.Unfinished(backlog); n > 0 {
		b.tb.Fatalf("mqtest: group %q has yet to finish %d of the messages of topic %q, starting with:\n%s%s",
			group, n, topic, b.unfinished(group, topic), b.Dump())
	}
}

// await finds a message in a list, and waits for the broker to be idle only if it has to, since a handler may be blocked on purpose.
func (b *Broker) await(want mq.Message, list func() []*mq.Record) *mq.Record {
	b.tb.Helper()
	if found := find(list(), want); found != nil {
		return found
	}
	b.WaitIdle()
	return find(list(), want)
}

func find(records []*mq.Record, want mq.Message) *mq.Record {
	if i := slices.IndexFunc(records, func(r *mq.Record) bool { return like(r, &want) }); i >= 0 {
		return records[i]
	}
	return nil
}

// storedFields has no delay, which a stored message shows as its time of delivery.
var storedFields = slices.DeleteFunc(field.Ordered("tag", "messageGroup"), func(f field.Field) bool { return f.Name == "delay" })

func like(r *mq.Record, want *mq.Message) bool {
	for name, value := range want.Properties {
		if got, ok := r.Properties[name]; !ok || got != value {
			return false
		}
	}
	for _, f := range storedFields {
		got, _ := f.Get(&r.Message)
		if value, set := f.Get(want); set && f.Parse != nil && !reflect.DeepEqual(got, value) {
			return false
		}
	}
	return (want.Body == nil || bytes.Equal(r.Body, want.Body)) &&
		!slices.ContainsFunc(want.Keys, func(key string) bool { return !slices.Contains(r.Keys, key) })
}
