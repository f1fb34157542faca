package remoting_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestQueueLockBelongsToAClientAndNotToItsConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		const queue = `{"topic":"orders","brokerName":"any","queueId":1}`
		call := func(code int, client string) (granted bool) {
			p := s.member(client)
			defer p.Close()
			body := p.expect(0, code, nil, `{"consumerGroup":"billing","clientId":"`+client+`","mqSet":[`+queue+`]}`).body
			return body == `{"lockOKMQSet":[`+queue+`]}`
		}
		lock := func(client string) bool {
			defer time.Sleep(time.Second) // until its consumer is closed
			return call(41, client)
		}
		require.True(t, lock("one"))
		call(42, "two")
		time.Sleep(50 * time.Second)
		require.False(t, lock("two"))
		require.True(t, lock("one"))
		call(42, "one")
		time.Sleep(time.Second)
		require.True(t, lock("two"))
		time.Sleep(58 * time.Second)
		require.False(t, lock("one"))
		time.Sleep(time.Second)
		require.True(t, lock("one"))
	})
}

// copyOf returns the send to a retry topic of a client that allows two retries, after so many failures.
func copyOf(group string, failures, reported int) fields {
	return with("UNIQ_KEY", "A1", "RETRY_TOPIC", "orders", "DELAY", strconv.Itoa(2+failures)).with(fields{
		"topic": "%RETRY%" + group, "reconsumeTimes": strconv.Itoa(reported), "maxReconsumeTimes": "2",
	})
}

func TestSendToTheRetryTopicIsASendBack(t *testing.T) {
	b, dial := start(t, nil)
	p := dial().join("one")
	p.expect(0, 10, with("UNIQ_KEY", "A1"), "poison")
	p.expect(0, 10, copyOf("billing", 2, 2), "poison")
	require.WithinDuration(t, b.Now().Add(30*time.Second), b.Delayed("%RETRY%billing")[0].DeliverAt, 0)
	require.Empty(t, b.DeadLetters("billing"))
}

func TestOrderlyConsumerThatGivesUpMakesADeadLetter(t *testing.T) {
	for version, reported := range map[string]int{"4.9.8": 2, "5.3.3": 3} {
		for _, namespace := range []string{"", "shop%"} {
			t.Run(version+" "+namespace, func(t *testing.T) {
				b, dial := start(t, nil)
				p, group, topic := dial(), namespace+"billing", namespace+"orders"
				p.expect(0, 34, nil, edited("one", "billing", group, "orders", topic))
				p.expect(0, 10, with("UNIQ_KEY", "A1").with(fields{"topic": topic}), "poison")
				p.expect(0, 10, copyOf(group, 3, reported), "poison")
				require.Equal(t, 3, b.RequireDeadLetter(group, mq.Message{Topic: topic, Body: []byte("poison")}).Dead.Attempts)
			})
		}
	}
}

func TestOrderlyConsumerGetsPastAMessageThatHasBeenPurged(t *testing.T) {
	b, dial := start(t, nil)
	p := dial().join("one")
	p.expect(0, 10, with("UNIQ_KEY", "A1"), "poison")
	_, err := b.Purge(t.Context(), "orders", nil)
	require.NoError(t, err)
	p.expect(17, 10, copyOf("billing", 2, 2), "poison")
	p.expect(0, 10, copyOf("billing", 3, 2), "poison")
	require.Equal(t, "poison", string(b.Sent(mq.DeadLetterTopic("billing"))[0].Body))
}

func TestGroupWithTheLongestNameRetries(t *testing.T) {
	b, dial := start(t, nil)
	p, group := dial(), strings.Repeat("g", 255)
	p.expect(0, 34, nil, edited("one", "billing", group, "PASSIVELY", "ACTIVELY"))
	p.expect(0, 10, toOrders, "a")
	pull := pullFrom(0).with(fields{"consumerGroup": group})
	first := messagesIn(p.expect(0, 11, pull, "").body)[0]
	p.expect(0, 36, fields{"group": group, "originTopic": "orders", "offset": strconv.FormatInt(first.position, 10)}, "")
	b.Advance(10 * time.Second)

	again := messagesIn(p.expect(0, 11, pull.with(fields{"topic": "%RETRY%" + group}), "").body)[0]
	require.Equal(t, []string{"orders", "a"}, []string{again.topic, again.body})
	p.expect(0, 36, fields{"group": group, "originTopic": "orders", "offset": strconv.FormatInt(again.position, 10), "delayLevel": "-1"}, "")
	require.Equal(t, 2, b.DeadLetters(group)[0].Dead.Attempts)
	require.Contains(t, p.expect(1, 34, nil, edited("one", "orders", mq.DeadLetterTopic(group))).Remark, "room for 127")
}
