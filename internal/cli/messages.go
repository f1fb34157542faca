package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/cli/show"
)

// maxBodyShown is where the description of a message cuts its body.
const maxBodyShown = 2048

// printMessage writes a whole message on one line, in one write. Attempt is zero unless it is a delivery.
func (a *app) printMessage(r *mq.Record, attempt int) error {
	if a.json {
		m := jsonl.Of(r)
		m.Attempt = attempt
		return printJSON(a, a.Stdout, m)
	}
	parts := []string{show.Time(r.StoredAt), string(r.ID), place(r)}
	add := func(label, value string) {
		if value != "" {
			parts = append(parts, label+"="+value)
		}
	}
	add("tag", r.Tag)
	add("keys", strings.Join(r.Keys, ","))
	add("group", string(r.Group))
	add("properties", properties(r))
	if attempt > 1 {
		add("attempt", strconv.Itoa(attempt))
	}
	return show.Line(a.Stdout, "%s  %s", strings.Join(parts, "  "), r.Body)
}

// place returns a message's position as a flag takes it, or nothing if it has yet to enter its queue.
func place(r *mq.Record) string {
	if r.Offset < 0 {
		return ""
	}
	return fmt.Sprintf("%d:%d", r.QueueID, r.Offset)
}

func properties(r *mq.Record) string {
	return strings.Join(convert(slices.Sorted(maps.Keys(r.Properties)), func(name string) string { return name + "=" + r.Properties[name] }), ",")
}

func messageFields(r *mq.Record) (fields show.Fields) {
	fields.Add("ID", string(r.ID))
	fields.Add("Topic", r.Topic)
	fields.Add("Queue:offset", place(r))
	fields.Add("Stored", show.Time(r.StoredAt))
	fields.Add("Deliver at", show.Time(r.DeliverAt))
	fields.Add("Tag", r.Tag)
	fields.Add("Keys", strings.Join(r.Keys, ", "))
	fields.Add("Message group", string(r.Group))
	fields.Add("Dedup key", r.DedupKey)
	fields.Add("Properties", properties(r))
	if d := r.Dead; d != nil {
		fields.Add("Dead letter", fmt.Sprintf("of group %s, from topic %s, after %s", d.ConsumerGroup, d.Topic, show.Count(d.Attempts, "attempt")))
		fields.Add("Error", d.Reason)
	}
	body := show.Clip(string(r.Body), maxBodyShown)
	if len(r.Body) > maxBodyShown {
		body += fmt.Sprintf(" (%s; --json has all of it)", show.Bytes(int64(len(r.Body))))
	}
	fields.Add("Body", body)
	return fields
}

func statusRows(statuses []jsonl.Status) [][]string {
	return show.Rows(statuses, func(s jsonl.Status) []string {
		state := s.State
		if s.Explanation != "" {
			state += " (" + s.Explanation + ")"
		}
		return []string{s.Group, state, strconv.Itoa(s.Attempts), s.Consumer, show.Time(s.Until), s.Reason}
	}, "GROUP", "STATE", "FAILURES", "CONSUMER", "UNTIL", "ERROR")
}
