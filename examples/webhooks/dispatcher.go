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
	"sync"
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

var (
	// ErrBacklog refuses an event whose endpoint has used up its share of the disk.
	ErrBacklog = errors.New("the endpoint has too many undelivered events")
	// ErrGone refuses an event whose endpoint has answered 410 since the dispatcher started.
	ErrGone = errors.New("the endpoint is gone")
)

// Event is one webhook for one endpoint.
type Event struct {
	// Endpoint is a URL, which the caller has vetted. ID is unique among its events.
	Endpoint, ID string
	Body         []byte
}

// size is a little more than what an event counts toward MaxBytes.
func (e Event) size() int64 { return int64(len(e.Body) + 2*len(e.Endpoint) + 2*len(e.ID) + 64) }

// Config configures a dispatcher. All of it is required.
type Config struct {
	// Endpoints is how many there may be.
	Endpoints int
	// MaxBytes is the budget for all undelivered events, and MaxEventBytes the most that one may take of it.
	MaxBytes, MaxEventBytes int64
	Transport               http.RoundTripper
}

// share is how many undelivered events an endpoint may have. MaxBytes alone is first come, first served:
// endpoints that are down would fill the topic, and then the events of all others would be refused.
func (c Config) share() int64 { return c.MaxBytes / c.MaxEventBytes / int64(c.Endpoints) }

// Dispatcher posts events at least once, and in order for each endpoint.
type Dispatcher struct {
	config   Config
	broker   *mq.Broker
	producer *mq.Producer
	consumer *mq.PushConsumer
	client   http.Client
	gone     sync.Map // has endpoints as its keys
}

// NewDispatcher returns a dispatcher that goes on with whatever b holds.
func NewDispatcher(ctx context.Context, b *mq.Broker, cfg Config) (*Dispatcher, error) {
	if cfg.Endpoints < 1 || cfg.MaxEventBytes < 1 || cfg.share() < 1 {
		return nil, fmt.Errorf("%w: MaxBytes needs room for MaxEventBytes at each of the Endpoints", mq.ErrInvalid)
	}
	// No limit refuses a dead letter, so it is their age that bounds them.
	_, deadErr := b.DeclareTopic(ctx, mq.DeadLetterTopic(group), &mq.TopicConfig{MaxAge: giveUpAfter})
	_, topicErr := b.DeclareTopic(ctx, topic, &mq.TopicConfig{MaxBytes: cfg.MaxBytes, Retention: time.Minute, DedupWindow: time.Hour})
	// The handler gives up by age instead, which also covers an endpoint that postpones for ever.
	_, groupErr := b.DeclareConsumerGroup(ctx, group, &mq.ConsumerGroupConfig{MaxAttempts: math.MaxInt32, Backoff: backoff})
	if err := errors.Join(deadErr, topicErr, groupErr); err != nil {
		return nil, err
	}
	// An endpoint has one request at a time. With a handler for each, none waits for those that hang, and
	// one more keeps GroupBacklog up to date.
	consumer, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic},
		&mq.PushOptions{Concurrency: cfg.Endpoints + 1, HandlerTimeout: requestTimeout})
	if err != nil {
		return nil, err
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // nobody vetted a redirect
	client := http.Client{Transport: cfg.Transport, CheckRedirect: stay}
	return &Dispatcher{config: cfg, broker: b, producer: b.NewProducer(nil), consumer: consumer, client: client}, nil
}

// Publish stores an event. Repeating it within an hour is harmless, which is the cure for
// [mq.ErrOutcomeUnknown]. An endpoint that can take no more gives [ErrBacklog] or [ErrGone], for a repeat too.
// Events count toward its share once Run has come to them, so a burst can exceed it.
func (d *Dispatcher) Publish(ctx context.Context, e Event) error {
	if u, err := url.Parse(e.Endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || e.ID == "" {
		return fmt.Errorf("%w: an event needs an ID and an HTTP URL", mq.ErrInvalid)
	}
	if e.size() > d.config.MaxEventBytes {
		return fmt.Errorf("%w: the event takes %d bytes, and MaxEventBytes is %d", mq.ErrTooLarge, e.size(), d.config.MaxEventBytes)
	}
	if _, gone := d.gone.Load(e.Endpoint); gone {
		return ErrGone
	}
	waiting, err := d.broker.GroupBacklog(ctx, group, topic, mq.MessageGroup(e.Endpoint))
	if err != nil {
		return err
	}
	if waiting >= d.config.share() {
		return ErrBacklog
	}
	_, err = d.producer.Send(ctx, mq.Message{
		Topic: topic, Group: mq.MessageGroup(e.Endpoint), Body: e.Body,
		Properties: map[string]string{idHeader: e.ID}, DedupKey: e.Endpoint + " " + e.ID,
	})
	return err
}

// Remove drops an endpoint's undelivered events, so that another can have its share.
func (d *Dispatcher) Remove(ctx context.Context, endpoint string) error {
	if endpoint == "" { // Purge would take it for all
		return fmt.Errorf("%w: the endpoint is missing", mq.ErrInvalid)
	}
	_, err := d.broker.Purge(ctx, topic, &mq.PurgeOptions{Group: mq.MessageGroup(endpoint)})
	return err
}

// Run delivers events until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) error { return d.consumer.Run(ctx, d.deliver) }

func (d *Dispatcher) deliver(ctx context.Context, m *mq.Delivery) error {
	if d.broker.Now().Sub(m.StoredAt) >= giveUpAfter {
		return mq.DeadLetter(fmt.Errorf("undelivered after %v", giveUpAfter))
	}
	e := Event{Endpoint: string(m.Group), ID: m.Properties[idHeader], Body: m.Body}
	switch status, header, err := d.post(ctx, e); {
	case err != nil:
		return err
	case status/100 == 2:
		return nil
	case status == http.StatusGone:
		d.gone.Store(e.Endpoint, true)
		return mq.DeadLetter(ErrGone)
	case status == http.StatusTooManyRequests:
		return mq.Postpone(pause(header.Get("Retry-After"), d.broker.Now()))
	default:
		return fmt.Errorf("the endpoint answered %d", status)
	}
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
