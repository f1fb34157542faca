package remoting

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
)

// A query stops at this many messages, or before the one that would take it beyond this size.
const maxQueryLength, maxQueryBytes = 1024, maxFrame / 2

var errNoMatch = codedError{codeNotFound, errors.New("no message has that key or ID, within that time")}

// browse yields the messages of a query until it ends, or yields an error.
func (c *conn) browse(ctx context.Context, topic string, q backend.Query) iter.Seq2[backend.Record, error] {
	return func(yield func(backend.Record, error) bool) {
		for mark := (backend.Bookmark{}); !mark.Done; {
			page, next, err := c.host.Browse(ctx, topic, q, mark)
			if err != nil {
				yield(backend.Record{}, err)
				return
			}
			for _, m := range page {
				if !yield(m, nil) {
					return
				}
			}
			mark = next
		}
	}
}

func (c *conn) first(ctx context.Context, topic string, q backend.Query) (_ backend.Record, found bool, _ error) {
	for m, err := range c.browse(ctx, topic, q) {
		return m, err == nil, err
	}
	return backend.Record{}, false, nil
}

// messageAt finds nothing at an offset that the queue does not have.
func (c *conn) messageAt(ctx context.Context, topic string, at backend.QueueOffset) (_ backend.Record, found bool, _ error) {
	from := backend.Position{Kind: backend.AtOffset, Queue: at.Queue, Offset: at.Offset}
	before := from
	before.Offset++
	m, found, err := c.first(ctx, topic, backend.Query{From: from, Before: before, Copies: true})
	if errors.Is(err, errs.ErrInvalid) {
		err = nil
	}
	return m, found, err
}

// storeTime returns when the message at an offset was stored, in Unix milliseconds, or zero if there is none.
func (c *conn) storeTime(ctx context.Context, topic string, queue int, offset int64) (int64, error) {
	m, _, err := c.messageAt(ctx, topic, backend.QueueOffset{Queue: queue, Offset: offset})
	return toMillis(m.StoredAt), err
}

// earliestTime answers -1 for an empty queue.
func (c *conn) earliestTime(ctx context.Context, r *request) (command, error) {
	queue, err := c.bounds(ctx, r)
	millis := int64(-1)
	if err == nil && queue.FirstOffset < queue.NextOffset {
		var m backend.Record
		var found bool
		m, found, err = c.first(ctx, r.text("topic"), backend.Query{From: backend.Position{Kind: backend.AtOffset, Queue: queue.ID, Offset: queue.FirstOffset}})
		if found {
			millis = toMillis(m.StoredAt)
		}
	}
	return command{Fields: fields{"timestamp": decimal(millis)}}, err
}

// query finds messages by a key, oldest first, or one by its ID. Clients guess the time of an ID from its digits, so that
// does not count.
func (c *conn) query(ctx context.Context, r *request) (command, error) {
	topic, key, limit := r.text("topic"), r.text("key"), min(max(r.int("maxNum"), 1), maxQueryLength)
	begin, end := r.int64("beginTimestamp"), r.int64("endTimestamp")
	if r.err != nil {
		return command{}, r.err
	}
	now, _ := c.host.Clock.Read()
	response := command{Fields: fields{"indexLastUpdateTimestamp": decimal(toMillis(now)), "indexLastUpdatePhyoffset": "0"}}
	if r.Fields["_UNIQUE_KEY_QUERY"] == "true" {
		m, err := c.host.FindByID(ctx, topic, record.IDFor(key))
		if errors.Is(err, errs.ErrNotFound) {
			return command{}, errNoMatch
		} else if err != nil {
			return command{}, err
		}
		return response, c.addMessage(ctx, &response, &m)
	}
	count := 0
	for m, err := range c.browse(ctx, topic, backend.Query{Key: key}) {
		if err != nil {
			return command{}, err
		}
		if count == limit || count > 0 && len(response.body)+len(m.Payload) > maxQueryBytes {
			break
		}
		if at := toMillis(m.StoredAt); begin <= at && at <= end {
			if err := c.addMessage(ctx, &response, &m); err != nil {
				return command{}, err
			}
			count++
		}
	}
	if count == 0 {
		return command{}, errNoMatch
	}
	return response, nil
}

// view returns the message at a position. A client before 5.2 names no topic, and a later one may name that of a retry's original.
func (c *conn) view(ctx context.Context, r *request) (response command, err error) {
	at := position(r.int64("offset"))
	if r.err != nil {
		return command{}, r.err
	}
	topics, err := c.topicsFor(ctx, at, r.Fields["topic"])
	if err != nil {
		return command{}, err
	}
	var matches []backend.Record
	for _, t := range topics {
		m, found, err := c.messageAt(ctx, t.Name, at.placeIn(t.Topic))
		if err != nil {
			return command{}, err
		} else if found {
			matches = append(matches, m)
		}
	}
	if len(matches) != 1 {
		return command{}, errs.Invalid("the offset ID fits %d messages; ask by the message's topic and its own ID, which also finds a delayed one", len(matches))
	}
	err = c.addMessage(ctx, &response, &matches[0])
	return response, err
}

// topicsFor returns those that a position may be in. It needs all shards unless the one that the client has named fits.
func (c *conn) topicsFor(ctx context.Context, at position, named string) ([]backend.Topic, error) {
	if named == "" || !at.mayBeIn(named) {
		topics, err := c.host.Topics(ctx)
		return slices.DeleteFunc(topics, func(t backend.Topic) bool { return !at.mayBeIn(t.Name) }), err
	}
	t, err := c.host.Topic(ctx, named)
	if err != nil {
		return nil, unlessMissing(err)
	}
	return []backend.Topic{t}, nil
}

// addMessage waits for the memory that a response takes with one more message.
func (c *conn) addMessage(ctx context.Context, response *command, m *backend.Record) error {
	if err := c.account.Await(ctx, 1, len(response.body)+len(m.Payload)); err != nil {
		return err
	}
	response.body = appendMessage(response.body, m, m.Queue, c.storeHost, positionOf(m.Topic, m.Queue, m.Offset), propertiesOf(m))
	return nil
}
