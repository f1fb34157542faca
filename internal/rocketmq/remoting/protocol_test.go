package remoting_test

import (
	"encoding/json"
	"hash/crc32"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
)

func TestRouteNamesTheAdvertisedAddressAndCreatesNothing(t *testing.T) {
	b, dial := start(t, &gateway.Options{Advertise: "127.0.0.1:9876"})
	p := dial()
	p.expect(0, 105, toOrders, "")
	p.expect(0, 14, ofOrders, "")
	p.expect(0, 30, ofOrders, "")
	_, err := b.Topic(t.Context(), "orders")
	require.ErrorIs(t, err, mq.ErrNotFound)

	p.expect(0, 17, fields{"topic": "orders", "writeQueueNums": "3", "perm": "4"}, "")
	require.Equal(t, `{"queueDatas":[{"brokerName":"pocketmq","readQueueNums":3,"writeQueueNums":3,"perm":4}],`+
		`"brokerDatas":[{"cluster":"DefaultCluster","brokerName":"pocketmq","brokerAddrs":{"0":"127.0.0.1:9876"}}]}`, p.expect(0, 105, toOrders, "").body)
}

func TestBinaryHeaderIsAnsweredInKind(t *testing.T) {
	_, dial := start(t, nil)
	p := dial()
	p.expect(0, 10, toOrders, "a")
	pairs := "\x00\x05topic\x00\x00\x00\x06orders" + "\x00\x07queueId\x00\x00\x00\x010"
	_, err := p.Write(framed(1, "\x00\x1e"+"\x00\x01\x91"+"\x00\x00\x00\x2a"+"\x00\x00\x00\x00"+"\x00\x00\x00\x00"+"\x00\x00\x00\x1f"+pairs, ""))
	require.NoError(t, err)
	encoding, header, _ := p.readRaw()
	require.EqualValues(t, 1, encoding)
	require.Equal(t, "\x00\x00"+"\x09\x01\x91"+"\x00\x00\x00\x2a"+"\x00\x00\x00\x01"+"\x00\x00\x00\x00"+"\x00\x00\x00\x0d"+"\x00\x06offset\x00\x00\x00\x011", string(header))
}

// These are requests that the Go client does not make.
func TestRequestsOfJavasClient(t *testing.T) {
	b, dial := start(t, nil)
	p := dial().join("one")
	p.post(frame{Code: 310, Flag: 2, body: "one-way", Fields: fields{"b": "orders", "e": "0", "f": "0", "i": "KEYS\x01k \x02__SHARDINGKEY\x01g\x02WAIT\x01true"}})
	p.expect(0, 310, fields{"b": "orders", "e": "0", "m": "true"}, batchEntry("a", "UNIQ_KEY\x01A1")+batchEntry("b", "UNIQ_KEY\x01B2"))
	require.Equal(t, mq.Message{Topic: "orders", Body: []byte("one-way"), Keys: []string{"k"}, Group: "g"}, b.Sent("orders")[0].Message)
	require.Equal(t, "0", p.expect(0, 31, ofOrders, "").Fields["offset"])
	p.expect(0, 46, nil, `{"subscriptionData":{"expressionType":"SQL92","subString":"a > 1"}}`)

	stored := []byte(p.expect(0, 361, pullFrom(2), "").body)
	require.Equal(t, []uint32{uint32(len(stored)), 0xDAA320A7, crc32.ChecksumIEEE([]byte("b")) & 0x7FFFFFFF},
		[]uint32{be.Uint32(stored), be.Uint32(stored[4:]), be.Uint32(stored[8:])})
	require.Contains(t, string(stored), "UNIQ_KEY\x01B2\x02")

	other := dial().join("two")
	p.expect(0, 35, fields{"clientID": "one", "consumerGroup": "billing"}, "")
	require.Equal(t, []string{"two"}, other.members())
}

func (p *peer) members() []string {
	p.t.Helper()
	var body struct{ ConsumerIDList []string }
	require.NoError(p.t, json.Unmarshal([]byte(p.expect(0, 38, ofOrders, "").body), &body))
	return body.ConsumerIDList
}

func TestClientWithoutHeartbeatKeepsTheFilterAndGetsNoQueues(t *testing.T) {
	b, dial := start(t, nil)
	stranger, member := dial(), dial()
	stranger.expect(24, 11, pullFrom(0), "")
	member.expect(0, 34, nil, heartbeat("one", "SQL92", "price > 5"))
	member.expect(0, 10, toOrders.with(fields{"properties": "price\x011"}), "cheap")
	member.expect(0, 35, ofOrders, "")

	require.Equal(t, "1", stranger.expect(20, 11, pullFrom(0), "").Fields["nextBeginOffset"])
	dial().expect(20, 11, pullFrom(0).with(fields{"sysFlag": "4", "subscription": "price > 5", "expressionType": "TAG"}), "")
	dial().expect(0, 15, ofOrders.with(fields{"commitOffset": "1"}), "")
	g, err := b.ConsumerGroup(t.Context(), "billing")
	require.NoError(t, err)
	require.Contains(t, g.Subscriptions, mq.Subscription{Topic: "orders", Filter: mq.SQL("price > 5"), Start: mq.Earliest()})

	member.expect(0, 34, nil, heartbeat("one", "SQL92", "price > 5"))
	require.Equal(t, []string{"one"}, member.members())
}

func TestUnrelatedFilterHoldsOnceAllMembersAgree(t *testing.T) {
	_, dial := start(t, nil)
	one, two := dial().join("one"), dial().join("two")
	two.expect(0, 34, nil, heartbeat("two", "TAG", "shipped"))
	one.expect(0, 34, nil, heartbeat("one", "TAG", "shipped"))
	require.Contains(t, one.expect(1, 34, nil, heartbeat("one", "TAG", "paid")).Remark, "another consumer")
	one.expect(1, 11, pullFrom(0), "")
	require.Equal(t, []string{"two"}, two.members())

	two.expect(0, 34, nil, heartbeat("two", "TAG", "paid"))
	require.Equal(t, []string{"one", "two"}, one.members())
	one.expect(0, 10, toOrders, "untagged")
	one.expect(20, 11, pullFrom(0), "")

	two.expect(0, 34, nil, `{"clientID":"two"}`)
	require.Equal(t, []string{"one"}, one.members())
}

func TestOldVersionStopsAtAMessageThatOnlyTheNewOneWants(t *testing.T) {
	_, dial := start(t, nil)
	old, updated := dial(), dial()
	old.expect(0, 34, nil, heartbeat("one", "TAG", "paid"))
	updated.expect(0, 34, nil, heartbeat("two", "TAG", "paid || refund"))
	old.expect(0, 10, toOrders.with(fields{"properties": "TAGS\x01refund"}), "refund")
	require.Equal(t, "0", old.expect(19, 11, pullFrom(0), "").Fields["nextBeginOffset"])
	require.Equal(t, "1", updated.expect(0, 11, pullFrom(0), "").Fields["nextBeginOffset"])
}

func TestOnlyAPullConsumerCommitsBackwards(t *testing.T) {
	_, dial := start(t, nil)
	push := dial().join("one")
	push.expect(0, 320, toOrders, batchEntry("a", "")+batchEntry("b", ""))
	commit := func(p *peer, offset string) string {
		p.expect(0, 15, ofOrders.with(fields{"commitOffset": offset}), "")
		return p.expect(0, 14, ofOrders, "").Fields["offset"]
	}
	require.Equal(t, []string{"2", "2", "1"}, []string{commit(push, "2"), commit(push, "1"), commit(dial(), "1")})
}

func TestTransactionEndsByEitherID(t *testing.T) {
	b, dial := start(t, nil)
	p, half := dial(), toOrders.with(fields{"sysFlag": "4"})
	p.expect(0, 10, half.with(fields{"properties": "UNIQ_KEY\x01A1"}), "named")
	id := p.expect(0, 10, half, "unnamed").Fields["transactionId"]
	for range 2 {
		p.expect(0, 37, fields{"msgId": "A1", "commitOrRollback": "8"}, "")
		p.expect(0, 37, fields{"transactionId": id, "commitOrRollback": "8"}, "")
	}
	require.Contains(t, p.expect(1, 37, fields{"msgId": "A1", "commitOrRollback": "12"}, "").Remark, "conflict")
	require.Len(t, b.Sent("orders"), 2)
}

func TestDeliveryTimeCountsFromTheClientsClock(t *testing.T) {
	b, dial := start(t, nil)
	b.Advance(24 * time.Hour)
	p := dial()
	p.expect(0, 10, toOrders.with(fields{"bornTimestamp": "5000", "properties": "TIMER_DELIVER_MS\x0165000"}), "in a minute")
	require.Len(t, b.Delayed("orders"), 1)
	require.WithinDuration(t, b.Now().Add(time.Minute), b.Delayed("orders")[0].DeliverAt, 0)
	p.expect(13, 10, toOrders.with(fields{"properties": "TIMER_DELIVER_MS\x019223372036854775807"}), "never")
}

func TestPriorityTravelsAsAProperty(t *testing.T) {
	const name = "_SYS_MSG_PRIORITY_"
	b, dial := start(t, &gateway.Options{Strict: true})
	_, err := b.DeclareConsumerGroup(t.Context(), "billing", nil)
	require.NoError(t, err)
	p := dial()
	p.expect(0, 17, fields{"topic": "orders", "writeQueueNums": "1", "attributes": "+message.type=PRIORITY"}, "")
	p.expect(0, 10, toOrders.with(fields{"properties": name + "\x013"}), "a")
	p.expect(0, 320, fields{"b": "orders", "e": "0"}, batchEntry("b", name+"\x019")+batchEntry("c", ""))
	for _, bad := range []string{"-1", "12", "high"} {
		require.Contains(t, p.expect(13, 10, toOrders.with(fields{"properties": name + "\x01" + bad}), "d").Remark, bad)
	}
	var priorities []int
	for _, r := range b.Sent("orders") {
		require.Empty(t, r.Properties)
		priorities = append(priorities, r.Priority)
	}
	require.Equal(t, []int{3, 9, 0}, priorities)
	pulled := p.join("one").expect(0, 11, pullFrom(0), "").body
	require.Equal(t, []string{name + "\x013", name + "\x019"}, regexp.MustCompile(name+"\x01.").FindAllString(pulled, -1))
}
