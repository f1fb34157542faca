package remoting

import (
	"context"
	"errors"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
)

// The bits of a pull's system flag.
const (
	pullCommits = 1 << iota
	pullWaits
	pullHasFilter
)

const (
	// maxPulls is how many may be open on one connection. A client has one for each of its queues.
	maxPulls = 4096
	// maxFetches is how many of them may fetch or send messages at once, which bounds what a slow client costs.
	maxFetches = 4

	// A pull has no more messages than RocketMQ gives, and stops once it has this size.
	maxPullLength, maxPullBytes = 32, 1 << 20
	maxPullWait                 = time.Minute

	// The bounds of a wait while the client has messages that it has yet to commit.
	minPause, maxPause = 2 * time.Millisecond, time.Second
	// movingTime is just over what clients take to give up a queue whose offset has moved.
	movingTime = 10500 * time.Millisecond
)

// pull is a request for a queue's messages.
type pull struct {
	backend.ReadRequest
	consumer *consumer
	filter   backend.Filter // the consumer's, when the pull came
	commit   int64          // or negative
	queueID  int            // as the client counts
}

// startPull leaves the answer to a goroutine, unless it fails.
func (c *conn) startPull(ctx context.Context, r *request) (err error) {
	c.hasPulled.Store(true)
	d, flags := consumerNeed{group: r.text("consumerGroup"), topic: r.text("topic")}, r.intOr("sysFlag", 0)
	p := pull{commit: -1, queueID: r.int("queueId"), ReadRequest: backend.ReadRequest{
		Topic: d.topic, QueueOffset: backend.QueueOffset{Offset: r.int64("queueOffset")},
		Max: min(max(r.int("maxMsgNums"), 1), maxPullLength), MaxBytes: min(max(r.intOr("maxMsgBytes", maxPullBytes), 1), maxPullBytes),
	}}
	if flags&pullCommits != 0 {
		p.commit = r.int64("commitOffset")
	}
	if flags&pullWaits != 0 {
		p.Wait = min(toDuration(r.int64("suspendTimeoutMillis"), time.Millisecond), maxPullWait)
	}
	if flags&pullHasFilter != 0 {
		d.filter = &subscriptionData{SubString: r.Fields["subscription"], ExpressionType: r.Fields["expressionType"]}
	}
	d.onlyReads = p.commit < 0
	q, err := c.namedQueue(ctx, r)
	if err != nil {
		return err
	}
	p.Queue = q.queue
	p.consumer, err = c.consumerFor(ctx, d)
	if err != nil {
		if errors.Is(err, errNoSubscription) {
			c.rebalance(d.group) // which ends in a heartbeat
		}
		return err
	}
	p.filter, _ = p.consumer.filter(p.Topic)
	if p.consumer.Broadcast { // it keeps its offsets to itself
		p.commit = p.Offset
	}
	select {
	case c.pulls <- struct{}{}:
	default:
		return codedError{codeUnavailable, tooMany("open pulls on one connection", maxPulls)}
	}
	to := &command{Code: r.Code, Opaque: r.Opaque, Flag: r.Flag, encoding: r.encoding} // the rest may be large
	c.tasks.Go(func() { c.finishPull(to, p) })
	return nil
}

func (c *conn) finishPull(to *command, p pull) {
	defer func() { <-c.pulls }()
	r := p.consumer
	account := c.host.Budget.Open(answerWeight)
	s, err := c.fetch(quota.With(c.host.Patient(r.life), account), p)
	// A client checks the tags of what it gets against the filter with which it has asked, and drops the rest.
	current, _ := r.filter(p.Topic)
	if replaced := r.life.Err() != nil && c.life.Err() == nil; err != nil && replaced || err == nil && current != p.filter {
		s, err = backend.ReadResult{Next: p.Offset}, nil
	}
	c.answer(to, c.pulled(p, s), r.failed(p.Topic, err))
	moved := s.Moved
	account.Release()
	<-c.fetchSlots
	if moved && !r.Broadcast {
		select { // or the client takes the queue up again only at its next rebalance, up to 20 s later
		case <-time.After(movingTime):
			c.rebalance(r.Group)
		case <-r.life.Done():
		}
	}
}

// fetch commits and reads. It returns with a fetch slot, which it does without while it waits.
func (c *conn) fetch(ctx context.Context, p pull) (s backend.ReadResult, err error) {
	r, now := p.consumer, p.ReadRequest
	if p.commit >= 0 {
		err = c.host.SetOffset(c.host.Patient(r.life), r.id, p.Topic, backend.QueueOffset{Queue: p.Queue, Offset: p.commit}, false)
	}
	c.fetchSlots <- struct{}{}
	if err != nil && !errors.Is(err, errs.ErrInvalid) { // an offset beyond the end, which the read puts right
		return s, err
	}
	now.Wait = 0
	s, err = c.host.Read(ctx, r.id, now)
	if err != nil {
		return s, err
	}
	idle := r.noteProgress(queueName{p.Topic, p.Queue}, p.Offset, s.Committed)
	if s.Moved || s.Next != p.Offset || p.Wait <= 0 {
		return s, nil
	}
	// A push consumer commits with its next pull, and both the backlog and a test's clock wait for that.
	if s.Committed < p.Offset && !r.Manual {
		p.Wait = min(p.Wait, max(idle/2, minPause), maxPause)
	}
	<-c.fetchSlots
	s, err = c.host.Read(ctx, r.id, p.ReadRequest)
	if account := quota.From(ctx); account.AnswerBytes() > 0 {
		select {
		case c.fetchSlots <- struct{}{}:
			return s, err
		default: // Those that have the slots may be waiting for this memory.
			account.Release()
			c.fetchSlots <- struct{}{}
			return c.host.Read(ctx, r.id, now)
		}
	}
	c.fetchSlots <- struct{}{}
	return s, err
}

// progress is where a consumer last stood in a queue, and since when.
type progress struct {
	offset, committed int64
	since             time.Time
}

// noteProgress notes a pull, and returns for how long the consumer has made no progress in the queue.
func (r *consumer) noteProgress(q queueName, offset, committed int64) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p, ok := r.progress[q]; ok && p.offset == offset && p.committed == committed {
		return time.Since(p.since)
	}
	r.progress[q] = progress{offset, committed, time.Now()}
	return 0
}

func (r *consumer) hasPulled(q queueName) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ok := r.progress[q]
	return ok
}

func (c *conn) pulled(p pull, s backend.ReadResult) command {
	response := command{Code: codeSuccess, Fields: fields{
		"nextBeginOffset": decimal(s.Next), "minOffset": decimal(s.First), "maxOffset": decimal(s.End), "suggestWhichBrokerId": "0",
	}}
	switch {
	case s.Moved:
		response.Code = codeOffsetMoved
	case s.Next == p.Offset:
		response.Code = codeNothingNew
	case len(s.Records) == 0:
		response.Code = codePullAgain
	}
	for i := range s.Records {
		m := &s.Records[i]
		at := positionOf(m.Topic, m.Queue, m.Offset)
		if p.Topic == retryTopic(p.consumer.Group) {
			at |= inRetryTopic
		}
		response.body = appendMessage(response.body, m, p.queueID, c.storeHost, at, propertiesOf(m))
	}
	return response
}
