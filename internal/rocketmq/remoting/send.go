package remoting

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/record"
)

// compactNames are those of a send's fields that the newer requests shorten, and that matter here.
var compactNames = map[string]string{
	"a": "producerGroup", "b": "topic", "e": "queueId", "f": "sysFlag", "g": "bornTimestamp", "h": "flag",
	"i": "properties", "j": "reconsumeTimes", "l": "maxReconsumeTimes", "m": "batch",
}

func (c *conn) send(ctx context.Context, r *request) (command, error) {
	for short, name := range compactNames {
		if value, ok := r.Fields[short]; ok {
			r.Fields[name] = value
		}
	}
	response, err := c.store(ctx, r)
	if errors.Is(err, errs.ErrInvalid) || errors.Is(err, errs.ErrTooLarge) || errors.Is(err, errs.ErrConflict) {
		err = coded{codeIllegalMessage, err} // which no client repeats
	}
	return response, err
}

func (c *conn) store(ctx context.Context, r *request) (command, error) {
	topic, queue, sysFlag := r.text("topic"), max(r.intOr("queueId", backend.AnyQueue), backend.AnyQueue), r.intOr("sysFlag", 0)
	whole := entry{flag: int32(r.intOr("flag", 0)), properties: parseProperties(r.Fields["properties"])}
	client := record.Client{BornAt: r.number("bornTimestamp", r.Fields["bornTimestamp"], 64), Host: c.socket.RemoteAddr().String()}
	if group, ok := strings.CutPrefix(topic, backend.RetryPrefix); ok {
		return c.sendBackCopy(ctx, r, group, whole.properties)
	}
	var err error
	if whole.body, err = inflate(r.body, sysFlag); err != nil {
		return command{}, err
	}

	var messages []backend.Outgoing
	batch, half := r.Code == reqSendBatch || r.Fields["batch"] == "true", sysFlag&txBits == flagPrepared
	add := func(e entry) {
		m := r.outgoing(e, client)
		m.Topic, m.Queue = topic, queue
		marked, _ := strconv.ParseBool(e.properties[propHalf])
		messages, half = append(messages, m), half || marked
	}
	if !batch {
		add(whole)
	} else if err := eachEntry(whole.body, add); err != nil {
		return command{}, err
	}
	switch {
	case r.err != nil:
		return command{}, r.err
	case half && batch:
		return command{}, invalid("a batch cannot be part of a transaction")
	case half:
		return c.prepare(ctx, r, messages, whole.properties)
	}

	results := make([]backend.Sent, len(messages))
	if err := c.host.Send(ctx, messages, results); err != nil {
		return command{}, err
	}
	ids := make([]string, len(results))
	for i, sent := range results {
		if _, chosen := messages[i].Head.ClientID(); chosen {
			ids[i] = offsetID(c.storeHost, positionOf(sent.Queue, sent.Offset))
		} else { // the Go client gives none to the messages of a batch
			ids[i] = sent.ID.String()
		}
	}
	return receipt(strings.Join(ids, ","), results[0].Queue, results[0].Offset), nil
}

func receipt(id string, queue int, offset int64) command {
	return command{Fields: fields{"msgId": id, "queueId": decimal(max(queue, 0)), "queueOffset": decimal(max(offset, 0))}}
}
