package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/pocketmq/mq"
)

const (
	topic, group = "webhooks", "dispatcher"
	// idHeader lets an endpoint recognise an event that it gets twice. It is also the message's property.
	idHeader = "Webhook-Id"

	requestTimeout = 30 * time.Second
	giveUpAfter    = 7 * 24 * time.Hour
	// A 429 pauses an endpoint for as long as it asks, within these bounds.
	minPause, defaultPause, maxPause = time.Second, time.Minute, 24 * time.Hour
)

var backoff = []time.Duration{time.Second, time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour}

// Event is one webhook for one endpoint.
type Event struct {
	// Endpoint is a URL, which the caller has vetted. ID is unique among its events.
	Endpoint, ID string
	Body         []byte
}

// Config configures a dispatcher. All of it is required.
type Config struct {
	// Endpoints is how many there may be.
	Endpoints int
	// MaxBytes is the budget for all undelivered events.
	MaxBytes  int64
	Transport http.RoundTripper
	Now       func() time.Time
}

// Dispatcher posts events at least once, and in order for each endpoint.
type Dispatcher struct {
	producer *mq.Producer
	consumer *mq.PushConsumer
	ledger   *ledger
	client   http.Client
	now      func() time.Time
}

// NewDispatcher returns a dispatcher that goes on with whatever b holds.
func NewDispatcher(ctx context.Context, b *mq.Broker, cfg Config) (*Dispatcher, error) {
	// No limit refuses a dead letter, so it is their age that bounds them.
	_, deadErr := b.DeclareTopic(ctx, mq.DeadLetterTopic(group), &mq.TopicConfig{MaxAge: giveUpAfter})
	_, topicErr := b.DeclareTopic(ctx, topic, &mq.TopicConfig{MaxBytes: cfg.MaxBytes, Retention: time.Minute, DedupWindow: time.Hour})
	// The handler gives up by age instead, which also covers an endpoint that postpones for ever.
	_, groupErr := b.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{MaxAttempts: math.MaxInt32, Backoff: backoff})
	if err := errors.Join(deadErr, topicErr, groupErr); err != nil {
		return nil, err
	}
	// An endpoint has one request at a time. With a handler for each, none waits for those that hang.
	consumer, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic},
		&mq.PushOptions{Concurrency: cfg.Endpoints, HandlerTimeout: requestTimeout})
	if err != nil {
		return nil, err
	}
	ledger, err := loadLedger(ctx, b, cfg.MaxBytes)
	if err != nil {
		return nil, errors.Join(err, consumer.Close())
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // nobody vetted a redirect
	return &Dispatcher{b.NewProducer(nil), consumer, ledger, http.Client{Transport: cfg.Transport, CheckRedirect: stay}, cfg.Now}, nil
}

// Publish stores an event. Repeating it within an hour is harmless, which is the cure for
// [mq.ErrOutcomeUnknown]. An endpoint that can take no more gives [ErrBacklog] or [ErrGone].
func (d *Dispatcher) Publish(ctx context.Context, e Event) error {
	if u, err := url.Parse(e.Endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || e.ID == "" {
		return fmt.Errorf("%w: an event needs an ID and an HTTP URL", mq.ErrInvalid)
	}
	charged, err := d.ledger.admit(e)
	if err != nil {
		return err
	}
	sent, err := d.producer.Send(ctx, mq.Message{
		Topic: topic, Group: mq.MessageGroup(e.Endpoint), Body: e.Body,
		Properties: map[string]string{idHeader: e.ID}, DedupKey: e.Endpoint + " " + e.ID,
	})
	if charged && (err != nil || sent.Duplicate) {
		d.ledger.release(e) // if it was stored after all, its first failure charges it again
	}
	return err
}

func eventOf(r *mq.Record) Event {
	return Event{Endpoint: string(r.Group), ID: r.Properties[idHeader], Body: r.Body}
}

// Run delivers events until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) error { return d.consumer.Run(ctx, d.deliver) }

func (d *Dispatcher) deliver(ctx context.Context, m *mq.Delivery) error {
	e := eventOf(&m.Record)
	if d.now().Sub(m.StoredAt) >= giveUpAfter {
		d.ledger.release(e)
		return mq.DeadLetter(fmt.Errorf("undelivered after %v", giveUpAfter))
	}
	status, header, err := d.post(ctx, e)
	switch {
	case err != nil:
	case status/100 == 2:
		d.ledger.finish(e, healthy)
		return nil
	case status == http.StatusGone:
		d.ledger.finish(e, gone)
		return mq.DeadLetter(ErrGone)
	case status == http.StatusTooManyRequests:
		err = mq.Postpone(pause(header.Get("Retry-After"), d.now()))
	default:
		err = fmt.Errorf("the endpoint answered %d", status)
	}
	d.ledger.keep(e, true)
	return err
}

func (d *Dispatcher) post(ctx context.Context, e Event) (status int, header http.Header, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.Endpoint, bytes.NewReader(e.Body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set(idHeader, e.ID)
	resp, err := d.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // so that the connection can be used again
	return resp.StatusCode, resp.Header, nil
}

// pause reads a Retry-After header, which has either seconds or a date.
func pause(retryAfter string, now time.Time) time.Duration {
	d := defaultPause
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		d = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(retryAfter); err == nil {
		d = at.Sub(now)
	}
	return min(max(d, minPause), maxPause)
}
