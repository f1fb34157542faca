package admin

import (
	"slices"
	"strings"

	"github.com/pocketmq/mq"
)

var cancelAction = action{ask: (*request).aboutMessage, do: (*request).cancel, done: "The message is cancelled.", form: form{
	Title: "Cancel this message?", Button: "Cancel the message", Destructive: true,
	Effect: "No group that has yet to finish it will get it, and handlers that are running on it are told to stop.",
}}

func (v *request) aboutMessage(f *form) error {
	r, err := v.record()
	if err != nil {
		return err
	}
	f.Back, f.Subject = messageLink(r.Topic, r.ID), append([]setting{{"ID", string(r.ID)}}, describe(&r.Message, preview(r.Body))...)
	return nil
}

// describe says in a confirmation which message it is about.
func describe(m *mq.Message, preview string) []setting {
	all := []setting{{"Topic", m.Topic}, {"Keys", strings.Join(m.Keys, ", ")}, {"Tag", m.Tag}, {"Body", preview}}
	return slices.DeleteFunc(all, func(s setting) bool { return s.Value == "" })
}

func (v *request) cancel() (outcome, error) {
	topic, id := v.params.Get("topic"), mq.MessageID(v.id())
	return outcome{next: messageLink(topic, id)}, v.broker.Cancel(v.ctx, topic, id)
}

// mayCancel reports whether some group may have yet to finish a message. A dead letter may hold its message group, but has
// actions of its own.
func mayCancel(statuses []mq.MessageStatus) bool {
	for _, s := range statuses {
		if s.State < mq.StateCommitted {
			return true
		}
	}
	return len(statuses) == 0
}
