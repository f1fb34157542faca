package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
	"github.com/pocketmq/mq/internal/operator/show"
)

// maxBodyShown is where the description of a message cuts its body.
const maxBodyShown = 2048

// A message's fields, in the order of its line and of its description.
var (
	lineFields   = field.Ordered("tag", "keys", "messageGroup")
	detailFields = field.Ordered("deliverAt", "tag", "keys", "messageGroup", "dedupKey")
)

// printMessage writes a whole message on one line, in one write. Attempt is zero unless it is a delivery.
func (a *app) printMessage(r *mq.Record, attempt int) error {
	if a.json {
		return a.printJSON(a.Stdout, jsonl.Of(r).With("attempt", attempt, attempt > 0))
	}
	parts := []string{show.Time(r.StoredAt), string(r.ID), place(r)}
	for _, f := range lineFields {
		if text := fieldText(f, r, ","); text != "" && f.Short != "" {
			parts = append(parts, f.Short+"="+text)
		}
	}
	if attempt > 1 {
		parts = append(parts, "attempt="+strconv.Itoa(attempt))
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

// fieldText is empty for a field that is not set. The separator is for a list.
func fieldText(f field.Field, r *mq.Record, separator string) string {
	value, set := f.Get(&r.Message)
	if !set {
		return ""
	}
	switch v := value.(type) {
	case time.Time:
		return show.Time(v)
	case []string:
		return strings.Join(v, separator)
	case map[string]string:
		return strings.Join(operator.Map(slices.Sorted(maps.Keys(v)), func(name string) string { return name + "=" + v[name] }), ",")
	}
	return fmt.Sprint(value)
}

func messageFields(r *mq.Record) (fields show.Fields) {
	fields.Add("ID", string(r.ID))
	fields.Add("Topic", r.Topic)
	fields.Add("Queue:offset", place(r))
	fields.Add("Stored", show.Time(r.StoredAt))
	for _, f := range detailFields {
		fields.Add(f.Label, fieldText(f, r, ", "))
	}
	if d := r.Dead; d != nil {
		fields.Add("Dead letter", fmt.Sprintf("of group %s, from topic %s, after %s", d.ConsumerGroup, d.Topic, show.Count(d.Attempts, "attempt")))
		fields.Add("Error", d.Reason)
	}
	if d := r.Retry; d != nil {
		fields.Add("Retry", fmt.Sprintf("for group %s, of the message in topic %s, after %s", d.ConsumerGroup, d.Topic, show.Count(d.Attempts, "attempt")))
		fields.Add("Error", d.Reason)
	}
	fields.Add("Body", shownBody(r.Body))
	return fields
}

func shownBody(body []byte) string {
	text := show.Clip(string(body), maxBodyShown)
	if len(body) > maxBodyShown {
		text += fmt.Sprintf(" (%s; --json has all of it)", show.Bytes(int64(len(body))))
	}
	return text
}

func statusRows(statuses []mq.MessageStatus) [][]string {
	return show.Rows(statuses, func(s mq.MessageStatus) []string {
		state := s.State.String()
		if why := operator.Explain(s.State); why != "" {
			state += " (" + why + ")"
		}
		return []string{s.ConsumerGroup, state, strconv.Itoa(s.Attempts), s.Consumer, show.Time(s.Until), s.Reason}
	}, "GROUP", "STATE", "FAILURES", "CONSUMER", "UNTIL", "ERROR")
}

func keysCell(r *mq.Record) string { return show.Clip(strings.Join(r.Keys, ","), 40) }
