package remoting

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq"
)

// The properties in which RocketMQ carries a message's own fields.
const (
	propID            = "UNIQ_KEY"
	propTag           = "TAGS"
	propKeys          = "KEYS"
	propGroup         = "__SHARDINGKEY"
	propGoGroup       = "SHARDING_KEY"
	propDelayLevel    = "DELAY"
	propDelaySeconds  = "TIMER_DELAY_SEC"
	propDelayMillis   = "TIMER_DELAY_MS"
	propDeliverAt     = "TIMER_DELIVER_MS"
	propPriority      = "_SYS_MSG_PRIORITY_"
	propHalf          = "TRAN_MSG"
	propProducerGroup = "PGROUP"
	propFirstCheck    = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	propRetryTopic    = "RETRY_TOPIC"
	propOriginID      = "ORIGIN_MESSAGE_ID"
	propTransactionID = "__transactionId__"
)

// A request says whom to reply to, and its consumer has to be told in which cluster. Both are ordinary properties.
const propReplyTo, propCluster = "REPLY_TO_CLIENT", "CLUSTER"

// systemProperties are not stored as properties. A client that forwards a message sends many of them along.
var systemProperties = []string{
	propID, propTag, propKeys, propGroup, propGoGroup, propDelayLevel, propDelaySeconds, propDelayMillis, propDeliverAt,
	propPriority, propHalf, propProducerGroup, propFirstCheck, propRetryTopic, propOriginID, propTransactionID,
	"WAIT", "REAL_TOPIC", "REAL_QID", "MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", "RECONSUME_TIME",
	"MAX_RECONSUME_TIMES", "MSG_REGION", "TRACE_ON", "TRANSACTION_CHECK_TIMES", "TRAN_PREPARED_QUEUE_OFFSET",
}

const nameEnd, valueEnd = "\x01", "\x02"

// withoutSeparators stands a space in for each separator. The format has no escape, so a value that kept them would
// end early, and its rest would pass for other properties. The length stays, since it has only 15 bits on the wire.
var withoutSeparators = strings.NewReplacer(nameEnd, " ", valueEnd, " ")

// parseProperties skips what is no pair, as RocketMQ does.
func parseProperties(text string) map[string]string {
	properties := map[string]string{}
	for pair := range strings.SplitSeq(text, valueEnd) {
		if name, value, _ := strings.Cut(pair, nameEnd); name != "" && value != "" {
			properties[name] = value
		}
	}
	return properties
}

// outgoing turns a client's message into the broker's, but for its topic and queue.
func (r *request) outgoing(e entry, client record.Client) backend.Outgoing {
	p, own := e.properties, maps.Clone(e.properties)
	for _, name := range systemProperties {
		delete(own, name)
	}
	keys := strings.FieldsFunc(p[propKeys], func(r rune) bool { return r == ' ' })
	client.ID, client.Flag = p[propID], e.flag
	client.DelayLevel = int32(max(r.number(propDelayLevel, p[propDelayLevel], 32), 0))
	head := record.Header{
		Group: cmp.Or(p[propGroup], p[propGoGroup]), Tag: p[propTag], Keys: keys, Properties: own,
		Priority: r.number(propPriority, p[propPriority], 32),
	}
	m := backend.Outgoing{Head: head.Encode().WithClient(client), Body: e.body}

	level := mq.DelayLevel(int(client.DelayLevel))
	m.Delay = cmp.Or(level, r.duration(p, propDelaySeconds, time.Second), r.duration(p, propDelayMillis, time.Millisecond))
	if m.Delay == 0 {
		m.DeliverAt = int64(r.duration(p, propDeliverAt, time.Millisecond))
	}
	return m
}

func (r *request) duration(properties map[string]string, name string, unit time.Duration) time.Duration {
	return toDuration(r.number(name, properties[name], 64), unit)
}

// toDuration neither overflows nor goes below zero.
func toDuration(n int64, unit time.Duration) time.Duration {
	return time.Duration(min(max(n, 0), math.MaxInt64/int64(unit)) * int64(unit))
}

// propertiesOf returns a stored message's properties, with its own fields among them. It leaves room for those of a check.
func propertiesOf(m *backend.Record) (b []byte) {
	p, id, client := m.Payload, rocketmq.MessageID(m), m.Payload.Client()
	has := map[string]bool{}
	for name, value := range p.EachProperty() {
		b = appendProperty(b, string(name), withoutSeparators.Replace(string(value)))
		has[string(name)] = true
	}
	if has[propReplyTo] && !has[propCluster] {
		b = appendProperty(b, propCluster, rocketmq.ClusterName)
	}
	if client.Half {
		b = appendProperty(b, propTransactionID, id)
	}
	if client.Half || has[propTransactionID] {
		b = appendProperty(b, propHalf, "true")
	}
	b = appendProperty(b, propID, id)
	b = appendProperty(b, propTag, p.Field(record.Tag))
	b = appendProperty(b, propGroup, p.Field(record.Group))
	b = appendProperty(b, propGoGroup, p.Field(record.Group))
	if priority := p.Number(record.Priority); priority > 0 {
		b = appendProperty(b, propPriority, decimal(priority))
	}
	if p.Has(record.Dead) {
		b = appendProperty(appendProperty(b, propRetryTopic, p.DeadLetter().Topic), propOriginID, id)
	} else if client.DelayLevel > 0 {
		b = appendProperty(b, propDelayLevel, decimal(int(client.DelayLevel)))
	}
	if p.Has(record.DeliverAt) && !p.Has(record.Dead) {
		b = appendProperty(b, propDeliverAt, decimal(toMillis(p.Number(record.DeliverAt))))
	}
	const checkBytes = 384
	return appendProperty(b, propKeys, joinKeys(p, maxPropertyBytes-checkBytes-len(b)))
}

// joinKeys leaves out those that find no room. Only the spaces between thousands of keys can cause that.
func joinKeys(p record.Payload, room int) (joined []byte) {
	for key := range p.EachKey() {
		if len(joined)+len(key) > room {
			break
		}
		joined = append(append(joined, key...), ' ')
	}
	return bytes.TrimSuffix(joined, []byte(" "))
}

func appendProperty[T string | []byte](b []byte, name string, value T) []byte {
	if len(value) == 0 {
		return b
	}
	return append(append(append(append(b, name...), nameEnd...), value...), valueEnd...)
}

func toMillis(nanos int64) int64 { return nanos / int64(time.Millisecond) }
