package remote_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

var chaosSeeds = sample.Flag("seeds", 4, 12, "how many seeds the tests of a bad network and of random calls run")

// The seed chooses the faults. Which request meets which is up to the scheduler.
func TestBadNetworkLosesRepeatsAndReordersNoSend(t *testing.T) {
	for seed := range uint64(chaosSeeds()) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) { runChaos(t, w, seed) })
		})
	}
}

func runChaos(t *testing.T, w *world, seed uint64) {
	const senders, sends = 6, 40
	peers := []*peer{w.dial(), w.dial()}
	var mu sync.Mutex
	confirmed, refused, handled := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for i, p := range peers {
		p.run(&mq.PushOptions{Concurrency: 3}, func(_ context.Context, d *mq.Delivery) error {
			time.Sleep(20 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			handled[string(d.Body)] = true
			return nil
		})
		dice := rand.New(rand.NewPCG(seed, uint64(i)))
		p.setNetwork(func(string) netFault {
			return [...]netFault{0: loseRequest, 1: loseAnswer, 2: loseAnswer, 11: arrives}[dice.IntN(12)]
		})
	}

	var all sync.WaitGroup
	for sender := range senders {
		dice := rand.New(rand.NewPCG(seed, uint64(100+sender)))
		all.Go(func() {
			producer := peers[sender%2].NewProducer(nil)
			for n := range sends {
				time.Sleep(time.Duration(dice.IntN(3)) * 100 * time.Millisecond)
				ctx, cancel := context.WithTimeout(t.Context(), [...]time.Duration{5 * time.Millisecond, time.Minute, time.Minute}[dice.IntN(3)])
				m := order(fmt.Sprint(sender, " ", n))
				m.Group = mq.MessageGroup(strconv.Itoa(sender))
				_, err := producer.Send(ctx, m)
				cancel()
				mu.Lock()
				confirmed[string(m.Body)], refused[string(m.Body)] = err == nil, err != nil && !errors.Is(err, mq.ErrOutcomeUnknown)
				mu.Unlock()
			}
		})
	}
	dice := rand.New(rand.NewPCG(seed, 99))
	for range 4 {
		time.Sleep(time.Duration(dice.IntN(10)) * 100 * time.Millisecond)
		w.crash()
	}
	all.Wait()
	pass(5 * time.Minute)

	stored := w.stored("orders")
	require.Greater(t, len(stored), senders*sends/2)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(stored))), len(stored), "a send was stored twice")
	mu.Lock()
	defer mu.Unlock()
	last := map[string]int{}
	for _, body := range stored {
		assert.False(t, refused[body], "%s was refused, and stored", body)
		assert.True(t, handled[body], "%s was not delivered", body)
		if sender, number, _ := strings.Cut(body, " "); confirmed[body] {
			n, _ := strconv.Atoi(number)
			assert.GreaterOrEqual(t, n, last[sender], "%s is out of order", body)
			last[sender] = n
		}
		delete(confirmed, body)
	}
	for body, ok := range confirmed {
		assert.False(t, ok, "%s was confirmed, and lost", body)
	}
	require.Zero(t, w.backlog())
}
