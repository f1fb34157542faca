package remote_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

const idleCalls = 50

// receiveIdly starts receives that each wait for one message, and counts those that have had it.
func receiveIdly(t *testing.T, p *peer) *atomic.Int64 {
	c, got := p.simple(), new(atomic.Int64)
	var all sync.WaitGroup
	t.Cleanup(all.Wait)
	for range idleCalls {
		all.Go(func() {
			ds, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 1})
			if err != nil {
				assert.ErrorIs(t, err, context.Canceled)
			}
			got.Add(int64(len(ds)))
		})
	}
	pass(3 * time.Second)
	return got
}

func TestIdleReceivesShareOneRequestAndWakeAtOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		got := receiveIdly(t, p)
		before := p.made("Receive") + p.made("AwaitCalls")
		pass(time.Minute)
		require.LessOrEqual(t, p.made("Receive")+p.made("AwaitCalls")-before, 61)
		for n := range idleCalls - 10 {
			w.send("x")
			synctest.Wait()
			require.EqualValues(t, n+1, got.Load())
		}
	})
}

func TestIdleReceivesOutlastLostAnswersAndARestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		got := receiveIdly(t, p)
		for n, disturb := range []func(){
			func() { p.once("AwaitCalls", loseAnswer, nil) },
			func() { p.once("AwaitCalls", silence, nil) },
			w.crash,
		} {
			disturb()
			pass(1500 * time.Millisecond)
			w.send("x")
			pass(5 * time.Second)
			require.EqualValues(t, n+1, got.Load())
		}
	})
}

func TestIdleReceivesAskForThemselvesAtAServerOfTheLastRelease(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.between = func(h http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "/AwaitCalls") {
					http.NotFound(rw, r)
				} else {
					h.ServeHTTP(rw, r)
				}
			})
		}
		w.crash()
		p := w.dial()
		got := receiveIdly(t, p)
		pass(10 * time.Second)
		w.send("x")
		synctest.Wait()
		require.EqualValues(t, 1, got.Load())
		require.Equal(t, 1, p.made("AwaitCalls"))
	})
}

func TestADeadClientWithIdleReceivesIsNoticedWithinSixSeconds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		receiveIdly(t, p)
		p.cutOff()
		pass(6*time.Second + time.Millisecond)
		stats, err := w.broker.Stats(t.Context())
		require.NoError(t, err)
		require.Empty(t, stats.Subscriptions[0].Consumers)
	})
}
