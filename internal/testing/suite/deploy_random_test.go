package suite_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// Consumers with four filters come, go and crash, beside one that wants everything but seldom asks.
func TestRandomDeploysLoseNothingAndKeepOrder(t *testing.T) {
	t.Parallel()
	filters := []string{"x", "x || a", "x || b", "x || a || b"}
	for range 30 {
		seed := rand.Uint64()
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				r := newRig(t, newMemorySite(t), mq.Options{})
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1000, Backoff: []time.Duration{time.Second}})
				consumers := map[string]simple{filters[3]: r.simpleIn(group, tagged(filters[3]))}
				var sent []mq.SendResult
				last := map[mq.MessageGroup]int{}
				receive := func(filter string, failing bool) int {
					c := consumers[filter]
					ds := c.ready()
					for _, d := range ds {
						n := must(strconv.Atoi(string(d.Body)))
						require.Contains(t, strings.Split(filter, " || "), d.Tag)
						require.True(t, d.Group == "" || n >= last[d.Group], "%d came after %d", n, last[d.Group])
						last[d.Group] = n
						if failing && random.IntN(4) == 0 {
							c.nack(d, errBoom)
						} else {
							c.ack(d)
						}
					}
					return len(ds)
				}
				for range 200 {
					filter := filters[random.IntN(len(filters))]
					c, open := consumers[filter]
					switch step := random.IntN(20); {
					case step < 8:
						in := []mq.MessageGroup{"", "A", "B"}[random.IntN(3)]
						sent = append(sent, r.sendMessages(inGroup(in, []string{"x", "a", "b"}[random.IntN(3)], strconv.Itoa(len(sent))))...)
					case step == 8:
						r.crash()
						consumers = map[string]simple{filters[3]: r.simpleIn(group, tagged(filters[3]))}
					case step == 9:
						pass(time.Second)
					case !open:
						consumers[filter] = r.simpleIn(group, tagged(filter))
					case filter != filters[3] && step == 10:
						require.NoError(t, c.Close())
						delete(consumers, filter)
					case filter != filters[3] || step == 10:
						receive(filter, true)
					}
				}
				pass(time.Second)
				for receive(filters[3], false) > 0 {
					continue
				}
				require.Equal(t, slices.Repeat([]mq.MessageState{mq.StateCommitted}, len(sent)), r.states(sent...))
				require.NoError(t, errorOf(r.Verify(t.Context())))
			})
		})
	}
}
