package remote_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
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
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/testing/memnet"
	"github.com/pocketmq/mq/remote"
)

// A tight world's servers have 4 MiB for requests, as much for answers, and 3 MiB for sends that wait.
const tightMemory = 12 << 20

var large = strings.Repeat("x", 512<<10)

func inTightWorld(t *testing.T, test func(*testing.T, *world)) {
	inWorld(t, func(t *testing.T, w *world) {
		w.memory = tightMemory
		w.crash()
		test(t, w)
	})
}

// spend takes all memory for requests and answers, until free is called.
func spend(t *testing.T, b *mq.Broker) (free func()) {
	account := bridge.Get[mq.Broker, mq.Options]().PartsOf(b).Budget.Open(1)
	require.NoError(t, account.Charge(t.Context(), 1<<30, 0))
	require.NoError(t, account.Admit(1, 1<<30))
	return account.Release
}

// begin writes the start of a call in JSON, whose body has a length, and reads nothing.
func (w *world) begin(method, start string, length int) net.Conn {
	conn, err := w.server.Load().Dial(w.t.Context(), "", "")
	require.NoError(w.t, err)
	go fmt.Fprintf(conn, "POST /pocketmq.v1.Broker/%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", method, length, start)
	return conn
}

func (w *world) inFlight() (n int64) {
	stats, err := w.broker.Stats(w.t.Context())
	require.NoError(w.t, err)
	for _, s := range stats.Subscriptions {
		n += s.Backlog.InFlight
	}
	return n
}

func TestClientsThatDoNotReadTakeLittleAndOnlyForAWhile(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		w.send(large, large, large, large)
		for i := range 16 {
			request := fmt.Sprintf(`{"group": "stuck%d", "topic": "orders", "max": 32}`, i)
			w.begin("Receive", request, len(request))
		}
		synctest.Wait()
		require.Positive(t, w.inFlight())
		require.LessOrEqual(t, w.inFlight()*int64(len(large)), int64(tightMemory/3))

		p, began := w.dial(), time.Now()
		_, err := p.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "small", Body: []byte("x")})
		require.NoError(t, err)
		small, err := p.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: "small"}, nil)
		require.NoError(t, err)
		ds, err := small.Receive(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, small.Ack(t.Context(), ds...))
		require.Zero(t, time.Since(began))

		for honest, got := p.simple(), 0; got < 4; got += len(ds) {
			ds, err = honest.Receive(t.Context(), nil)
			require.NoError(t, err)
			require.Equal(t, 1, ds[0].Attempt)
		}
		require.Less(t, time.Since(began), 2*time.Minute)
		pass(5 * time.Minute)
		require.EqualValues(t, 4, w.inFlight()) // The others' leases have run out.
	})
}

func TestEveryLargeCallWaitsForMemoryAndThenSucceeds(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		ctx, p := t.Context(), w.dial()
		sent, err := w.broker.NewProducer(nil).SendBatch(ctx, []mq.Message{order("1" + large), order("2" + large)})
		require.NoError(t, err)
		simple := p.simple()
		pull, err := p.NewPullConsumer(ctx, "puller", orders, nil)
		require.NoError(t, err)
		push, err := p.NewPushConsumer(ctx, "pusher", orders, &mq.PushOptions{Concurrency: 1})
		require.NoError(t, err)
		dashboard, err := admin.NewHandler(w.broker, nil)
		require.NoError(t, err)
		site := memnet.Serve(dashboard)
		defer site.Close()

		calls := map[string]func() string{
			"send": func() string {
				_, err := p.NewProducer(nil).Send(ctx, mq.Message{Topic: "other", Body: []byte(large)})
				assert.NoError(t, err)
				return "1"
			},
			"receive": func() string {
				ds, err := simple.Receive(ctx, nil)
				assert.NoError(t, err)
				assert.Equal(t, 1, ds[0].Attempt)
				return string(ds[0].Body)
			},
			"poll": func() string {
				records, err := pull.Poll(ctx, nil)
				assert.NoError(t, err)
				return string(records[0].Body)
			},
			"push": func() (first string) {
				running, stop := context.WithCancel(ctx)
				defer stop()
				assert.NoError(t, push.Run(running, func(_ context.Context, d *mq.Delivery) error {
					if first == "" {
						first = string(d.Body)
					}
					stop()
					return nil
				}))
				return first
			},
			"find": func() string {
				r, err := p.FindByID(ctx, "orders", sent[0].ID)
				assert.NoError(t, err)
				return string(r.Body)
			},
			"browse": func() string {
				for r, err := range p.Browse(ctx, "orders", nil) {
					assert.NoError(t, err)
					return string(r.Body)
				}
				return ""
			},
			"export": func() string {
				_, err := p.Verify(ctx)
				assert.NoError(t, err)
				return "1"
			},
			"dashboard": func() string {
				browser := &http.Client{Transport: &http.Transport{DialContext: site.Dial}}
				res, err := browser.Get(memnet.URL + "/body?topic=orders&id=" + string(sent[0].ID))
				assert.NoError(t, err)
				defer res.Body.Close()
				body, _ := io.ReadAll(res.Body)
				return string(body)
			},
		}
		free, began := spend(t, w.broker), time.Now()
		var all sync.WaitGroup
		for name, call := range calls {
			all.Go(func() {
				assert.Equal(t, "1", call()[:1], name)
				assert.GreaterOrEqual(t, time.Since(began), 25*time.Second, name)
			})
		}
		pass(25 * time.Second)
		require.Zero(t, w.inFlight())
		free()
		all.Wait()
	})
}

func TestCallsWaitForMemoryBeyondRetryForAndTheTimeoutOfARequest(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		sent, err := w.broker.NewProducer(nil).Send(t.Context(), order(large))
		require.NoError(t, err)
		p := w.dial()
		for name, call := range map[string]func() error{
			"send":   func() error { _, err := p.NewProducer(nil).Send(t.Context(), order(large)); return err },
			"find":   func() error { _, err := p.FindByID(t.Context(), "orders", sent.ID); return err },
			"export": func() error { _, err := p.Verify(t.Context()); return err },
		} {
			time.AfterFunc(5*time.Minute, spend(t, w.broker))
			require.NoError(t, call(), name)
			pass(time.Second)
		}
		require.Len(t, w.stored("orders"), 2)
	})
}

// A cluster's gateway is such a server: its messages come from another, which knows nothing of its budget.
func TestAServerOfADialledBrokerGivesBackWhatItHasNoMemoryFor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.send(large)
		middle := w.dial().Broker
		h, err := remote.NewHandler(middle, nil)
		require.NoError(t, err)
		time.AfterFunc(2*time.Minute, spend(t, middle))
		time.AfterFunc(time.Second, func() { assert.Zero(t, w.inFlight()) })
		status, answer := post(h, "Receive", `{"group": "billing", "topic": "orders"}`)
		require.Equal(t, http.StatusOK, status)
		require.Regexp(t, `"attempt":\s*"?1\b`, answer)
		require.EqualValues(t, 1, w.inFlight())
	})
}

func TestAnswersThatHaveArrivedDoNotWaitForAPulseToLeaveMemory(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		began := time.Now()
		for range 12 {
			w.send(large)
			_, err := w.dial().simple().Receive(t.Context(), nil)
			require.NoError(t, err)
		}
		require.Zero(t, time.Since(began))
	})
}

func TestASenderThatStallsGivesItsShareBack(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		w.begin("Send", strings.Repeat(" ", 16<<20), 32<<20)
		synctest.Wait()
		began := time.Now()
		_, err := w.dial().NewProducer(nil).Send(t.Context(), order(large))
		require.NoError(t, err)
		require.Equal(t, 30*time.Second, time.Since(began))
		pass(time.Minute) // The server lingers on the connection that it has dropped.
	})
}

func TestASlowReaderGetsAnAnswerLargerThanTheBudget(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		w.send(strings.Repeat("x", 4<<20))
		request := `{"group": "billing", "topic": "orders"}`
		res, err := http.ReadResponse(bufio.NewReader(w.begin("Receive", request, len(request))), nil)
		require.NoError(t, err)
		defer res.Body.Close()
		var total, n int64
		for ; err == nil; total += n {
			time.Sleep(time.Second)
			n, err = io.CopyN(io.Discard, res.Body, 64<<10)
		}
		require.ErrorIs(t, err, io.EOF)
		require.Greater(t, total, int64(4<<20))
	})
}

func TestSendsThatWaitForAFullTopicHoldUpNoOthers(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		const senders = 12
		ctx, p := t.Context(), w.dial()
		_, err := w.broker.DeclareTopic(ctx, "orders", &mq.TopicConfig{MaxBytes: 1 << 20, WhenFull: mq.BlockWhenFull})
		require.NoError(t, err)
		c := p.simple()
		var all sync.WaitGroup
		for range senders {
			all.Go(func() {
				_, err := p.NewProducer(nil).Send(ctx, order(large))
				assert.NoError(t, err)
			})
		}
		pass(time.Minute)
		began := time.Now()
		_, err = p.NewProducer(nil).Send(ctx, mq.Message{Topic: "other", Body: []byte(large)})
		require.NoError(t, err)
		require.Zero(t, time.Since(began))
		for range senders {
			ds, err := c.Receive(ctx, nil)
			require.NoError(t, err)
			require.NoError(t, c.Ack(ctx, ds...))
		}
		all.Wait()
		require.Zero(t, w.backlog().Ready)
	})
}

func TestAnAnswerThatALiveClientNeverTakesIsDroppedAndItsMessageMovesOn(t *testing.T) {
	inTightWorld(t, func(t *testing.T, w *world) {
		w.send(large)
		deaf := w.dial()
		deaf.setNetwork(func(method string) netFault {
			if method == "Next" {
				return loseAnswer
			}
			return arrives
		})
		deaf.onLoss = func() { time.Sleep(10 * time.Second) }
		deaf.run(nil, untilCancelled)
		synctest.Wait()
		require.EqualValues(t, 1, w.inFlight())

		var handled atomic.Int64
		w.dial().run(nil, func(context.Context, *mq.Delivery) error {
			handled.Add(1)
			return nil
		})
		pass(time.Minute)
		require.EqualValues(t, 1, handled.Load())
		deaf.setNetwork(nil)
		pass(time.Minute)
	})
}
