package suite_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// lines returns those that have a text.
func (l *logText) lines(text string) (found []string) {
	pass(0)
	for line := range strings.Lines(l.String()) {
		if strings.Contains(line, text) {
			found = append(found, line)
		}
	}
	return found
}

func TestFailuresAreLoggedSparinglyAndWithoutBodies(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := r.captureLog()
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 3, Backoff: []time.Duration{time.Second}})
		first := r.send("secret")[0]
		r.push(mq.PushOptions{}, func(_ context.Context, d *mq.Delivery) error { return errors.New("cannot read " + string(d.Body)) })
		pass(5 * time.Second)
		r.send(series("secret %d", 100)...)
		pass(5 * time.Second)
		for _, text := range []string{"dead letter", "failing"} {
			lines := log.lines(text)
			require.Len(t, lines, 5)
			require.Contains(t, lines[0], "group="+group+" topic="+topic)
			require.Contains(t, lines[0], "id="+string(first.ID))
		}
		require.NotContains(t, log.String(), "secret")
	})
}

func TestExpiredLeasesAndDroppedMessagesAreLogged(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := r.captureLog()
		r.declareTopic(mq.TopicConfig{MaxAge: time.Minute})
		id := string(r.send("a")[0].ID)
		r.simple().next()
		pass(2 * time.Minute)
		require.Contains(t, log.lines("timed out")[0], id)
		require.Contains(t, log.lines("dropped")[0], "limit=MaxAge messages=1 id="+id)
	})
}

func TestMessagesThatNobodyReadsAreLogged(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := r.captureLog()
		r.simpleIn("slow", everything)
		require.NoError(t, r.simpleIn("choosy", tagged("rare")).Close())
		c := r.simple()
		r.send("a")
		r.sendTo("typo", "b")
		pass(4 * time.Minute)
		require.NoError(t, c.Close())
		require.Empty(t, log.lines("WARN"))
		pass(2 * time.Minute)
		require.Len(t, log.lines("WARN"), 1)
		require.Contains(t, log.lines("no group subscribes")[0], "topic=typo messages=1")
		pass(4 * time.Minute)
		require.Len(t, log.lines("WARN"), 2)
		require.Contains(t, log.lines("no consumer")[0], "group="+group)
	})
}

func TestFilterThatMatchesNothingAndTransactionWithoutACheckerAreLogged(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		log := r.captureLog()
		r.pushIn(group, tagged("piad"), mq.PushOptions{}, failing())
		r.sendTagged("paid")
		p := r.txProducer(answering(mq.TxUnknown))
		r.prepareOn(p, msg("half"))
		require.NoError(t, p.Close())
		pass(10 * time.Minute)
		require.Contains(t, log.lines("matched none")[0], "filter=piad")
		require.Len(t, log.lines("has a checker"), 1)
	})
}

func TestFullTopicNamesWhoHoldsItsSpace(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{MaxBytes: 1000})
		large := mq.Message{Topic: topic, Body: make([]byte, 600)}
		r.sendMessages(large)
		require.ErrorContains(t, r.offer(large), "no group subscribes")
		require.NoError(t, r.simpleIn("forgotten", everything).Close())
		r.simple().drain()
		require.ErrorContains(t, r.offer(large), `group "forgotten" is furthest behind, and has no consumer`)
	})
}

func TestTopicThatIsOnlyBroadcastHonoursRetention(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Retention: time.Minute})
		r.send("before any")
		for _, body := range []string{"first", "second"} {
			p := r.push(mq.PushOptions{Broadcast: true}, failing())
			r.send(body)
			pass(time.Second)
			require.NoError(t, p.stop())
			r.send("after " + body)
			interrupt()
		}
		pass(3 * time.Minute)
		require.Equal(t, []string{"before any", "after second"}, bodies(r.simple().drain()))
	})
}

func TestInstantRetriesLeaveHalfOfTheDeliveries(t *testing.T) {
	suiteEach(t, map[string]string{"unordered": "good %d", "one message group": "A:good %d"}, func(t *testing.T, r *rig, format string) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1000, Backoff: []time.Duration{0}})
		r.send(series("bad %d", 10)...)
		c := r.simple()
		for _, d := range c.ready() {
			c.nack(d, errBoom)
		}
		r.send(series(format, 30)...)
		good := 0
		for range 40 {
			if d := c.next(); strings.Contains(string(d.Body), "bad") {
				c.nack(d, errBoom)
			} else {
				c.ack(d)
				good++
			}
		}
		require.Equal(t, 20, good)
	})
}
