package rules

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// reservedProperties are the names under which RocketMQ carries a message's own fields.
var reservedProperties = []string{
	"TAGS", "KEYS", "UNIQ_KEY", "DELAY", "TIMER_DELIVER_MS", "TRAN_MSG", "PGROUP",
	"RETRY_TOPIC", "REAL_TOPIC", "ORIGIN_MESSAGE_ID", "__SHARDINGKEY", "_SYS_MSG_PRIORITY_",
}

// CheckBatch checks the size and the content of messages.
func CheckBatch(messages []backend.Outgoing, maxBodyBytes int) error {
	if err := backend.CheckBatchLength(len(messages)); err != nil {
		return err
	}
	size := 0
	for i := range messages {
		m := &messages[i]
		if err := checkContent(m, maxBodyBytes); err != nil {
			return InBatch(messages, i, err)
		}
		size += len(m.Head) + len(m.Body)
	}
	if size > maxBatchBytes {
		return tooLarge("the batch", size, maxBatchBytes, "bytes")
	}
	return nil
}

// InBatch says which message an error is about, if there are several.
func InBatch(messages []backend.Outgoing, i int, err error) error {
	if len(messages) == 1 {
		return err
	}
	return fmt.Errorf("message %d: %w", i, err)
}

// CheckMessage returns why any broker with that limit on bodies would refuse a message, or nil.
func CheckMessage(m *backend.Outgoing, maxBodyBytes int) error {
	return cmp.Or(CheckTopicName(m.Topic), checkContent(m, maxBodyBytes))
}

func checkContent(m *backend.Outgoing, maxBodyBytes int) error {
	head := m.Head
	switch {
	case len(m.Body) > maxBodyBytes:
		return fmt.Errorf("%w (Options.MaxBodyBytes)", tooLarge("the body", len(m.Body), maxBodyBytes, "bytes"))
	case m.Delay > 0 && m.DeliverAt != 0:
		return errs.Invalid("both Delay and DeliverAt are set; use one")
	case m.Delay > backend.MaxDuration:
		return CheckDuration("Delay", m.Delay)
	case len(head) == 2 && head.Fields() == 0:
		return nil
	case !head.ValidHead():
		return errs.Invalid("the message is malformed")
	}
	if err := checkClient(head); err != nil {
		return err
	}
	if n := len(head.Field(record.DedupKey)); n > maxShortKey {
		return tooLarge("the dedup key", n, maxShortKey, "bytes")
	}
	if group := head.Field(record.Group); len(group) > maxShortKey {
		return tooLarge("the message group", len(group), maxShortKey, "bytes")
	} else if err := checkLabel("message group", group); err != nil {
		return err
	}
	if err := cmp.Or(checkDedupMode(head), checkClass(head), checkMetadataSize(head)); err != nil {
		return err
	}
	if len(head) > maxHeadBytes {
		return tooLarge("the message", len(head), maxHeadBytes, "bytes beside its body")
	}
	return checkMetadata(head)
}

func checkClient(head record.Payload) error {
	if !head.Has(record.FromRocketMQ) {
		return nil
	}
	if c := head.Client(); len(c.ID) > record.MaxIDLength || len(c.Host) > maxShortKey || !Printable([]byte(c.ID+c.Host)) {
		return errs.Invalid("message ID %.40q and host %.40q must be text of up to %d and %d bytes", c.ID, c.Host, record.MaxIDLength, maxShortKey)
	}
	return nil
}

func checkDedupMode(head record.Payload) error {
	switch mode := head.DedupMode(); {
	case !head.Has(record.DedupMode):
		return nil
	case mode != mqtype.DedupUntilDone && mode != mqtype.DedupReplace:
		return errs.Invalid("DedupMode %d is unknown", mode)
	case !head.Has(record.DedupKey):
		return errs.Invalid("DedupMode %s needs a DedupKey", mode)
	}
	return nil
}

func checkClass(head record.Payload) error {
	priority, tenant := head.Number(record.Priority), head.Field(record.Tenant)
	switch {
	case priority < 0 || priority > record.MaxPriority:
		return errs.Invalid("priority %d is out of range; it must be from 0 to %d", priority, record.MaxPriority)
	case len(tenant) > maxShortKey:
		return tooLarge("the tenant", len(tenant), maxShortKey, "bytes")
	}
	return checkLabel("tenant", tenant)
}

func checkMetadataSize(head record.Payload) error {
	if len(head) <= min(maxPropertyBytes, 2*maxProperties) { // A property takes at least two bytes.
		return nil
	}
	size, properties := len(head.Field(record.Tag)), 0
	for key := range head.EachKey() {
		size += len(key)
	}
	for name, value := range head.EachProperty() {
		size, properties = size+len(name)+len(value), properties+1
	}
	if properties > maxProperties {
		return tooLarge("the message", properties, maxProperties, "properties")
	}
	if size > maxPropertyBytes {
		return tooLarge("the message", size, maxPropertyBytes, "bytes of tag, keys and properties")
	}
	return nil
}

func checkMetadata(head record.Payload) error {
	if tag := head.Field(record.Tag); bytes.ContainsRune(tag, '|') && !head.Has(record.FromRocketMQ) {
		return errs.Invalid("tag %.64q contains '|', which separates tags in a filter", tag)
	} else if err := checkLabel("tag", tag); err != nil {
		return err
	} else if len(bytes.TrimSpace(tag)) < len(tag) {
		return errs.Invalid("tag %.64q starts or ends with a space, so no tag filter could match it", tag)
	}
	for key := range head.EachKey() {
		if err := checkLabel("key", key); err != nil {
			return err
		}
	}
	for name, value := range head.EachProperty() {
		if err := checkLabel("property name", name); err != nil {
			return err
		}
		if slices.Contains(reservedProperties, string(name)) {
			return errs.Invalid("property name %q is reserved", name)
		}
		if !utf8.Valid(value) {
			return errs.Invalid("property %.64q has a value that is not valid UTF-8", name)
		}
	}
	return nil
}

// checkLabel checks a text that names something. Nil stands for one that is absent.
func checkLabel(what string, text []byte) error {
	switch {
	case text == nil:
		return nil
	case len(bytes.TrimSpace(text)) == 0:
		return errs.Invalid("a %s is blank", what)
	case !Printable(text):
		return errs.Invalid("%s %.64q contains a control character or invalid UTF-8", what, text)
	}
	return nil
}

// typeRules says which messages each type of topic but Mixed takes.
var typeRules = map[mqtype.TopicType]struct {
	group, delay, half bool
	text               string
}{
	mqtype.Normal:      {text: "Normal, and takes only messages without a group, delay or transaction"},
	mqtype.FIFO:        {group: true, text: "FIFO, and takes only messages with a Group, and no delay or transaction"},
	mqtype.Delay:       {delay: true, text: "Delay, and takes only delayed messages, without a group or transaction"},
	mqtype.Transaction: {half: true, text: "Transaction, and takes only half messages, without a group or delay"},
	mqtype.Priority:    {text: "Priority, and takes only messages without a group, delay or transaction"},
}

// CheckAccepted returns why a topic's permission or type rules a message out, or nil.
func CheckAccepted(topic string, cfg *mqtype.TopicConfig, m *backend.Outgoing, half bool) error {
	if cfg.Perm == mqtype.ReadOnly {
		return fmt.Errorf("%w: topic %q is read-only; change its Perm to send to it", errs.ErrDenied, topic)
	}
	if rule := typeRules[cfg.Type]; rule.group != m.Head.Has(record.Group) || rule.delay != m.Delayed() || rule.half != half {
		return errs.Invalid("topic %q has the type %s; a Mixed topic takes any", topic, rule.text)
	}
	return nil
}
