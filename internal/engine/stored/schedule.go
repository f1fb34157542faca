package stored

import (
	"cmp"
	"errors"

	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/timetable"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
)

// Schedule is the stored definition of a schedule, with its progress.
type Schedule struct {
	Name string `json:"Name"`
	Cron string `json:"Cron"`
	Zone string `json:"Zone,omitempty"`
	// Topic, Head and Body are its message.
	Topic string         `json:"Topic"`
	Head  record.Payload `json:"Head"`
	Body  []byte         `json:"Body,omitempty"`
	// Created is the wall time of the first declaration, from which "@every" counts.
	Created int64 `json:"Created"`
	timetable.Progress
	LastID  string `json:"LastID,omitempty"`
	Sent    int64  `json:"Sent,omitempty"`
	Skipped int64  `json:"Skipped,omitempty"`
	// MovesTo is set once it has stopped here, and is on its way to that shard.
	MovesTo *int `json:"MovesTo,omitempty"`
}

func (d Schedule) Key() keys.Key { return keys.Schedules.Bytes([]byte(d.Name)) }

// check leaves out the line and the zone: whether a zone is known depends on the machine.
func (d Schedule) check() error {
	if !d.Head.Valid() || d.Head.Has(^record.SenderFields) || len(d.Head.Body()) > 0 || d.Next <= 0 {
		return errors.New("its message or its next tick is malformed")
	}
	return cmp.Or(rules.CheckScheduleName(d.Name), rules.CheckTopicName(d.Topic))
}
