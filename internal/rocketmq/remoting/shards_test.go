package remoting_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
)

// The versions of Java's client, as its requests number them.
const java494, java498, java500, java510 = 401, 409, 413, 433

// sharded is a node with three shards, and its gateway.
type sharded struct {
	*mq.Broker
	t    *testing.T
	addr string
}

func startSharded(t *testing.T, opts *gateway.Options) sharded {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	n, err := cluster.Open(t.TempDir(), cluster.Config{
		ID: "a", Peers: map[string]string{"a": l.Addr().String()}, Shards: 3, ElectionTimeout: 100 * time.Millisecond,
		Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler)},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return sharded{n.Broker(), t, gatewaytest.Start(t, n.Broker(), opts)}
}

func (s sharded) dial(language string, version int) *peer {
	conn, err := net.Dial("tcp", s.addr)
	require.NoError(s.t, err)
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	s.t.Cleanup(func() { _ = conn.Close() })
	return &peer{Conn: conn, t: s.t, language: language, version: version}
}

// declare returns the name of the broker for each queue's shard.
func (s sharded) declare(queues, shards int) (brokers []string) {
	topic, err := s.DeclareTopic(s.t.Context(), "orders", &mq.TopicConfig{Queues: queues, Shards: shards})
	require.NoError(s.t, err)
	for _, q := range topic.Queues {
		brokers = append(brokers, "pocketmq-"+strconv.Itoa(q.Shard))
	}
	return brokers
}

func (s sharded) queueOf(body string) int {
	for r, err := range s.Browse(s.t.Context(), "orders", nil) {
		require.NoError(s.t, err)
		if string(r.Body) == body {
			return r.QueueID
		}
	}
	return -1
}

// route has each broker as "name read/write", and the list for producers.
func (p *peer) route(topic string) (brokers []string, sendTo string) {
	var route struct {
		QueueDatas []struct {
			BrokerName                    string
			ReadQueueNums, WriteQueueNums int
		}
		OrderTopicConf string
	}
	body := p.expect(0, 105, fields{"topic": topic}, "").body
	require.NoError(p.t, json.Unmarshal([]byte(body), &route))
	for _, q := range route.QueueDatas {
		brokers = append(brokers, fmt.Sprintf("%s %d/%d", q.BrokerName, q.ReadQueueNums, q.WriteQueueNums))
		require.Contains(p.t, body, fmt.Sprintf(`"brokerName":%q,"brokerAddrs":{"0":%q}`, q.BrokerName, p.RemoteAddr()))
	}
	return brokers, route.OrderTopicConf
}

func (p *peer) requireRoute(topic string, want ...string) {
	p.t.Helper()
	brokers, _ := p.route(topic)
	require.Equal(p.t, want, brokers)
}

func on(broker string, queue int) fields {
	return fields{"bname": broker, "queueId": strconv.Itoa(queue)}
}

func asKey(broker string, queue int) string {
	return fmt.Sprintf(`{"topic":"orders","brokerName":%q,"queueId":%d}`, broker, queue)
}

func TestOnlyClientsThatNameBrokersAreShownSeveral(t *testing.T) {
	s := startSharded(t, nil)
	names := s.declare(2, 3)
	for _, version := range []int{java498, java510} {
		p := s.dial("JAVA", version)
		p.requireRoute("orders", "pocketmq 6/2", names[2]+" 0/2", names[4]+" 0/2")
		p.requireRoute("%RETRY%billing", "pocketmq 3/3")
		p.requireRoute("%DLQ%billing", "pocketmq 3/3")
		require.Contains(t, p.expect(0, 106, nil, "").body, `["pocketmq","pocketmq-0","pocketmq-1","pocketmq-2"]`)
	}
	for _, p := range []*peer{s.dial("JAVA", java494), s.dial("JAVA", java500), s.dial("CPP", java510), s.dial("GO", 317)} {
		p.requireRoute("orders", "pocketmq 6/6")
		body := fmt.Sprint(p.language, p.version)
		require.Equal(t, "5", p.expect(0, 10, toOrders.with(on("", 5)), body).Fields["queueId"])
		require.Equal(t, 5, s.queueOf(body))
	}
	list := fmt.Sprintf("pocketmq:2;%s:2;%s:2", names[2], names[4])
	for p, want := range map[*peer]string{s.dial("GO", 317): list, s.dial("JAVA", java498): list, s.dial("JAVA", java500): ""} {
		_, sendTo := p.route("orders")
		require.Equal(t, want, sendTo)
	}
}

func TestEachRequestReachesItsBrokersQueue(t *testing.T) {
	s := startSharded(t, nil)
	names := s.declare(2, 3)
	p, last := s.dial("JAVA", java498).join("one"), on(names[5], 1)
	sent := p.expect(0, 310, fields{"a": "shop", "b": "orders", "e": "1", "n": names[5], "i": "UNIQ_KEY\x01A1\x02"}, "last")
	require.Equal(t, "1", sent.Fields["queueId"])
	require.Equal(t, 5, s.queueOf("last"))
	require.Equal(t, "1", p.offset(30, ofOrders.with(last)))
	require.Equal(t, "0", p.offset(30, ofOrders.with(on("pocketmq", 1))))
	p.expect(19, 11, pullFrom(0).with(on(names[3], 1)), "")

	pulled := p.expect(0, 11, pullFrom(0).with(last), "").body
	require.Equal(t, []string{"last"}, bodiesIn(pulled))
	require.EqualValues(t, 1, be.Uint32([]byte(pulled[12:])), "the message's queue")
	position := strconv.FormatInt(messagesIn(pulled)[0].position, 10)
	require.Equal(t, []string{"last"}, bodiesIn(p.expect(0, 33, fields{"offset": position}, "").body))
	require.Equal(t, []string{"last"}, bodiesIn(p.expect(0, 11, pullFrom(0).with(on("pocketmq", 5)), "").body))

	p.expect(0, 15, ofOrders.with(last).with(fields{"commitOffset": "1"}), "")
	require.Equal(t, "1", p.offset(14, ofOrders.with(last)))
	require.Equal(t, "0", p.offset(14, ofOrders.with(on(names[3], 1))))
	require.Contains(t, p.expect(0, 208, ofOrders, "").body, asKey("pocketmq", 5)+`:{"brokerOffset":1,"consumerOffset":1,`)
	require.Contains(t, p.expect(0, 202, ofOrders, "").body, asKey("pocketmq", 5)+`:{"minOffset":0,"maxOffset":1,`)
	require.Contains(t, p.expect(0, 222, fields{"group": "billing", "topic": "orders", "timestamp": "0"}, "").body, asKey("pocketmq", 5)+":0")

	for _, missing := range []fields{on(names[5], 2), on(names[0], 0), on("pocketmq-9", 0)} {
		p.expect(17, 10, toOrders.with(missing), "nowhere")
		p.expect(17, 11, pullFrom(0).with(missing), "")
	}
}

func TestAQueueHasOneLockUnderBothOfItsNames(t *testing.T) {
	s := startSharded(t, nil)
	names := s.declare(2, 3)
	lock := func(p *peer, client, queues string) string {
		return p.expect(0, 41, nil, fmt.Sprintf(`{"consumerGroup":"billing","clientId":%q,"mqSet":[%s]}`, client, queues)).body
	}
	newer, older := s.dial("JAVA", java498).join("a"), s.dial("JAVA", java494).join("b")
	require.JSONEq(t, `{"lockOKMQSet":[`+asKey(names[3], 1)+`]}`, lock(newer, "a", asKey(names[3], 1)+","+asKey(names[3], 2)))
	require.JSONEq(t, `{"lockOKMQSet":[`+asKey("pocketmq", 1)+`]}`, lock(older, "b", asKey("pocketmq", 1)+","+asKey("pocketmq", 3)))
}

func TestNoQueueChangesItsName(t *testing.T) {
	s := startSharded(t, nil)
	s.declare(2, 1)
	p := s.dial("JAVA", java510)
	p.requireRoute("orders", "pocketmq 2/2")
	p.expect(0, 10, toOrders.with(on("pocketmq", 1)), "first")

	names := s.declare(2, 2)
	p.requireRoute("orders", "pocketmq 4/2", names[2]+" 0/2")
	p.expect(0, 10, toOrders.with(on(names[2], 1)), "second")

	s.declare(3, 2)
	p.requireRoute("orders", "pocketmq 6/2", names[0]+" 0/1", names[2]+" 0/3")
	p.expect(0, 10, toOrders.with(on(names[0], 0)), "third")
	p.expect(0, 10, toOrders.with(on(names[2], 2)), "fourth")
	require.Equal(t, []int{1, 3, 4, 5}, []int{s.queueOf("first"), s.queueOf("second"), s.queueOf("third"), s.queueOf("fourth")})

	// mqadmin's updateTopicPerm repeats the first count in the route.
	p.expect(0, 17, fields{"topic": "orders", "writeQueueNums": "2", "perm": "4"}, "")
	p.requireRoute("orders", "pocketmq 6/2", names[0]+" 0/1", names[2]+" 0/3")

	s.declare(1, 2)
	p.requireRoute("orders", "pocketmq 6/1", names[2]+" 0/1")
	for body, queue := range map[string]fields{"first": on("pocketmq", 1), "second": on(names[2], 1), "third": on(names[0], 0), "fourth": on(names[2], 2)} {
		require.Equal(t, []string{body}, bodiesIn(p.expect(0, 11, pullFrom(0).with(queue).with(fields{"sysFlag": "4", "subscription": "*"}), "").body))
	}
}

func TestARetiredQueueBetweenOthersIsEmpty(t *testing.T) {
	s := startSharded(t, nil)
	s.declare(2, 2)
	s.declare(1, 2)
	p := s.dial("JAVA", java494).join("one")
	p.requireRoute("orders", "pocketmq 3/4")
	require.Equal(t, "0", p.offset(14, ofOrders.with(on("", 1))))
	p.expect(19, 11, pullFrom(0).with(on("", 1)), "")
	require.Equal(t, "2", p.expect(0, 10, toOrders.with(on("", 3)), "moved").Fields["queueId"])
}

func TestStrictModeKeepsTheBrokers(t *testing.T) {
	s := startSharded(t, &gateway.Options{Strict: true})
	names := s.declare(2, 2)
	p := s.dial("JAVA", java498)
	p.expect(0, 10, toOrders.with(on(names[3], 1)), "last")
	require.Equal(t, 3, s.queueOf("last"))
	p.expect(26, 34, nil, heartbeat("one", "TAG", "*"))
}
