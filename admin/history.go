package admin

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

const (
	// historySpan is how far back the charts go.
	historySpan = 5 * time.Minute
	// sampleGap is the least time between two samples. It is a little less than an open page waits.
	sampleGap = 1500 * time.Millisecond
)

// scope names a topic or a group. With neither it is the broker, and with both a subscription.
type scope struct{ topic, group string }

// flow counts messages, in all or per second.
type flow struct{ Stored, Acked, Failed float64 }

// sample is a scope's rates since the sample before, and its backlog. It is small, since there are many.
type sample struct {
	unixMilli                      int64
	stored, acked, failed, backlog float32
}

// history remembers the recent past of the broker, and of each topic and group. It is fed by requests, so
// a time in which nobody looked shows as its average.
type history struct {
	mu      sync.Mutex
	at      time.Time
	totals  map[scope]flow // of topics and subscriptions
	samples map[scope][]sample
	missing []int // the shards that the totals lack
}

func (h *history) record(now time.Time, stats mq.Stats) {
	h.mu.Lock()
	defer h.mu.Unlock()
	elapsed := now.Sub(h.at)
	if elapsed.Abs() < sampleGap {
		return
	}
	if elapsed < 0 || elapsed > historySpan {
		h.totals, h.samples = nil, nil
	}
	if missing := operator.MissingShards(stats); !slices.Equal(missing, h.missing) { // A shard's return would look like traffic.
		h.totals, h.missing = nil, missing
	}
	totals, backlogs := map[scope]flow{}, map[scope]int64{}
	for _, t := range stats.Topics {
		totals[scope{topic: t.Name}] = flow{Stored: float64(t.Stored)}
	}
	for _, t := range stats.Traffic { // it does not fall when one of several broadcast consumers leaves, but has no acks
		totals[scope{t.Topic, t.ConsumerGroup}] = flow{Failed: float64(t.Retried + t.DeadLettered)}
	}
	for _, s := range stats.Subscriptions { // broadcast consumers share a scope
		of := scope{s.Topic, s.ConsumerGroup}
		totals[of] = flow{Acked: totals[of].Acked + float64(s.Acked), Failed: totals[of].Failed}
		backlogs[of] += operator.Unfinished(s.Backlog)
	}
	if h.totals != nil {
		h.extend(now, h.newest(totals, backlogs, elapsed))
	}
	h.at, h.totals = now, totals
}

// newest sums up what each topic and subscription has done since the last sample.
func (h *history) newest(totals map[scope]flow, backlogs map[scope]int64, elapsed time.Duration) map[scope]sample {
	perSecond := func(now, before float64) float32 { return float32(max(0, now-before) / elapsed.Seconds()) }
	sums := map[scope]sample{{}: {}}
	add := func(to scope, s sample) {
		sum := sums[to]
		sums[to] = sample{stored: sum.stored + s.stored, acked: sum.acked + s.acked, failed: sum.failed + s.failed, backlog: sum.backlog + s.backlog}
	}
	for of, now := range totals {
		before, topic := h.totals[of], scope{topic: of.topic}
		s := sample{
			stored: perSecond(now.Stored, before.Stored), acked: perSecond(now.Acked, before.Acked),
			failed: perSecond(now.Failed, before.Failed), backlog: float32(backlogs[of]),
		}
		add(scope{}, s)
		add(topic, s)
		if of.group != "" {
			s.stored = perSecond(totals[topic].Stored, h.totals[topic].Stored)
			add(scope{group: of.group}, s)
		}
	}
	return sums
}

// extend also forgets old samples, and the scopes that are gone.
func (h *history) extend(now time.Time, newest map[scope]sample) {
	samples := make(map[scope][]sample, len(newest))
	for of, s := range newest {
		s.unixMilli = now.UnixMilli()
		kept := h.samples[of]
		for len(kept) > 0 && s.unixMilli-kept[0].unixMilli > historySpan.Milliseconds() {
			kept = kept[1:]
		}
		samples[of] = append(kept, s)
	}
	h.samples = samples
}

func (h *history) of(s scope) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples[s])
}

// rates returns the latest ones, which are NaN until there have been two requests.
func (h *history) rates(s scope) flow {
	h.mu.Lock()
	defer h.mu.Unlock()
	samples := h.samples[s]
	if len(samples) == 0 {
		return flow{math.NaN(), math.NaN(), math.NaN()}
	}
	last := samples[len(samples)-1]
	return flow{float64(last.stored), float64(last.acked), float64(last.failed)}
}
