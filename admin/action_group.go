package admin

import (
	"cmp"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator/input"
)

func (v *visit) subscription() (group, topic string) {
	return v.params.Get("group"), v.params.Get("topic")
}

func (v *visit) groupLink() string { return link("group", "group", v.params.Get("group")) }

func (v *visit) aboutSubscription(f form) (form, error) {
	group, topic := v.subscription()
	backlog, err := v.broker.Backlog(v.ctx, group, topic)
	f.Back, f.Subject = v.groupLink(), []setting{{"Group", group}, {"Topic", topic}, {"Backlog", count(unfinished(backlog), "message")}}
	return f, err
}

func (v *visit) askPause() (form, error) {
	return v.aboutSubscription(form{
		Title: "Pause deliveries?", Button: "Pause",
		Effect: "The group gets nothing from this topic until it is resumed, across restarts too. Consumers can finish what they hold.",
	})
}

func (v *visit) pause() (outcome, error) {
	group, topic := v.subscription()
	return outcome{next: v.groupLink()}, v.broker.Pause(v.ctx, group, topic)
}

func (v *visit) askResume() (form, error) {
	return v.aboutSubscription(form{Title: "Resume deliveries?", Button: "Resume", Effect: "The group goes on from where it was paused."})
}

func (v *visit) resume() (outcome, error) {
	group, topic := v.subscription()
	return outcome{next: v.groupLink()}, v.broker.Resume(v.ctx, group, topic)
}

func (v *visit) askSkip() (form, error) {
	return v.aboutSubscription(form{
		Title: "Skip the backlog?", Button: "Skip the backlog", Destructive: true,
		Effect: "This group skips every message that is now in the topic and unfinished. Leases, retries and holds are dropped.",
	})
}

func (v *visit) skip() (outcome, error) { return v.resetTo(mq.Latest()) }

func (v *visit) askReset() (form, error) {
	return v.aboutSubscription(form{
		Title: "Reset the position?", Button: "Reset", Destructive: true, Fields: "reset",
		Effect: "Everything from the position on is delivered again, and what is unfinished before it is skipped. Leases, retries and holds are dropped.",
	})
}

func (v *visit) reset() (outcome, error) {
	to, err := v.position()
	if err != nil {
		return outcome{}, err
	}
	return v.resetTo(to)
}

func (v *visit) position() (mq.Position, error) {
	switch to := v.params.Get("to"); input.Word(to) {
	case "earliest":
		return mq.Earliest(), nil
	case "time":
		t, err := v.instant("time")
		return mq.AtTime(t), err
	case "offset":
		queue, queueErr := v.whole("queue")
		offset, offsetErr := field(v, "offset", input.Whole[int64])
		return mq.AtOffset(queue, offset), cmp.Or(queueErr, offsetErr)
	default:
		return mq.Position{}, errs.Invalid("the position is %.32q, and has to be earliest, time or offset", to)
	}
}

func (v *visit) resetTo(to mq.Position) (outcome, error) {
	group, topic := v.subscription()
	return outcome{next: v.groupLink()}, v.broker.ResetOffset(v.ctx, group, topic, to)
}
