package remoting_test

import (
	"bytes"
	"compress/zlib"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
)

func TestMalformedFrameCostsOnlyItsConnection(t *testing.T) {
	_, dial := start(t, nil)
	bystander := dial()
	for name, data := range map[string][]byte{
		"too short":           {0, 0, 0, 3},
		"too long":            {1, 0, 0, 0},
		"header beyond frame": {0, 0, 0, 8, 0, 0, 0, 5},
		"header too long":     {0, 255, 0, 0, 0, 254, 0, 0},
		"unknown encoding":    {0, 255, 0, 0, 2, 0, 0, 2},
		"no JSON":             framed(0, "{", ""),
		"number as a field":   framed(0, `{"extFields":{"queueId":1}}`, ""),
		"deep JSON":           framed(0, `{"x":`+strings.Repeat("[", 50_000), ""),
		"binary, cut short":   framed(1, "\x00\x69\x00", ""),
		"binary, long remark": framed(1, strings.Repeat("\x00", 13)+"\xff\xff\xff\xff", ""),
	} {
		t.Run(name, func(t *testing.T) {
			p := dial()
			p.t = t
			_, err := p.Write(data)
			require.NoError(t, err)
			p.requireDropped()
		})
		bystander.expect(0, 105, toOrders, "")
	}
}

func deflated(size int) string {
	var b bytes.Buffer
	w, _ := zlib.NewWriterLevel(&b, zlib.BestSpeed)
	_, _ = w.Write(make([]byte, size))
	_ = w.Close()
	return b.String()
}

func TestBadRequestIsRefusedWithItsCause(t *testing.T) {
	b, dial := start(t, nil)
	p := dial().join("one")
	withProperties := func(text string) fields { return toOrders.with(fields{"properties": text}) }
	compressed := toOrders.with(fields{"sysFlag": "1"})
	for _, c := range []struct {
		code, want  int
		fields      fields
		body, cause string
	}{
		{401, 3, toOrders, "", "401 is not supported"},
		{324, 13, toOrders, "", "REPLY_TO_CLIENT"},
		{370, 1, toOrders.with(fields{"recallHandle": "djEgb3JkZXJz"}), "", "not a recall handle"},
		{400, 1, nil, `{"strategyName":"CONSISTENT_HASH"}`, "use AVG"},
		{200, 1, nil, `{"groupName":"billing","retryMaxTimes":-1}`, "negative"},
		{200, 1, nil, `{"groupName":"idle","consumeEnable":false}`, "no subscription"},
		{222, 1, fields{"group": "billing", "topic": "orders", "timestamp": "9999999999999"}, "", "in the future"},
		{222, 24, fields{"group": "billing", "topic": "other", "timestamp": "0"}, "", "not found"},
		{208, 26, fields{"consumerGroup": "nobody"}, "", "not found"},
		{202, 17, fields{"topic": "other"}, "", "not found"},
		{33, 1, fields{"offset": "1024"}, "", "fits 0 messages"},
		{10, 13, nil, "", "has no topic"},
		{10, 13, toOrders.with(fields{"queueId": "4294967296"}), "", "queueId"},
		{10, 13, compressed, "plain", "cannot be read"},
		{10, 13, compressed, deflated(17 << 20), "inflates to more than"},
		{10, 13, compressed, deflated(5 << 20), "MaxBodyBytes"},
		{10, 13, toOrders.with(fields{"sysFlag": "1025"}), "", "use zlib"},
		{10, 13, toOrders.with(fields{"sysFlag": "257"}), "plain", "cannot be read"},
		{10, 13, toOrders.with(fields{"sysFlag": "513"}), "plain", "cannot be read"},
		{10, 13, toOrders.with(fields{"sysFlag": "513"}), "\x28\xb5\x2f\xfd\x00\x88\x01\x00\x00", "level up to 19"},
		{10, 13, withProperties("DELAY\x01soon"), "", "DELAY"},
		{10, 13, withProperties("TIMER_DELAY_SEC\x019223372036854775807"), "", "100 years"},
		{10, 13, withProperties("own\x01" + strings.Repeat("x", 31_000)), "", "limit"},
		{10, 13, toOrders.with(fields{"topic": "%RETRY%billing"}), "", "only a message that its group has received"},
		{320, 13, toOrders, "", "cut short"},
		{320, 13, toOrders, batchEntry("a", "") + "\x00", "message 1 of the batch is cut short"},
		{320, 13, toOrders, strings.Repeat(batchEntry("", ""), 1<<16+1), "the limit is 65536"},
		{320, 13, toOrders, batchEntry("a", "TRAN_MSG\x01true"), "transaction"},
		{37, 1, fields{"msgId": "AB", "commitOrRollback": "4"}, "", "commitOrRollback"},
		{37, 1, fields{"msgId": "AB", "commitOrRollback": "8"}, "", "not found"},
		{11, 1, pullFrom(-1), "", "negative"},
		{11, 1, pullFrom(0).with(fields{"queueId": "99"}), "", "no queue 99"},
		{15, 1, ofOrders.with(fields{"commitOffset": "7"}), "", "beyond"},
		{30, 1, ofOrders.with(fields{"queueId": "-1"}), "", "no queue -1"},
		{36, 17, fields{"group": "billing", "originTopic": "orders", "offset": "1024"}, "", "not found"},
		{36, 1, fields{"group": "billing", "originTopic": "orders", "offset": "-1"}, "", "no queue"},
		{38, 1, fields{"consumerGroup": "other"}, "", "no heartbeat"},
		{34, 1, nil, "[", "JSON"},
		{34, 1, nil, "{}", "clientID"},
		{34, 1, nil, strings.Repeat(" ", 1<<20+1), "limit"},
		{34, 1, nil, `{"clientID":"one","producerDataSet":[` + strings.Repeat("{},", 256) + "{}]}", "256 groups"},
		{46, 23, nil, `{"subscriptionData":{"expressionType":"SQL92","subString":"a LIKE 'b'"}}`, "LIKE"},
		{34, 23, nil, heartbeat("one", "SQL92", "price >"), ""},
		{17, 1, fields{"topic": "closed", "writeQueueNums": "1", "perm": "0"}, "", "perm 0"},
		{105, 17, fields{"topic": "no spaces"}, "", "use letters"},
	} {
		require.Contains(t, p.expect(c.want, c.code, c.fields, c.body).Remark, c.cause)
	}
	require.Empty(t, b.Sent("orders"))
	require.Empty(t, b.Delayed("orders"))
}

func TestConnectionHasLimits(t *testing.T) {
	_, dial := start(t, nil)
	p := dial().join("one")
	for range 4096 {
		p.post(frame{Code: 11, Fields: waitingPull(0, 0)})
	}
	require.Contains(t, p.expect(14, 11, waitingPull(0, 0), "").Remark, "4096 open pulls")
	dial().join("two").expect(19, 11, pullFrom(0), "")

	p = dial()
	for i := range 257 {
		name, consumer, producer := fmt.Sprint("group-", i), 0, 0
		if i == 256 {
			consumer, producer = 1, 13
		}
		p.expect(consumer, 15, fields{"consumerGroup": name, "topic": "other", "queueId": "0", "commitOffset": "0"}, "")
		p.expect(producer, 10, fields{"producerGroup": name, "topic": "other", "sysFlag": "4"}, "half")
	}
}

func TestSignatureCoversFieldsAndBody(t *testing.T) {
	sign := func(secret, text string) string {
		mac := hmac.New(sha1.New, []byte(secret))
		mac.Write([]byte(text))
		return base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	b, dial := start(t, &gateway.Options{Credentials: map[string]string{"key": "sesame"}})
	p, signed := dial(), fields{"AccessKey": "key", "topic": "orders", "Signature": sign("sesame", "keyordersbody")}
	for _, code := range []int{10, 11, 17, 34, 105, 206, 215, 999} {
		p.expect(16, code, toOrders, "body")
	}
	p.expect(16, 10, signed, "other")
	p.expect(16, 10, signed.with(fields{"topic": "other"}), "body")
	p.expect(16, 10, signed.with(fields{"b": "other"}), "body")
	p.expect(16, 10, signed.with(fields{"AccessKey": "nobody", "Signature": sign("", "nobodyordersbody")}), "body")
	require.Empty(t, b.Sent("orders"))

	p.expect(0, 10, signed, "body")
	p.expect(0, 10, signed.with(fields{"SecurityToken": "token"}), "body")
	p.expect(0, 10, signed.with(fields{"SecurityToken": "token", "Signature": sign("sesame", "keytokenordersbody")}), "body")
	p.expect(16, 10, toOrders, "body")

	_, dial = start(t, nil)
	dial().expect(0, 10, signed, "nobody checks")
}

func TestStrictProfile(t *testing.T) {
	b, dial := start(t, &gateway.Options{Strict: true})
	p := dial()
	p.expect(17, 105, toOrders, "")
	p.expect(17, 105, fields{"topic": "TBW102"}, "")
	p.expect(17, 10, toOrders, "a")
	p.expect(0, 105, fields{"topic": "%RETRY%billing"}, "")

	p.expect(0, 17, fields{"topic": "orders", "writeQueueNums": "2", "attributes": "+message.type=DELAY"}, "")
	p.expect(26, 34, nil, heartbeat("one", "TAG", "*"))
	p.expect(13, 10, toOrders, "not delayed")
	p.expect(13, 10, toOrders.with(fields{"properties": "TIMER_DELAY_SEC\x0186401"}), "a")
	p.expect(0, 10, toOrders.with(fields{"properties": "TIMER_DELAY_SEC\x0186400"}), "a")

	_, err := b.DeclareConsumerGroup(t.Context(), "billing", &mq.ConsumerGroupConfig{})
	require.NoError(t, err)
	p.expect(19, 11, pullFrom(0), "")
	require.Contains(t, p.expect(1, 34, nil, heartbeat("one", "SQL92", "a != 1")).Remark, "strict profile")
}
