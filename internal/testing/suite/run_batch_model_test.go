package suite_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

// batchModel checks each batch against what its message groups have finished, and fails messages at random.
type batchModel struct {
	t        *testing.T
	mu       sync.Mutex
	random   *rand.Rand
	acked    map[mq.MessageGroup]int
	busy     map[mq.MessageGroup]bool
	failures map[string]int // by body
}

func (m *batchModel) handle(_ context.Context, ds []*mq.Delivery) error {
	time.Sleep(m.begin(ds))
	m.mu.Lock()
	defer m.mu.Unlock()
	failed := mq.BatchError{}
	for i, d := range ds {
		switch {
		case !m.busy[d.Group]: // An earlier one has failed.
		case m.random.IntN(25) == 0:
			failed[i] = errBoom
			m.failures[string(d.Body)]++
			m.busy[d.Group] = false
		default:
			m.acked[d.Group]++
		}
	}
	for _, d := range ds {
		m.busy[d.Group] = false
	}
	return failed
}

// begin returns how long the handler is to take.
func (m *batchModel) begin(ds []*mq.Delivery) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := map[mq.MessageGroup]int{}
	for _, d := range ds {
		assert.False(m.t, seen[d.Group] == 0 && m.busy[d.Group], "two handlers have group %s", d.Group)
		body := fmt.Sprintf("%s:%d", d.Group, m.acked[d.Group]+seen[d.Group])
		assert.Equal(m.t, fmt.Sprintf("%s#%d", body, m.failures[body]+1), try(d))
		m.busy[d.Group] = true
		seen[d.Group]++
	}
	return time.Duration(m.random.IntN(200)) * time.Millisecond
}

func TestRandomBatchesKeepOrderAndCountAttempts(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		seed := cmp.Or(*orderSeed, rand.Uint64())
		t.Logf("to make the same choices, pass -order.seed=%d", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		m := &batchModel{
			t: t, random: rand.New(rand.NewPCG(seed, 1)),
			acked: map[mq.MessageGroup]int{}, busy: map[mq.MessageGroup]bool{}, failures: map[string]int{},
		}
		r.declareGroup(mq.ConsumerGroupConfig{
			MaxAttempts: 1000, Backoff: []time.Duration{0, 300 * time.Millisecond},
			RateLimit: float64(random.IntN(2) * 300), TenantConcurrency: random.IntN(2) * 20,
		})
		start := func() batcher {
			return r.runBatch(mq.PushOptions{Concurrency: 1 + random.IntN(3)}, mq.BatchOptions{Max: 1 + random.IntN(150)}, m.handle)
		}
		consumers, sent, classes := []batcher{start(), start()}, map[mq.MessageGroup]int{}, 1+2*random.IntN(2)
		for range sample.Size(40, 400) {
			var ms []mq.Message
			for range random.IntN(1 << random.IntN(8)) {
				of := mq.MessageGroup(rune('A' + random.IntN(6)))
				next := msg(fmt.Sprintf("%s:%d", of, sent[of]))
				next.Priority, next.Tenant = random.IntN(classes), []string{"", "x", "y"}[random.IntN(classes)]
				ms = append(ms, next)
				sent[of]++
			}
			r.sendMessages(ms...)
			pause := time.Duration(random.IntN(150)) * time.Millisecond
			switch i := random.IntN(16); i {
			case 0, 1:
				require.NoError(t, consumers[i].stop())
				consumers[i] = start()
			case 2:
				check(r.Pause(t.Context(), group, topic))
				pass(pause)
				check(r.Resume(t.Context(), group, topic))
			default:
				pass(pause)
			}
		}
		pass(time.Hour)
		require.Equal(t, sent, m.acked)
		require.Zero(t, r.backlog())
	})
}
