package remoting

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq"
)

// compactNames are those of a send's fields that the newer requests shorten, and that matter here.
var compactNames = map[string]string{
	"a": "producerGroup", "b": "topic", "e": "queueId", "f": "sysFlag", "g": "bornTimestamp", "h": "flag",
	"i": "properties", "j": "reconsumeTimes", "l": "maxReconsumeTimes", "m": "batch", "n": "bname",
}

// send answers at once, or leaves that to the next flush.
func (c *conn) send(ctx context.Context, r *request) {
	for short, name := range compactNames {
		if value, ok := r.Fields[short]; ok {
			r.Fields[name] = value
		}
	}
	properties := parseProperties(r.Fields["properties"])
	if group, ok := strings.CutPrefix(r.Fields["topic"], backend.RetryPrefix); ok {
		c.flush()
		response, err := c.sendBackCopy(ctx, r, group, properties)
		c.answerSend(r, response, err)
		return
	}
	if err := c.prepareSend(ctx, r, properties); err != nil {
		c.answerSend(r, command{}, err)
		return
	}
	messages, half, err := c.messagesOf(ctx, r, properties)
	for i := 0; err == nil && i < len(messages); i++ {
		err = c.setDeliveryTime(&messages[i])
	}
	var placement rocketmq.Placement
	if err == nil {
		placement, err = c.place(ctx, r, messages)
	}
	switch {
	case err != nil:
		c.answerSend(r, command{}, err)
	case half:
		c.flush()
		response, err := c.prepare(ctx, r, messages, properties)
		c.answerSend(r, response, err)
	default:
		c.addToBatch(batchedSend{r, messages, placement})
	}
}

// prepareSend does what a reply, a request or a trace needs before it is stored.
func (c *conn) prepareSend(ctx context.Context, r *request, properties map[string]string) error {
	switch {
	case r.isReply():
		return c.prepareReply(ctx, r, properties)
	case properties[propReplyTo] != "":
		return c.listenForReplies(ctx, properties[propReplyTo])
	case r.sendsTraces():
		return c.limitTraces(ctx, r.Fields["topic"])
	}
	return nil
}

// place gives a send's messages the topic's ID for the queue that the client has chosen, if any.
func (c *conn) place(ctx context.Context, r *request, messages []backend.Outgoing) (rocketmq.Placement, error) {
	if messages[0].Queue == backend.AnyQueue {
		return rocketmq.Placement{}, nil
	}
	q, err := c.namedQueue(ctx, r)
	if err != nil {
		return rocketmq.Placement{}, err
	}
	for i := range messages {
		messages[i].Queue = q.queue
	}
	return c.host.Placement(ctx, q.topic, false)
}

// setDeliveryTime moves a message's delivery time, if it has one, from the client's clock to the broker's.
func (c *conn) setDeliveryTime(m *backend.Outgoing) (err error) {
	if m.DeliverAt != 0 {
		born := cmp.Or(m.Head.Client().BornAt, time.Now().UnixMilli())
		m.DeliverAt, err = c.host.DeliveryTime(time.Unix(0, m.DeliverAt), time.UnixMilli(born))
	}
	return err
}

func isIllegal(err error) bool {
	return errors.Is(err, errs.ErrInvalid) || errors.Is(err, errs.ErrTooLarge) || errors.Is(err, errs.ErrConflict)
}

func (c *conn) answerSend(r *request, response command, err error) {
	if isIllegal(err) {
		err = codedError{codeIllegalMessage, err} // which no client repeats
	}
	c.answer(r.command, response, err)
}

// messagesOf returns those of a send, of which there is at least one.
func (c *conn) messagesOf(ctx context.Context, r *request, properties map[string]string) (messages []backend.Outgoing, half bool, err error) {
	topic, queue, sysFlag := r.text("topic"), max(r.intOr("queueId", backend.AnyQueue), backend.AnyQueue), r.intOr("sysFlag", 0)
	whole := entry{flag: int32(r.intOr("flag", 0)), properties: properties}
	client := record.Client{BornAt: r.number("bornTimestamp", r.Fields["bornTimestamp"], 64), Host: c.socket.RemoteAddr().String()}
	whole.body, err = c.inflate(ctx, r.body, sysFlag)
	if err != nil {
		return nil, false, err
	}

	batch := r.Code == reqSendBatch || r.Fields["batch"] == "true"
	add := func(e entry) {
		client.Half = isHalf(sysFlag, e.properties)
		m := r.outgoing(e, client)
		m.Topic, m.Queue = topic, queue
		messages = append(messages, m)
		half = half || client.Half
	}
	if !batch {
		add(whole)
	} else if err := eachEntry(whole.body, add); err != nil {
		return nil, false, err
	}
	if half && batch {
		return nil, false, errs.Invalid("a batch cannot be part of a transaction")
	}
	return messages, half, r.err
}

func (c *conn) receiptFor(s batchedSend, results []backend.Sent) command {
	messages, ids := s.messages, make([]string, len(results))
	for i, sent := range results {
		if _, chosen := messages[i].Head.ClientID(); chosen {
			ids[i] = offsetID(c.storeHost, positionOf(messages[i].Topic, sent.Queue, sent.Offset))
		} else { // the Go client gives none to the messages of a batch
			ids[i] = sent.ID.String()
		}
	}
	queue := results[0].Queue
	if rocketmq.IsShardBroker(s.request.Fields["bname"]) {
		queue = s.placement.IDOnShard(queue)
	}
	response := receipt(strings.Join(ids, ","), queue, results[0].Offset)
	if m := messages[0]; len(messages) == 1 && m.Delayed() {
		response.Fields["recallHandle"] = recallHandle(m.Topic, cmp.Or(m.Head.Client().ID, ids[0]))
	}
	return response
}

func receipt(id string, queue int, offset int64) command {
	return command{Fields: fields{"msgId": id, "queueId": decimal(max(queue, 0)), "queueOffset": decimal(max(offset, 0))}}
}

// All of a client's senders share one connection, whose requests are served in order. So that each need not wait
// for the disk in turn, the sends that have arrived together are stored together. That goes shard by shard, or one that is
// down would fail the sends to all.

// readAheadBytes is how far a connection reads ahead.
const readAheadBytes = 32 << 10

type batchedSend struct {
	request   *request
	messages  []backend.Outgoing
	placement rocketmq.Placement
}

// holdsFrame reports whether a whole frame can be read without waiting.
func holdsFrame(in *bufio.Reader) bool {
	b, _ := in.Peek(in.Buffered())
	return len(b) >= 4 && uint64(len(b)-4) >= uint64(be.Uint32(b))
}

func (c *conn) addToBatch(s batchedSend) {
	if len(c.batched) > 0 && c.batched[0].messages[0].Topic != s.messages[0].Topic {
		c.flush()
	}
	c.batched = append(c.batched, s)
	if c.host.Virtual { // a fault that a test has asked for is meant for one send
		c.flush()
	}
}

// flush stores and answers the sends that have been batched.
func (c *conn) flush() {
	sends := c.batched
	if len(sends) == 0 {
		return
	}
	c.batched = nil
	ctx, cancel := context.WithTimeout(c.host.Patient(c.life), requestTime)
	defer cancel()
	if !sends[len(sends)-1].placement.IsSpread() {
		c.store(ctx, sends)
		return
	}
	placement, byShard := sends[len(sends)-1].placement, map[int][]batchedSend{}
	for _, s := range sends {
		shard := placement.Shard(s.messages[0].Queue)
		byShard[shard] = append(byShard[shard], s)
	}
	var storing sync.WaitGroup
	for _, sends := range byShard {
		storing.Go(func() { c.store(ctx, sends) })
	}
	storing.Wait()
}

func (c *conn) store(ctx context.Context, sends []batchedSend) {
	var messages []backend.Outgoing
	for _, s := range sends {
		messages = append(messages, s.messages...)
	}
	results := make([]backend.Sent, len(messages))
	err := c.host.Send(ctx, messages, results)
	// Nothing has been stored then, and some of the sends may be taken alone.
	retryEach := len(sends) > 1 && !errors.Is(err, errs.ErrOutcomeUnknown) && (isIllegal(err) || errors.Is(err, errs.ErrFull))
	for i, s := range sends {
		switch n := len(s.messages); {
		case retryEach:
			c.store(ctx, sends[i:i+1])
		case err != nil:
			c.answerSend(s.request, command{}, err)
		default:
			c.answerSend(s.request, c.receiptFor(s, results[:n]), nil)
			results = results[n:]
		}
	}
}
