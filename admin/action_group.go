package admin

import (
	"cmp"
	"context"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

var (
	pauseAction = subscriptionAction((*mq.Broker).Pause, "Deliveries are paused.", form{
		Title: "Pause deliveries?", Button: "Pause",
		Effect: "The group gets nothing from this topic until it is resumed, across restarts too. Consumers can finish what they hold.",
	})
	resumeAction = subscriptionAction((*mq.Broker).Resume, "Deliveries have resumed.", form{
		Title: "Resume deliveries?", Button: "Resume", Effect: "The group goes on from where it was paused.",
	})
	skipAction = action{ask: (*request).aboutSubscription, do: (*request).skip, done: "The backlog is skipped.", form: form{
		Title: "Skip the backlog?", Button: "Skip the backlog", Destructive: true,
		Effect: "This group skips every message that is now in the topic and unfinished. Leases, retries and holds are dropped.",
	}}
	resetAction = action{ask: (*request).aboutSubscription, do: (*request).reset, done: "The position is reset.", form: form{
		Title: "Reset the position?", Button: "Reset", Destructive: true, Fields: "reset",
		Effect: "Everything from the position on is delivered again, and what is unfinished before it is skipped. Leases, retries and holds are dropped.",
	}}
)

func subscriptionAction(call func(b *mq.Broker, ctx context.Context, group, topic string) error, done string, f form) action {
	return action{form: f, ask: (*request).aboutSubscription, done: done, do: func(v *request) (outcome, error) {
		group, topic := v.subscription()
		return outcome{next: link("group", "group", group)}, call(v.broker, v.ctx, group, topic)
	}}
}

func (v *request) subscription() (group, topic string) {
	return v.params.Get("group"), v.params.Get("topic")
}

func (v *request) aboutSubscription(f *form) error {
	group, topic := v.subscription()
	backlog, err := v.broker.Backlog(v.ctx, group, topic)
	f.Back = link("group", "group", group)
	f.Subject = []setting{{"Group", group}, {"Topic", topic}, {"Backlog", show.Count(operator.Unfinished(backlog), "message")}}
	return err
}

func (v *request) skip() (outcome, error) { return v.resetTo(mq.Latest()) }

func (v *request) reset() (outcome, error) {
	to, err := v.position()
	if err != nil {
		return outcome{}, err
	}
	return v.resetTo(to)
}

func (v *request) resetTo(to mq.Position) (outcome, error) {
	group, topic := v.subscription()
	return outcome{next: link("group", "group", group)}, v.broker.ResetOffset(v.ctx, group, topic, to)
}

func (v *request) position() (mq.Position, error) {
	switch to := v.params.Get("to"); input.Word(to) {
	case "earliest":
		return mq.Earliest(), nil
	case "time":
		t, err := v.moment("time", false)
		return mq.AtTime(t), err
	case "offset":
		queue, queueErr := v.whole("queue")
		offset, offsetErr := param(v, "offset", input.Whole[int64])
		return mq.AtOffset(queue, offset), cmp.Or(queueErr, offsetErr)
	default:
		return mq.Position{}, errs.Invalid("the position is %.32q, and has to be earliest, time or offset", to)
	}
}
