package engine

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq/mqtype"
)

// alertPause is how long after a change a topic's backlogs are looked at.
const alertPause = int64(time.Second)

// alerter watches the backlogs of a topic.
type alerter struct {
	alarm    alarm
	alerting bool // about the topic's own messages, while nobody is subscribed
}

// watchBacklogs costs nothing while the topic is too small for an alert.
func (t *topic) watchBacklogs() {
	e, a := t.engine, &t.alerter
	if a.alarm.serial == 0 && e.cfg.AlertAt > 0 && int64(t.log.Appended().Seq) >= e.cfg.AlertAt {
		e.alarms.set(&a.alarm, e.now().Steady+alertPause)
	}
}

func (t *topic) checkBacklogs() {
	e, end := t.engine, t.log.End()
	var lengths []int64
	if !t.subscribed() {
		for queue, next := range end.Offsets {
			lengths = append(lengths, min(next-t.log.Start().Offset(queue), t.log.Count()))
		}
	}
	e.upkeep.raiseAlert(&t.alerter.alerting, mqtype.BacklogAlert{Topic: t.Name}, lengths)
	for _, s := range t.subscriptions {
		if atMost := int64(end.Seq-s.Cursor()) + s.Pending(); atMost < e.cfg.AlertAt && !s.alerting || s.absent() {
			continue
		}
		before := s.Cursor()
		if more := s.Count(s.skipLimit()); more {
			e.alarms.set(&t.alerter.alarm, e.now().Steady)
		} else {
			e.upkeep.raiseAlert(&s.alerting, mqtype.BacklogAlert{ConsumerGroup: s.group.Name, Topic: t.Name}, s.Backlog().PerQueue)
		}
		if s.Cursor() != before {
			s.changed()
		}
	}
	if end.Seq < t.log.Appended().Seq {
		t.watchBacklogs()
	}
}

// raiseAlert raises an alert once, and again only after the longest queue has been down to half.
func (up *upkeep) raiseAlert(alerting *bool, a mqtype.BacklogAlert, queues []int64) {
	if len(queues) > 0 {
		a.Messages = slices.Max(queues)
		a.QueueID = slices.Index(queues, a.Messages)
	}
	switch {
	case a.Messages >= up.cfg.AlertAt && !*alerting:
		*alerting = true
		up.log(slog.LevelWarn, "a queue has a large backlog", "topic", a.Topic, "group", a.ConsumerGroup, "queue", a.QueueID, "messages", a.Messages)
		up.queueAlert(a)
	case a.Messages <= up.cfg.AlertAt/2:
		*alerting = false
	}
}

// alertQueue is the alerts that the callback has yet to hear of.
type alertQueue struct {
	waiting []mqtype.BacklogAlert
	running bool
}

// queueAlert passes an alert to the callback, one at a time and without the lock. Close does not wait for it.
func (up *upkeep) queueAlert(a mqtype.BacklogAlert) {
	q := &up.alerts
	if up.cfg.OnAlert == nil || len(q.waiting) >= 1<<16 {
		return
	}
	q.waiting = append(q.waiting, a)
	if q.running {
		return
	}
	q.running = true
	go func() {
		up.lock()
		for len(q.waiting) > 0 && up.stopped == nil {
			a := q.waiting[0]
			q.waiting = q.waiting[1:]
			up.unlock()
			up.callOnAlert(a)
			up.lock()
		}
		q.running = false
		up.unlock()
	}()
}

func (up *upkeep) callOnAlert(a mqtype.BacklogAlert) {
	defer func() {
		if value := recover(); value != nil {
			up.cfg.Logger.Error("OnBacklogAlert panicked", "type", fmt.Sprintf("%T", value))
		}
	}()
	up.cfg.OnAlert(a)
}
