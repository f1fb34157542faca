package remoting_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
)

func TestBodiesAreInflated(t *testing.T) {
	b, dial := start(t, nil)
	p, plain := dial(), strings.Repeat("order ", 10_000)
	for sysFlag, open := range map[string]func(io.Writer) io.WriteCloser{
		"257": func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		"513": func(w io.Writer) io.WriteCloser {
			z, _ := zstd.NewWriter(w)
			return z
		},
	} {
		compressed := func(text string) string {
			var body bytes.Buffer
			w := open(&body)
			_, _ = io.WriteString(w, text)
			require.NoError(t, w.Close())
			return body.String()
		}
		send := toOrders.with(fields{"sysFlag": sysFlag})
		require.Contains(t, p.expect(13, 10, send, compressed(strings.Repeat("x", 17<<20))).Remark, "inflates to more than")
		p.expect(0, 10, send, compressed(plain))
	}
	require.Equal(t, []string{plain, plain}, []string{string(b.Sent("orders")[0].Body), string(b.Sent("orders")[1].Body)})
}

func TestReplyReachesOnlyItsRequesterThroughAnyGateway(t *testing.T) {
	for _, strict := range []bool{false, true} {
		b, dial := start(t, &gateway.Options{Strict: strict})
		conn, err := net.Dial("tcp", gatewaytest.Start(t, b.Broker, nil))
		require.NoError(t, err)
		defer conn.Close()
		_, err = b.DeclareTopic(t.Context(), "orders", nil)
		require.NoError(t, err)
		replier, requesters := (&peer{Conn: conn, t: t}).join("replier"), map[string]*peer{"10.0.0.1@o'clock": dial(), "10.0.0.2@1": dial()}
		for id, p := range requesters {
			p.expect(0, 10, with("REPLY_TO_CLIENT", id, "CORRELATION_ID", "of "+id), "ping")
		}
		for _, m := range messagesIn(replier.expect(0, 11, pullFrom(0), "").body) {
			reply := with("REPLY_TO_CLIENT", m.properties["REPLY_TO_CLIENT"], "CORRELATION_ID", m.properties["CORRELATION_ID"])
			replier.expect(0, 325, fields{"b": "shop%" + m.properties["CLUSTER"] + "_REPLY_TOPIC", "e": "3", "i": reply["properties"]}, "pong")
		}
		for id, p := range requesters {
			f := p.read()
			require.Equal(t, []string{"326", "pong", "DefaultCluster_REPLY_TOPIC"}, []string{strconv.Itoa(f.Code), f.body, f.Fields["topic"]})
			require.Contains(t, f.Fields["properties"], "CORRELATION_ID\x01of "+id+"\x02")
		}
	}
}

func TestDelayedMessageKeepsItsLevelAndCanBeRecalled(t *testing.T) {
	b, dial := start(t, nil)
	p := dial()
	require.NotContains(t, p.expect(0, 10, toOrders.with(fields{"queueId": "1"}), "at once").Fields, "recallHandle")
	recall := toOrders.with(p.expect(0, 10, with("UNIQ_KEY", "A1", "TIMER_DELAY_SEC", "5"), "recalled").Fields)
	late := toOrders.with(p.expect(0, 10, with("UNIQ_KEY", "B2", "DELAY", "2"), "kept").Fields)
	require.Equal(t, "A1", p.expect(0, 370, recall, "").Fields["msgId"])
	b.Advance(5 * time.Second)
	p.expect(604, 370, late, "")

	got := messagesIn(p.join("one").expect(0, 11, pullFrom(0), "").body)
	require.Len(t, got, 1)
	require.Equal(t, []string{"kept", "2"}, []string{got[0].body, got[0].properties["DELAY"]})
}

func TestCommittedMessageIsMarkedAndCanBeSentOn(t *testing.T) {
	b, dial := start(t, nil)
	p := dial().join("one")
	p.expect(0, 10, with("UNIQ_KEY", "A1", "TRAN_MSG", "true", "PGROUP", "shop"), "paid")
	p.expect(0, 37, fields{"msgId": "A1", "commitOrRollback": "8"}, "")
	got := messagesIn(p.expect(0, 11, pullFrom(0), "").body)[0].properties
	require.Equal(t, map[string]string{"UNIQ_KEY": "A1", "TRAN_MSG": "true", "__transactionId__": "A1"}, got)
	require.Empty(t, b.Sent("orders")[0].Properties)

	p.expect(0, 10, with("UNIQ_KEY", "A1", "TRAN_MSG", "true", "__transactionId__", "A1").with(fields{"topic": "audit", "sysFlag": "4"}), "paid")
	require.Len(t, b.Sent("audit"), 1)
}

func TestPullIsNoLargerThanRocketMQs(t *testing.T) {
	_, dial := start(t, nil)
	p := dial().join("one")
	p.expect(0, 320, toOrders, strings.Repeat(batchEntry(strings.Repeat("x", 100), ""), 40))
	all := pullFrom(0).with(fields{"maxMsgNums": "100"})
	require.Len(t, messagesIn(p.expect(0, 11, all, "").body), 32)
	require.Len(t, messagesIn(p.expect(0, 11, all.with(fields{"maxMsgBytes": "1"}), "").body), 1)
}

func TestTagMayHaveABar(t *testing.T) {
	_, dial := start(t, nil)
	p := dial()
	p.expect(0, 34, nil, heartbeat("one", "TAG", "a|b || it's"))
	for _, tag := range []string{"a", "a|b", "it's"} {
		p.expect(0, 10, with("TAGS", tag), tag)
	}
	for _, pull := range []fields{pullFrom(0), litePull.with(fields{"subscription": "a|b || it's"})} {
		require.Equal(t, []string{"a|b", "it's"}, bodiesIn(p.expect(0, 11, pull, "").body))
	}
}

func TestLargestPropertiesFitAClientsMessage(t *testing.T) {
	b, dial := start(t, nil)
	p, value := dial().join("one"), strings.Repeat("v", 30<<10-1)
	p.expect(0, 10, with("p", value, "UNIQ_KEY", strings.Repeat("A", 128), "__SHARDINGKEY", strings.Repeat("g", 255)), "properties")
	_, err := b.NewProducer(&mq.ProducerOptions{}).Send(t.Context(), mq.Message{Topic: "orders", Keys: slices.Repeat([]string{"k"}, 30<<10)})
	require.NoError(t, err)
	require.Equal(t, value, messagesIn(p.expect(0, 11, pullFrom(0), "").body)[0].properties["p"])
	query := fields{"topic": "orders", "key": "k", "maxNum": "1", "beginTimestamp": "0", "endTimestamp": "9223372036854775807"}
	require.Regexp(t, "^(k )+k$", messagesIn(p.expect(0, 12, query, "").body)[0].properties["KEYS"])
}

func TestPullThatWaitsUnderAnOldFilterGetsNoMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		p, waiting := s.dial(), litePull.with(fields{"sysFlag": "6", "suspendTimeoutMillis": "20000"})
		p.post(frame{Code: 361, Fields: waiting})
		synctest.Wait()
		p.post(frame{Code: 361, Fields: waiting.with(fields{"subscription": "shipped", "queueId": "1"})})
		synctest.Wait()
		s.dial().expect(0, 10, with("TAGS", "shipped"), "a")
		require.Zero(t, timed(func() {
			f := p.response()
			require.Equal(t, []int{1, 19}, []int{f.Opaque, f.Code}, "the client would drop the message by its old tags")
			require.Equal(t, "0", f.Fields["nextBeginOffset"])
		}))
	})
}

func TestBrokerDividesQueuesAsClientsDo(t *testing.T) {
	b, dial := start(t, nil)
	_, err := b.DeclareTopic(t.Context(), "orders", &mq.TopicConfig{Queues: 5})
	require.NoError(t, err)
	members := map[string]*peer{"a": dial(), "b": dial(), "c": dial()}
	for name, p := range members {
		p.expect(0, 34, nil, edited(name, `"subscriptionDataSet":[`, `"subscriptionDataSet":[{"topic":"%RETRY%billing_orders"},`))
	}
	divide := func(topic, strategy string) map[string][]int {
		queues := map[string][]int{}
		for name, p := range members {
			var answer struct {
				MessageQueueAssignments []struct{ MessageQueue struct{ QueueID int } }
			}
			ask := fmt.Sprintf(`{"topic":%q,"consumerGroup":"billing","clientId":%q,"strategyName":%q}`, topic, name, strategy)
			require.NoError(t, json.Unmarshal([]byte(p.expect(0, 400, nil, ask).body), &answer))
			for _, a := range answer.MessageQueueAssignments {
				queues[name] = append(queues[name], a.MessageQueue.QueueID)
			}
		}
		return queues
	}
	require.Equal(t, map[string][]int{"a": {0, 1}, "b": {2, 3}, "c": {4}}, divide("orders", "AVG"))
	require.Equal(t, map[string][]int{"a": {0, 3}, "b": {1, 4}, "c": {2}}, divide("orders", "AVG_BY_CIRCLE"))
	require.Equal(t, map[string][]int{"a": {0}}, divide("%RETRY%billing", "AVG"))
	require.Empty(t, divide("%RETRY%billing_orders", "AVG"))
}

func TestMessagesAreFoundByKeyAndByEitherID(t *testing.T) {
	b, dial := start(t, nil)
	p, began := dial(), b.Now()
	require.Equal(t, "-1", p.expect(0, 32, ofOrders, "").Fields["timestamp"])
	p.expect(0, 10, with("UNIQ_KEY", "C3").with(fields{"topic": "other"}), "elsewhere")
	offsetID := p.expect(0, 10, with("UNIQ_KEY", "A1", "KEYS", "7 8"), "first").Fields["msgId"]
	b.Advance(time.Hour)
	p.expect(0, 10, with("UNIQ_KEY", "B2", "KEYS", "7"), "second")
	require.Equal(t, millis(began), p.expect(0, 32, ofOrders, "").Fields["timestamp"])

	query := fields{"topic": "orders", "key": "7", "maxNum": "32", "beginTimestamp": "0", "endTimestamp": "9223372036854775807"}
	find := func(f fields) []string { return bodiesIn(p.expect(0, 12, query.with(f), "").body) }
	require.Equal(t, []string{"first", "second"}, find(nil))
	require.Equal(t, []string{"first"}, find(fields{"maxNum": "1"}))
	require.Equal(t, []string{"first"}, find(fields{"endTimestamp": millis(began)}))
	require.Equal(t, []string{"second"}, find(fields{"beginTimestamp": millis(b.Now())}))
	require.Equal(t, []string{"second"}, find(fields{"key": "B2", "_UNIQUE_KEY_QUERY": "true", "endTimestamp": "1"}))
	p.expect(22, 12, query.with(fields{"key": "9"}), "")

	position, err := strconv.ParseInt(offsetID[16:], 16, 64)
	require.NoError(t, err)
	require.Equal(t, []string{"first"}, bodiesIn(p.expect(0, 33, fields{"offset": strconv.FormatInt(position, 10)}, "").body))
}
