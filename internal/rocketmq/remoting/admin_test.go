package remoting_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/mqtest"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestClusterHasOneBrokerAtTheGatewaysAddress(t *testing.T) {
	_, dial := start(t, &gateway.Options{Advertise: "127.0.0.1:9876"})
	require.JSONEq(t, `{"clusterAddrTable":{"DefaultCluster":["pocketmq"]},"brokerAddrTable":{"pocketmq":
		{"cluster":"DefaultCluster","brokerName":"pocketmq","brokerAddrs":{"0":"127.0.0.1:9876"}}}}`, dial().expect(0, 106, nil, "").body)
}

func TestRatesAreMeasured(t *testing.T) {
	inBubble(t, func(t *testing.T, s piped) {
		admin, p := s.dial(), s.member("one")
		admin.post(frame{Code: 28})
		time.Sleep(100 * time.Millisecond)
		p.expect(0, 320, toOrders, batchEntry("a", "")+batchEntry("b", ""))
		p.expect(0, 11, pullFrom(1), "")
		status := admin.response().body
		require.Contains(t, status, `"putTps":"8.00"`)
		require.Contains(t, status, `"getTransferredTps":"4.00"`)
		require.Contains(t, admin.expect(0, 208, ofOrders, "").body, `"consumeTps":4.00`)
		require.Contains(t, admin.expect(0, 315, fields{"statsName": "GROUP_GET_NUMS", "statsKey": "orders@billing"}, "").body, `"statsMinute":{"tps":4}`)
		time.Sleep(time.Minute)
		require.Contains(t, admin.expect(0, 202, ofOrders, "").body, `"topicPutTps":0.00`)
	})
}

func TestTopicsAndGroupsAreManaged(t *testing.T) {
	b, dial := start(t, nil)
	p := dial()
	config := func() mq.ConsumerGroupConfig {
		g, err := b.ConsumerGroup(t.Context(), "billing")
		require.NoError(t, err)
		return g.Config
	}
	p.expect(0, 17, fields{"topic": "orders", "writeQueueNums": "2", "attributes": "+message.type=FIFO"}, "")
	const orders = `{"topicName":"orders","readQueueNums":2,"writeQueueNums":2,"perm":6,"attributes":{"message.type":"FIFO"}}`
	require.JSONEq(t, orders, p.expect(0, 351, toOrders, "").body)
	require.JSONEq(t, `{"topicConfigTable":{"orders":`+orders+`}}`, p.expect(0, 21, nil, "").body)

	p.expect(0, 200, nil, `{"groupName":"billing","retryMaxTimes":3,"consumeEnable":true}`)
	require.Equal(t, 4, config().MaxAttempts)
	require.Equal(t, mq.OrderNone, config().Order)
	p.expect(0, 200, nil, `{"groupName":"billing","consumeMessageOrderly":true,"groupRetryPolicy":
		{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":1000,"max":5000,"multiplier":3}}}`)
	require.Equal(t, []time.Duration{time.Second, 3 * time.Second, 5 * time.Second}, config().Backoff)
	require.Equal(t, mq.OrderByGroup, config().Order)
	before := config()
	p.expect(0, 200, nil, p.expect(0, 352, fields{"group": "billing"}, "").body)
	require.Equal(t, before, config(), "what is reported can be given back")

	require.NoError(t, b.Subscribe(t.Context(), "billing", mq.Subscription{Topic: "orders"}))
	require.JSONEq(t, `{"groupList":["billing"]}`, p.expect(0, 300, toOrders, "").body)
	require.JSONEq(t, `{"topicList":["%RETRY%billing","orders"]}`, p.expect(0, 206, nil, "").body)
	p.expect(0, 200, nil, `{"groupName":"billing","consumeEnable":false}`)
	require.Contains(t, p.expect(0, 201, nil, "").body, `"consumeEnable":false`)

	p.expect(0, 207, fields{"groupName": "billing"}, "")
	p.expect(0, 215, fields{"topic": "%RETRY%billing"}, "")
	p.expect(0, 102, fields{"namespace": "ORDER_TOPIC_CONFIG", "key": "%RETRY%billing"}, "")
	p.expect(26, 352, fields{"group": "billing"}, "")
}

const queueZero = `{"topic":"orders","brokerName":"pocketmq","queueId":0}:`

func TestProgressIsShownForGroupsOfBothKinds(t *testing.T) {
	b, dial := start(t, nil)
	p, first := dial().join("one"), millis(b.Now())
	p.expect(0, 10, toOrders, "a")
	b.Advance(0)
	p.expect(0, 15, ofOrders.with(fields{"commitOffset": "1"}), "")
	b.Advance(time.Second)
	p.expect(0, 320, toOrders, batchEntry("b", "")+batchEntry("c", ""))
	c, err := b.NewSimpleConsumer(t.Context(), "audit", mq.Subscription{Topic: "orders"}, nil)
	require.NoError(t, err)
	got, err := c.Receive(t.Context(), &mq.ReceiveOptions{Max: 2})
	require.NoError(t, err)
	require.NoError(t, c.Ack(t.Context(), got[0]))

	admin := dial()
	require.Contains(t, admin.expect(0, 202, toOrders, "").body, queueZero+`{"minOffset":0,"maxOffset":3,"lastUpdateTimestamp":`+millis(b.Now())+`},{`)
	for _, group := range []string{"billing", "audit"} {
		require.Contains(t, admin.expect(0, 208, fields{"consumerGroup": group}, "").body,
			queueZero+`{"brokerOffset":3,"consumerOffset":1,"pullOffset":1,"lastTimestamp":`+first+`}`)
	}
	require.Equal(t, []string{"one"}, p.members())
}

func TestGroupIsReset(t *testing.T) {
	b, dial := start(t, nil)
	p, admin := dial(), dial()
	p.expect(0, 34, nil, edited("one", "PASSIVELY", "ACTIVELY"))
	p.expect(0, 10, toOrders, "a")
	b.Advance(time.Hour)
	p.expect(0, 10, toOrders, "b")
	for _, c := range []struct {
		ask  fields
		want int
	}{
		{fields{"timestamp": millis(b.Now()), "isForce": "false"}, 0},
		{fields{"timestamp": millis(b.Now())}, 1},
		{fields{"timestamp": "-1"}, 2},
		{fields{"timestamp": millis(b.Now()), "isForce": "false"}, 1},
		{fields{"timestamp": "0"}, 0},
		{fields{"timestamp": millis(b.Now().Add(time.Minute))}, 2},
		{fields{"timestamp": "0", "queueId": "0", "offset": "1"}, 1},
	} {
		answer := admin.expect(0, 222, fields{"group": "billing", "topic": "orders", "isForce": "true", "offset": "-1"}.with(c.ask), "")
		require.Contains(t, answer.body, fmt.Sprint(queueZero, c.want, ","), c.ask)
	}
	require.Equal(t, "1", p.expect(21, 11, pullFrom(2), "").Fields["nextBeginOffset"])
}

func TestConnectionsAreListed(t *testing.T) {
	b, dial := start(t, nil)
	p, admin := dial(), dial()
	admin.expect(206, 203, ofOrders, "")
	_, err := p.Write(framed(0, `{"code":34,"language":"JAVA","version":409}`, edited("one", `"*"`, `"paid"`, `"clientID"`, `"producerDataSet":[{"groupName":"shop"}],"clientID"`)))
	require.NoError(t, err)
	require.Zero(t, p.response().Code)
	_, err = b.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: "refunds"}, &mq.SimpleOptions{Name: "worker"})
	require.NoError(t, err)

	one := fmt.Sprintf(`{"clientId":"one","clientAddr":%q,"language":"JAVA","version":409}`, p.LocalAddr())
	require.JSONEq(t, `{"connectionSet":[`+one+`]}`, admin.expect(0, 204, toOrders, "").body)
	consumers := admin.expect(0, 203, ofOrders, "").body
	require.Contains(t, consumers, `[`+one+`,{"clientId":"worker","clientAddr":"unknown"`)
	require.Contains(t, consumers, `"orders":{"topic":"orders","subString":"paid","expressionType":"TAG","tagsSet":["paid"]}`)

	p.expect(0, 35, toOrders, "")
	admin.expect(1, 204, toOrders, "")
}

func TestAllAddressesAreOneGateway(t *testing.T) {
	s, err := gateway.Listen(mqtest.New(t, nil).Broker, "127.0.0.1:0", &gateway.Options{AlsoListen: []string{"127.0.0.1:0"}, Advertise: "localhost"})
	require.NoError(t, err)
	defer s.Close()
	var peers []*peer
	for _, addr := range s.Addrs() {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		defer conn.Close()
		p := &peer{Conn: conn, t: t}
		require.Contains(t, p.expect(0, 105, toOrders, "").body, fmt.Sprintf(`"localhost:%d"`, conn.RemoteAddr().(*net.TCPAddr).Port))
		peers = append(peers, p)
	}
	peers[1].expect(0, 34, nil, edited("one", `"messageModel"`, `"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","messageModel"`))
	consumers := peers[0].expect(0, 203, ofOrders, "").body
	require.Contains(t, consumers, fmt.Sprintf(`"clientAddr":%q`, peers[1].LocalAddr()))
	require.Contains(t, consumers, `"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET"`)
}

func TestTheStartOfAConsumerElsewhereIsLeftOut(t *testing.T) {
	b, dial := start(t, nil)
	_, err := b.NewSimpleConsumer(t.Context(), "billing", mq.Subscription{Topic: "orders"}, &mq.SimpleOptions{Name: "worker"})
	require.NoError(t, err)
	require.NotContains(t, dial().expect(0, 203, ofOrders, "").body, "consumeFromWhere")
}

// unreadableTopics is a backend that cannot look a topic up.
type unreadableTopics struct{ backend.Backend }

func (unreadableTopics) Topic(context.Context, string) (backend.Topic, error) {
	return backend.Topic{}, errors.New("the disk has failed")
}

func TestDeletingARetryTopicReportsAFailedLookUp(t *testing.T) {
	inBubbleOn(t, memstore.New(), nil, func(t *testing.T, s piped) {
		s.host.Backend = unreadableTopics{s.host.Backend}
		require.Contains(t, s.dial().expect(1, 215, fields{"topic": "%RETRY%billing"}, "").Remark, "the disk has failed")
	})
}
