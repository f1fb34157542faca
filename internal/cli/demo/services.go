package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

// service is a consumer group with its consumers.
type service struct {
	group     string
	config    mq.ConsumerGroupConfig
	sub       mq.Subscription
	replicas  int
	rateLimit float64
	handle    mq.Handler
}

func services() []service {
	brisk := []time.Duration{time.Second, 3 * time.Second}
	succeed := func(context.Context, *mq.Delivery) error { return nil }
	return []service{
		{
			group: "billing", sub: mq.Subscription{Topic: "orders"}, replicas: 3, handle: new(faults).bill,
			config: mq.ConsumerGroupConfig{MaxAttempts: billingAttempts, Backoff: brisk},
		},
		{
			group: "warehouse", sub: mq.Subscription{Topic: "orders", Filter: mq.Tags("placed")}, replicas: 2, handle: new(faults).ship,
			config: mq.ConsumerGroupConfig{MaxAttempts: shippingAttempts, Backoff: brisk, OnExhausted: mq.HoldGroup},
		},
		{group: "ledger", sub: mq.Subscription{Topic: "payments"}, replicas: 1, handle: succeed},
		{group: "tracking", sub: mq.Subscription{Topic: "shipments"}, replicas: 1, handle: succeed},
		{group: "reviews", sub: mq.Subscription{Topic: "reminders"}, replicas: 1, handle: succeed},
		{group: "mailer", sub: mq.Subscription{Topic: "emails"}, replicas: 2, handle: mail},
		// Slower than the visitors, so it falls behind.
		{group: "analytics", sub: mq.Subscription{Topic: "page-views"}, replicas: 1, rateLimit: 55, handle: succeed},
	}
}

const billingAttempts, shippingAttempts = 3, 2

var billingErrors = []string{
	"charge card: payment gateway returned 502 Bad Gateway",
	`insert invoice: ERROR: duplicate key value violates unique constraint "invoices_number_key" (SQLSTATE 23505)`,
	"look up VAT rate: context deadline exceeded",
}

// faults remembers the messages that a service has given up on, so that they succeed once redriven.
type faults struct {
	mu      sync.Mutex
	givenUp map[mq.MessageID]bool
}

func (f *faults) fail(d *mq.Delivery, attempts int, cause string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.givenUp[d.ID] {
		return nil
	}
	if d.Attempt >= attempts {
		if f.givenUp == nil || len(f.givenUp) >= 10_000 {
			f.givenUp = map[mq.MessageID]bool{}
		}
		f.givenUp[d.ID] = true
	}
	return errors.New(cause)
}

func (f *faults) bill(_ context.Context, d *mq.Delivery) error {
	if n := orderNumber(d); n%211 == 90 || n > firstOrder && n < firstOrder+openingOrders && n%47 == 4 {
		if err := f.fail(d, billingAttempts, billingErrors[n/7%len(billingErrors)]); err != nil {
			return err
		}
	} else if d.Attempt == 1 && rand.N(15) == 0 {
		return errors.New("charge card: 429 Too Many Requests")
	}
	d.SendOnAck(mq.Message{Topic: "emails", Tag: "receipt", Keys: d.Keys, Body: fmt.Appendf(nil, `{"template":"receipt","order":%d}`, orderNumber(d))})
	return nil
}

func (f *faults) ship(_ context.Context, d *mq.Delivery) error {
	if orderNumber(d)%firstOrder == 17 {
		if err := f.fail(d, shippingAttempts, `print label: carrier refused the address: postcode "0000" does not exist`); err != nil {
			return err
		}
	}
	d.SendOnAck(mq.Message{
		Topic: "shipments", Tag: "dispatched", Keys: d.Keys, Group: d.Group,
		Body: fmt.Appendf(nil, `{"order":%d,"parcel":"PK%09d"}`, orderNumber(d), rand.N(1_000_000_000)),
	})
	return nil
}

func mail(_ context.Context, d *mq.Delivery) error {
	if d.Attempt == 1 && rand.N(25) == 0 {
		return errors.New("smtp: 451 4.7.1 greylisted, try again later")
	}
	return nil
}

// orderNumber is 0 for a message that the shop did not send.
func orderNumber(d *mq.Delivery) int {
	n, _ := strconv.Atoi(d.Properties["order"])
	return n
}
