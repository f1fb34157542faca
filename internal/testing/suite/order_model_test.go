package suite_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

var orderSeed = flag.Uint64("order.seed", 0, "replay the random test of order with this seed")

const modelAttempts, modelBackoff, modelLease = 3, 7 * time.Second, 30 * time.Second

// groupModel predicts the deliveries of one message group.
type groupModel struct {
	name    string
	sent    int
	pending []string       // the bodies not yet acked or dead, in order
	spent   int            // attempts of the first pending message
	held    []*mq.Delivery // leases on the first pending messages
	until   time.Time      // the end of the leases, or of the backoff
	dead    []string
}

func (g *groupModel) finish(n int) { g.pending, g.spent = g.pending[n:], 0 }

// fail spends an attempt of the first message, and ends all leases.
func (g *groupModel) fail(backoff time.Duration) {
	g.held = nil
	g.until = time.Now().Add(backoff)
	g.spent++
	if g.spent == modelAttempts {
		g.dead = append(g.dead, g.pending[0])
		g.until = time.Now()
		g.finish(1)
	}
}

// ready returns what a receive should get of the group; see try.
func (g *groupModel) ready(perGroup int) []string {
	want := []string{}
	if len(g.held) > 0 || time.Now().Before(g.until) {
		return want
	}
	attempt := g.spent + 1
	for _, body := range g.pending[:min(perGroup, len(g.pending))] {
		want = append(want, fmt.Sprintf("%s#%d", body, attempt))
		attempt = 1
	}
	return want
}

// orderModel drives a broker and the models of its groups with the same random steps.
type orderModel struct {
	*rig
	c      simple
	rng    *rand.Rand
	groups []*groupModel
}

func (m *orderModel) step() {
	g := m.groups[m.rng.IntN(len(m.groups))]
	switch roll := m.rng.IntN(100); {
	case roll < 20:
		batch := make([]string, 1+m.rng.IntN(4))
		for i := range batch {
			g.sent++
			batch[i] = fmt.Sprint(g.name, g.sent)
		}
		m.send(batch...)
		g.pending = append(g.pending, batch...)
	case roll < 40:
		m.receive(1 + m.rng.IntN(4))
	case roll < 70 && len(g.held) > 0:
		m.ack(g, 1+m.rng.IntN(len(g.held)))
	case roll < 85 && len(g.held) > 0:
		m.c.nack(g.held[0], errBoom)
		g.fail(modelBackoff)
	case roll < 85:
	case roll < 95:
		m.wait(time.Duration(m.rng.IntN(25)) * time.Second)
	case roll < 98:
		m.declareTopic(mq.TopicConfig{Queues: 1 + m.rng.IntN(6)})
	case roll < 99:
		m.restart()
		m.c = m.simple()
	default:
		m.crash()
		m.c = m.simple()
	}
}

func (m *orderModel) receive(perGroup int) {
	ds := m.c.receive(mq.ReceiveOptions{Max: 1 << 20, PerGroup: perGroup, Invisible: modelLease, Wait: -1})
	for _, g := range m.groups {
		require.Equal(m.t, g.ready(perGroup), append([]string{}, withPrefix(tries(ds), g.name)...))
		for _, d := range ds {
			if string(d.Group)+":" == g.name {
				g.held = append(g.held, d)
				g.until = time.Now().Add(modelLease)
			}
		}
	}
}

func (m *orderModel) ack(g *groupModel, n int) {
	m.c.ack(g.held[:n]...)
	g.finish(n)
	g.held = g.held[n:]
	if len(g.held) == 0 {
		g.until = time.Now()
	}
}

func (m *orderModel) wait(d time.Duration) {
	pass(d)
	for _, g := range m.groups {
		if len(g.held) > 0 && !time.Now().Before(g.until) {
			require.ErrorIs(m.t, m.c.Ack(m.t.Context(), g.held[m.rng.IntN(len(g.held))]), mq.ErrStaleReceipt)
			g.fail(0)
		}
	}
}

func TestRandomOutcomesAndRestartsKeepOrderAndLoseNothing(t *testing.T) {
	suiteWith(t, mq.Options{MemoryBytes: 2 << 20}, func(t *testing.T, r *rig) {
		seed := *orderSeed
		if seed == 0 {
			seed = rand.Uint64()
		}
		t.Logf("-order.seed=%d", seed)
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: modelAttempts, Backoff: []time.Duration{modelBackoff}})
		m := orderModel{rig: r, c: r.simple(), rng: rand.New(rand.NewPCG(seed, 0))}
		for _, name := range series("%d:", 5) {
			m.groups = append(m.groups, &groupModel{name: name})
		}
		for range 1000 {
			m.step()
			b, pending, held := r.backlog(), 0, 0
			for _, g := range m.groups {
				pending += len(g.pending)
				held += len(g.held)
			}
			require.EqualValues(t, pending, b.Ready+b.InFlight+b.Retrying)
			require.EqualValues(t, held, b.InFlight)
		}

		m.wait(modelLease)
		m.receive(1 << 20)
		dead := bodies(r.deadLetters())
		for _, g := range m.groups {
			m.ack(g, len(g.held))
			require.Equal(t, g.dead, append([]string(nil), withPrefix(dead, g.name)...))
		}
		require.Zero(t, r.backlog())
	})
}
