package remoting

import (
	"context"
	"sync"
	"time"

	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/mqtype"
)

// The broker counts messages, and mqadmin asks for rates. Those are measured over sampleTime, and then hold for ratesTime, so
// that a command which asks for each group does not wait for each. Both are real time.
const sampleTime, ratesTime = 250 * time.Millisecond, 5 * time.Second

type subscriptionName struct{ group, topic string }

// rates is messages a second. The zero key of each map has its total.
type rates struct {
	stored    map[string]float64
	delivered map[subscriptionName]float64
}

type rateSampler struct {
	mu    sync.Mutex
	last  rates
	until time.Time
}

func (s *rateSampler) get(ctx context.Context, host *rocketmq.Host) (rates, error) {
	s.mu.Lock()
	last, fresh := s.last, time.Now().Before(s.until)
	s.mu.Unlock()
	if fresh {
		return last, nil
	}
	before, err := host.Stats(ctx)
	if err != nil {
		return rates{}, err
	}
	began := time.Now()
	time.Sleep(sampleTime)
	after, err := host.Stats(ctx)
	if err != nil {
		return rates{}, err
	}
	last = ratesBetween(before, after, time.Since(began).Seconds())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last, s.until = last, time.Now().Add(ratesTime)
	return last, nil
}

func ratesBetween(before, after mqtype.Stats, seconds float64) rates {
	stored, delivered := map[string]int64{}, map[subscriptionName]int64{}
	for _, t := range before.Topics {
		stored[t.Name] = t.Stored
	}
	for _, t := range before.Traffic {
		delivered[subscriptionName{t.ConsumerGroup, t.Topic}] = t.Delivered
	}
	r := rates{map[string]float64{}, map[subscriptionName]float64{}}
	for _, t := range after.Topics {
		r.stored[t.Name] = float64(max(t.Stored-stored[t.Name], 0)) / seconds
		r.stored[""] += r.stored[t.Name]
	}
	for _, t := range after.Traffic {
		name := subscriptionName{t.ConsumerGroup, t.Topic}
		r.delivered[name] = float64(max(t.Delivered-delivered[name], 0)) / seconds
		r.delivered[subscriptionName{}] += r.delivered[name]
	}
	return r
}
