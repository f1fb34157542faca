package mqtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pocketmq/mq"
)

// shown is how many items of one list a report shows.
const shown = 20

// Dump describes what the broker holds, for people: its topics, their groups and backlogs, and the newest
// few messages of each, with their state in every group. It ends with the faults that have yet to happen.
func (b *Broker) Dump() string {
	b.tb.Helper()
	stats, err := b.Stats(context.Background())
	if err != nil {
		return err.Error()
	}
	var out strings.Builder
	fmt.Fprintf(&out, "At %s the broker holds:\n", b.Now().UTC().Format(time.RFC3339Nano))
	if len(stats.Topics) == 0 {
		out.WriteString("  no topic\n")
	}
	for _, t := range stats.Topics {
		fmt.Fprintf(&out, "  topic %q: %d in its queues, %d delayed, %d half\n", t.Name, t.Messages, t.Delayed, t.Half)
		for _, s := range stats.Subscriptions {
			if s.Topic == t.Name {
				dumpSubscription(&out, &s)
			}
		}
		b.dumpRecords(&out, b.Sent(t.Name), b.states)
		b.dumpRecords(&out, b.Delayed(t.Name), func(r *mq.Record) string { return "due in " + r.DeliverAt.Sub(b.Now()).String() })
		b.dumpRecords(&out, b.Half(t.Name), func(*mq.Record) string { return "half" })
	}
	schedules, _ := b.Schedules(context.Background()) // The broker has just answered.
	for _, s := range schedules[:min(len(schedules), shown)] {
		line := fmt.Sprintf("  schedule %q: %d sent, %d skipped, the next in %v. %s", s.Name, s.Sent, s.Skipped, s.Next.Sub(b.Now()), s.Problem)
		out.WriteString(strings.TrimSuffix(line, ". ") + "\n")
	}
	if calls := b.faults.waiting(); len(calls) > 0 {
		fmt.Fprintf(&out, "  faults yet to happen: %s\n", strings.Join(calls[:min(len(calls), shown)], ", "))
	}
	return out.String()
}

func dumpSubscription(out *strings.Builder, s *mq.SubscriptionStats) {
	fmt.Fprintf(out, "    group %q: %d ready, %d in flight, %d retrying, %d acked, %d dead-lettered; consumers %q",
		s.ConsumerGroup, s.Backlog.Ready, s.Backlog.InFlight, s.Backlog.Retrying, s.Acked, s.DeadLettered, s.Consumers)
	if s.Paused {
		out.WriteString("; paused")
	}
	out.WriteByte('\n')
}

func (b *Broker) dumpRecords(out *strings.Builder, records []*mq.Record, note func(*mq.Record) string) {
	if n := len(records) - shown; n > 0 {
		fmt.Fprintf(out, "    ... %d before these\n", n)
		records = records[n:]
	}
	for _, r := range records {
		fmt.Fprintf(out, "    %s %s", r.ID, describe(&r.Message))
		if text := note(r); text != "" {
			fmt.Fprintf(out, " (%s)", text)
		}
		out.WriteByte('\n')
	}
}

// unfinished lists the oldest few messages that a group is not done with, which a Dump may not reach.
func (b *Broker) unfinished(group, topic string) string {
	pending := func(s mq.MessageStatus) bool {
		return s.ConsumerGroup == group && s.State < mq.StateCommitted
	}
	var records []*mq.Record
	for _, r := range b.Sent(topic) {
		statuses, _ := b.Status(context.Background(), topic, r.ID) // it may have gone since
		if slices.ContainsFunc(statuses, pending) {
			records = append(records, r)
			if len(records) == shown {
				break
			}
		}
	}
	var out strings.Builder
	b.dumpRecords(&out, records, b.states)
	return out.String()
}

func (b *Broker) states(r *mq.Record) string {
	var parts []string
	if d := r.Dead; d != nil {
		parts = append(parts, fmt.Sprintf("from %q after attempt %d: %.200q", d.Topic, d.Attempts, d.Reason))
	}
	if d := r.Retry; d != nil {
		parts = append(parts, fmt.Sprintf("a retry from %q after attempt %d", d.Topic, d.Attempts))
	}
	statuses, _ := b.Status(context.Background(), r.Topic, r.ID) // it may have gone since
	for _, s := range statuses {
		text := fmt.Sprintf("%s: %s", s.ConsumerGroup, s.State)
		if !s.Until.IsZero() {
			text += " for " + s.Until.Sub(b.Now()).String()
		}
		if s.Attempts > 0 {
			text += fmt.Sprintf(", attempt %d failed with %.200q", s.Attempts, s.Reason)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

// describe shows the fields that are set.
func describe(m *mq.Message) string {
	var parts []string
	if utf8.RuneCount(m.Body) > 200 { // long bodies that start alike can still be told apart
		parts = append(parts, fmt.Sprintf("body %.200q... (%d bytes, ending in %q)", m.Body, len(m.Body), m.Body[len(m.Body)-40:]))
	} else if m.Body != nil {
		parts = append(parts, fmt.Sprintf("body %q", m.Body))
	}
	for _, f := range storedFields {
		value, set := f.Get(m)
		switch name := cmp.Or(f.Short, strings.ToLower(f.Label)); {
		case !set:
		case f.Name == "deliverAt":
			parts = append(parts, "for "+m.DeliverAt.UTC().Format(time.RFC3339Nano))
		case f.Parse == nil: // a list or a map, whose items are quoted
			parts = append(parts, fmt.Sprintf("%s %q", name, value))
		default:
			parts = append(parts, fmt.Sprintf("%s %q", name, fmt.Sprint(value)))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no fields")
}
