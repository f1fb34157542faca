package remote_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestSendWhoseAnswerIsLostIsStoredOnce(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"connection": func(*world) {},
		"session": func(w *world) {
			w.stop()
			w.start()
		},
		"crash": (*world).crash,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				p := w.dial()
				p.once("Send", loseAnswer, func() { meanwhile(w) })
				delayed := mq.Message{Topic: "later", Delay: time.Hour}
				results, err := p.NewProducer(nil).SendBatch(t.Context(), []mq.Message{order("a"), delayed, order("b")})
				require.NoError(t, err)
				require.Greater(t, p.made("Send"), 1)
				require.Equal(t, []string{"a", "b"}, w.stored("orders"))

				second, err := w.broker.FindByID(t.Context(), "orders", results[2].ID)
				require.NoError(t, err)
				require.Equal(t, mq.SendResult{ID: second.ID, QueueID: second.QueueID, Offset: second.Offset}, results[2])
				require.Equal(t, "b", string(second.Body))
				require.NoError(t, p.NewProducer(nil).Recall(t.Context(), "later", results[1].ID))
			})
		})
	}
}

func TestSendWithoutAServerTellsItsOutcome(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		producer := p.NewProducer(nil)
		p.once("Send", loseAnswer, w.stop)
		_, err := producer.Send(t.Context(), order("stored"))
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.NotErrorIs(t, err, mq.ErrUnavailable)

		began := time.Now()
		_, err = producer.Send(t.Context(), order("refused"))
		require.ErrorIs(t, err, mq.ErrUnavailable)
		require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.ErrorContains(t, err, "connection refused")
		require.Equal(t, 15*time.Second, time.Since(began))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = producer.Send(ctx, order("given up"))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, mq.ErrOutcomeUnknown)

		waited := make(chan error)
		go func() {
			_, err := producer.Send(t.Context(), order("waited"))
			waited <- err
		}()
		pass(10 * time.Second)
		w.start()
		require.NoError(t, <-waited)
		require.Equal(t, []string{"stored", "waited"}, w.stored("orders"))
	})
}

// sendTogether sends while another send is under way, so that all of the messages share the next request.
func sendTogether(t *testing.T, p *peer, ms ...mq.Message) (errs []error, wait func()) {
	var all sync.WaitGroup
	errs = make([]error, len(ms))
	p.once("Send", loseRequest, func() {
		for i, m := range ms {
			all.Go(func() { _, errs[i] = p.NewProducer(nil).Send(t.Context(), m) })
		}
		synctest.Wait()
	})
	_, err := p.NewProducer(nil).Send(t.Context(), mq.Message{Topic: "first"})
	require.NoError(t, err)
	synctest.Wait()
	return errs, all.Wait
}

func TestConcurrentSendsShareARequest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		var ms []mq.Message
		for i := range 100 {
			ms = append(ms, order(fmt.Sprint(i)))
		}
		errs, wait := sendTogether(t, p, ms...)
		wait()
		require.Equal(t, make([]error, 100), errs)
		require.Len(t, w.stored("orders"), 100)
		require.Equal(t, 2+1, p.made("Send"))
	})
}

func TestSendThatIsRefusedOrWaitsHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		_, err := w.broker.DeclareTopic(t.Context(), "narrow", &mq.TopicConfig{MaxBytes: 1000, WhenFull: mq.BlockWhenFull})
		require.NoError(t, err)
		large := mq.Message{Topic: "narrow", Body: []byte(strings.Repeat("x", 600))}
		_, err = w.broker.NewProducer(nil).Send(t.Context(), large)
		require.NoError(t, err)

		p := w.dial()
		errs, wait := sendTogether(t, p, order("a"), mq.Message{Topic: "no spaces"}, order("b"))
		wait()
		assert.NoError(t, errs[0])
		assert.ErrorIs(t, errs[1], mq.ErrInvalid)
		assert.NoError(t, errs[2])

		errs, wait = sendTogether(t, p, large, order("c"))
		require.ElementsMatch(t, []string{"a", "b", "c"}, w.stored("orders"))
		pass(time.Minute)
		_, err = w.broker.Purge(t.Context(), "narrow", nil)
		require.NoError(t, err)
		wait()
		require.Equal(t, []error{nil, nil}, errs)
		require.Len(t, w.stored("narrow"), 1)
	})
}

func TestCallThatCannotBeRepeatedSaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.dial()
		w.send("a", "b")
		p.once("Purge", loseAnswer, nil)
		n, err := p.Purge(t.Context(), "orders", nil)
		require.NoError(t, err)
		require.Equal(t, 2, n, "within a session, the first answer is kept")

		p.once("Purge", loseAnswer, func() {
			w.crash()
			w.send("kept")
		})
		_, err = p.Purge(t.Context(), "orders", nil)
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.Equal(t, []string{"kept"}, w.stored("orders"))
	})
}
