package admin

import (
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
	f.Back, f.Subject = messageLink(r.Topic, r.ID), []setting{{"Topic", r.Topic}, {"ID", string(r.ID)}}
	if len(r.Keys) > 0 {
		f.Subject = append(f.Subject, setting{"Keys", strings.Join(r.Keys, ", ")})
	}
	return nil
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
