package admin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator/input"
)

func (v *visit) aboutTopic(f form) (form, mq.Topic, error) {
	t, err := v.broker.Topic(v.ctx, v.params.Get("topic"))
	f.Back, f.Subject = topicLink(t.Name), []setting{{"Topic", t.Name}}
	return f, t, err
}

func (v *visit) askResize() (form, error) {
	f, t, err := v.aboutTopic(form{
		Title: "Resize the topic", Button: "Resize", Fields: "resize",
		Effect: "Nothing is lost: a retired queue drains first, and each message group stays in order.",
	})
	if !v.params.Has("queues") {
		v.params.Set("queues", strconv.Itoa(t.Config.Queues))
	}
	return f, err
}

func (v *visit) resize() (outcome, error) {
	queues, err := v.whole("queues")
	if err != nil {
		return outcome{}, err
	} else if queues == 0 {
		return outcome{}, errs.Invalid("a topic needs at least one queue")
	}
	t, err := v.broker.UpdateTopic(v.ctx, v.params.Get("topic"), func(c *mq.TopicConfig) { c.Queues = queues })
	return outcome{topicLink(t.Name), t.Config.Queues}, err
}

func (v *visit) askSend() (form, error) {
	f, _, err := v.aboutTopic(form{
		Title: "Send a test message", Button: "Send", Fields: "send", Effect: "It is a real message: every subscribed group gets it.",
	})
	return f, err
}

func (v *visit) send() (outcome, error) {
	t, err := v.broker.Topic(v.ctx, v.params.Get("topic")) // a send would create it
	if err != nil {
		return outcome{}, err
	}
	m := mq.Message{
		Topic: t.Name, Tag: strings.TrimSpace(v.params.Get("tag")), Keys: entries(v.params.Get("keys"), ","),
		Group: mq.MessageGroup(strings.TrimSpace(v.params.Get("message-group"))),
		Body:  []byte(strings.ReplaceAll(v.params.Get("body"), "\r\n", "\n")), // a browser sends each line break as both
	}
	m.Properties, err = input.Properties(entries(v.params.Get("properties"), "\n"))
	if err != nil {
		return outcome{}, errs.Invalid("%v", err)
	}
	if v.given("delay") {
		m.Delay, err = field(v, "delay", input.Duration)
		if err != nil {
			return outcome{}, err
		}
	}
	p := v.broker.NewProducer(nil)
	defer p.Close()
	sent, err := p.Send(v.ctx, m)
	return outcome{next: messageLink(m.Topic, sent.ID)}, err
}

// entries splits a list that somebody has typed, and leaves out blank entries.
func entries(list, separator string) []string {
	parts := strings.Split(list, separator)
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}
