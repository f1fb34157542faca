package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/pocketmq/mq"
)

const (
	firstOrder = 10_000
	tick       = 250 * time.Millisecond
	// openingOrders are sent at once, so that there is something to look at from the start.
	openingOrders = 200
	// mostParked keeps the transactions that only an operator can end from piling up.
	mostParked = 2
)

var (
	products  = []string{"espresso-cup", "linen-apron", "cast-iron-pan", "olive-board", "pepper-mill", "tea-towel"}
	countries = []string{"DE", "FR", "NL", "SE", "US", "JP"}
)

// shop is the producing side.
type shop struct {
	producer *mq.Producer
	order    int // the next one's number
	toPark   int
}

func sell(ctx context.Context, b *mq.Broker) error {
	stats, err := b.Stats(ctx)
	if err != nil {
		return err
	}
	s := shop{order: firstOrder, toPark: mostParked - stats.ParkedTxs, producer: b.NewProducer(&mq.ProducerOptions{
		TxGroup: "checkout", Checker: checkPayment, FirstCheck: 2 * time.Second, CheckInterval: 4 * time.Second, MaxChecks: 4,
	})}
	defer s.producer.Close()
	for _, t := range stats.Topics {
		if t.Name == "orders" {
			s.order += int(t.Stored)
		}
	}
	if err := s.trade(ctx, openingOrders); err != nil {
		return err
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for n := 0.0; ; n++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		busy := 2.5 + math.Sin(n/25) + 0.5*math.Sin(n/9) + rand.Float64()
		if err := s.trade(ctx, int(busy)); err != nil && !errors.Is(err, mq.ErrFull) && !errors.Is(err, mq.ErrDenied) {
			return err
		}
	}
}

// trade sends some orders, with the page views that led to them and the payment of the last.
func (s *shop) trade(ctx context.Context, orders int) error {
	var batch []mq.Message
	for range orders {
		batch = append(batch, newOrder(s.order))
		if s.order%8 == 0 {
			batch = append(batch, mq.Message{
				Topic: "reminders", Tag: "review-request", Keys: []string{orderKey(s.order)},
				Delay: time.Duration(30+rand.N(900)) * time.Second, Body: fmt.Appendf(nil, `{"order":%d,"template":"how-was-it"}`, s.order),
			})
		}
		for range 6 + rand.N(4) {
			batch = append(batch, mq.Message{
				Topic: "page-views", Tag: "view", Body: fmt.Appendf(nil, `{"path":"/products/%s","visitor":"%08x"}`, pick(products), rand.Uint32()),
			})
		}
		s.order++
	}
	if _, err := s.producer.SendBatch(ctx, batch); err != nil {
		return err
	}
	return s.pay(ctx, s.order-1)
}

func newOrder(n int) mq.Message {
	customer, country := fmt.Sprintf("customer-%d", 100+n*7%61), pick(countries)
	return mq.Message{
		Topic: "orders", Tag: "placed", Keys: []string{orderKey(n)}, Group: mq.MessageGroup(customer),
		Properties: map[string]string{"order": strconv.Itoa(n), "country": country, "channel": pick([]string{"web", "app"})},
		Body: fmt.Appendf(nil, `{"order":%d,"customer":%q,"items":[{"sku":%q,"quantity":%d}],"total_cents":%d,"country":%q}`,
			n, customer, pick(products), 1+rand.N(3), 900+rand.N(15_000), country),
	}
}

// pay sends a payment in a transaction. Some get their verdict from a check, and a few never get one.
func (s *shop) pay(ctx context.Context, order int) error {
	tag, verdict := "card", mq.TxCommit
	if s.toPark > 0 {
		tag, verdict = "bank-transfer", mq.TxUnknown
		s.toPark--
	} else if rand.N(12) == 0 {
		verdict = mq.TxUnknown
	}
	_, err := s.producer.SendTx(ctx, func(context.Context, mq.PendingTx) (mq.TxState, error) { return verdict, nil }, mq.Message{
		Topic: "payments", Tag: tag, Keys: []string{orderKey(order)}, Body: fmt.Appendf(nil, `{"order":%d,"reference":"pay_%08x"}`, order, rand.Uint32()),
	})
	return err
}

func checkPayment(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
	if tx.Checks < 3 || tx.Messages[0].Tag == "bank-transfer" {
		return mq.TxUnknown, nil
	}
	return mq.TxCommit, nil
}

func orderKey(n int) string { return "order-" + strconv.Itoa(n) }

func pick(from []string) string { return from[rand.N(len(from))] }
