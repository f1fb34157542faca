package node_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

var seeds = sample.Flag("seeds", 3, 6, "how many random schedules of failures to run")

func TestRandomFailuresLoseNothingAndCopiesAgree(t *testing.T) {
	for seed := range uint64(seeds()) {
		founders := []string{"a", "b", "c", "d", "e"}[:[]int{3, 5, 1}[seed%3]]
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inLabOf(t, founders, func(t *testing.T, l *lab) {
				random := rand.New(rand.NewPCG(seed, 0))
				var all []*machine
				for _, id := range founders {
					all = append(all, l.machines[id])
					l.machines[id].syncTime = time.Duration(seed/3%2) * 100 * time.Millisecond
				}
				l.start(all...)
				l.send(all[0], "first")
				pass(3 * time.Second)

				var sends sync.WaitGroup
				outcomes := make([]error, 150)
				for n := range outcomes {
					if p := all[random.IntN(len(all))]; p.Broker == nil {
						outcomes[n] = mq.ErrClosed
					} else {
						producer := p.NewProducer(nil)
						sends.Go(func() { _, outcomes[n] = producer.Send(context.Background(), order(numbered(n))) })
					}
					time.Sleep(time.Duration(random.IntN(2) * random.IntN(600e6)))
					if random.IntN(4) == 0 {
						l.disturb(all, random, n > 75 && seed%2 == 0)
					}
				}
				for _, m := range all {
					l.mend(m)
				}
				sends.Wait()
				l.send(all[0], "last")
				pass(15 * time.Second)

				stored := l.stored(all[0].Broker)
				for n, err := range outcomes {
					times := len(slices.DeleteFunc(slices.Clone(stored), func(body string) bool { return body != numbered(n) }))
					assert.True(t, times == 1 && err == nil || times == 0 && err != nil || times == 1 && errors.Is(err, mq.ErrOutcomeUnknown),
						"send %d is stored %d times after %v", n, times, err)
				}
				for _, m := range all {
					require.True(t, slices.Equal(stored, l.stored(m.ownCopy())), "the copy of node %s differs", m.id)
				}
			})
		})
	}
}

func numbered(n int) string { return fmt.Sprint(n, strings.Repeat(" ", 4<<10)) }

// disturb does something to a machine. Only the first may lose its disk, so that a majority keeps theirs.
func (l *lab) disturb(all []*machine, random *rand.Rand, mayWipe bool) {
	m := all[random.IntN(len(all))]
	switch action := random.IntN(10); {
	case m.Broker == nil || m.cable.Err() != nil:
		l.mend(m)
	case action == 0:
		m.unplug()
	case action == 1:
		l.kill(m)
	case action == 2:
		_ = m.Close() // it may be cut off from the leader
		l.start(m)
	case action == 3 && mayWipe && m == all[0] && len(all) > 1:
		l.kill(m)
		l.wipe(m)
	case action == 4:
		l.cutPower(m)
	case action == 5:
		l.cutPower(all...)
	default:
		for _, m := range all {
			l.mend(m)
		}
	}
}

func (l *lab) mend(m *machine) {
	if m.cable.Err() != nil {
		l.plugIn(m)
	}
	if m.Broker == nil {
		l.start(m)
	}
}
