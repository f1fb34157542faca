package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
	"github.com/pocketmq/mq/internal/operator/input"
)

var (
	resizeAction = action{ask: (*request).aboutTopic, do: (*request).resize, done: "The topic now has %s.", noun: "queue", form: form{
		Title: "Resize the topic", Button: "Resize", Fields: "resize",
		Effect: "Nothing is lost: a retired queue drains first, and each message group stays in order.",
	}}
	sendAction = action{ask: (*request).aboutTopic, do: (*request).send, done: "The message is stored.", form: form{
		Title: "Send a test message", Button: "Send", Fields: "send", Effect: "It is a real message: every subscribed group gets it.",
	}}
)

// formFields are the fields of a message that have a plain input in the form for sending.
var formFields = slices.DeleteFunc(slices.Clone(field.All), func(f field.Field) bool { return !f.InForm })

// aboutTopic also fills in the present numbers of queues and shards, for the form that has inputs for them.
func (v *request) aboutTopic(f *form) error {
	t, err := v.broker.Topic(v.ctx, v.params.Get("topic"))
	withShards := operator.ShowsShards(v.stats, t)
	f.Back = topicLink(t.Name)
	f.Subject = slices.Concat([]setting{{"Topic", t.Name}}, sizeSettings(t.Config, withShards), []setting{{"Groups", v.subscribersOf(t.Name)}})
	if withShards && !v.params.Has("shards") {
		v.params.Set("shards", strconv.Itoa(t.Config.Shards))
	}
	if !v.params.Has("queues") {
		v.params.Set("queues", strconv.Itoa(t.Config.Queues))
	}
	return err
}

func (v *request) subscribersOf(topic string) string {
	groups := operator.Map(v.subscriptions(scope{topic: topic}), func(s subscriptionRow) string { return s.ConsumerGroup })
	slices.Sort(groups)
	return cmp.Or(strings.Join(slices.Compact(groups), ", "), "none")
}

func (v *request) resize() (outcome, error) {
	queues, err := v.whole("queues")
	if err != nil {
		return outcome{}, err
	} else if queues == 0 {
		return outcome{}, errs.Invalid("a topic needs at least one queue")
	}
	shards := 0
	if v.given("shards") {
		shards, err = v.whole("shards")
		if err != nil {
			return outcome{}, err
		} else if shards == 0 {
			return outcome{}, errs.Invalid("a topic needs at least one shard")
		}
	}
	t, err := v.broker.UpdateTopic(v.ctx, v.params.Get("topic"), func(c *mq.TopicConfig) { c.Queues, c.Shards = queues, cmp.Or(shards, c.Shards) })
	return outcome{next: topicLink(t.Name), count: t.Config.Queues * len(operator.ShardsOf(t))}, err
}

func (v *request) send() (outcome, error) {
	t, err := v.broker.Topic(v.ctx, v.params.Get("topic")) // a send would create it
	if err != nil {
		return outcome{}, err
	}
	body := strings.ReplaceAll(v.params.Get("body"), "\r\n", "\n") // a browser sends each line break as both
	m := mq.Message{Topic: t.Name, Body: []byte(body), Keys: entries(v.params.Get("keys"), ",")}
	m.Properties, err = input.Properties(entries(v.params.Get("properties"), "\n"))
	if err != nil {
		return outcome{}, errs.Invalid("%v", err)
	}
	for _, f := range formFields {
		if !v.given(f.Flag) {
			continue
		}
		if err := f.Parse(&m, strings.TrimSpace(v.params.Get(f.Flag))); err != nil {
			return outcome{}, v.badParam(f.Flag, err)
		}
	}
	if v.params.Has("nonce") { // This holds even if the second submission reaches another process.
		m.DedupKey = fmt.Sprintf("dashboard/%.12x", idOf(v.route, v.params))
	}
	p := v.broker.NewProducer(nil)
	defer p.Close()
	sent, err := p.Send(v.ctx, m)
	return outcome{next: topicLink(m.Topic), see: messageLink(m.Topic, sent.ID)}, err
}

// entries splits a list that somebody has typed, and leaves out blank entries.
func entries(list, separator string) []string {
	return slices.DeleteFunc(operator.Map(strings.Split(list, separator), strings.TrimSpace), func(part string) bool { return part == "" })
}
