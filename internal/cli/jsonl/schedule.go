package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/pocketmq/mq"
)

// OfSchedule returns the line of a schedule's definition.
func OfSchedule(s *mq.Schedule) Line {
	l := Line{{"name", s.Name}, {"cron", s.Config.Cron}}.With("zone", s.Config.Zone, s.Config.Zone != "")
	return append(l, member{"message", ofMessage(&s.Config.Message)})
}

// WithProgress adds how far a schedule has come.
func (l Line) WithProgress(s *mq.Schedule) Line {
	l = l.With("next", s.Next.UTC(), !s.Next.IsZero()).With("last", s.Last.UTC(), !s.Last.IsZero()).With("lastId", s.LastID, s.LastID != "")
	return append(l, member{"sent", s.Sent}, member{"skipped", s.Skipped}).With("problem", s.Problem, s.Problem != "")
}

// ParseSchedule reverses OfSchedule. It ignores what WithProgress adds.
func ParseSchedule(line []byte) (name string, cfg mq.ScheduleConfig, err error) {
	if !bytes.HasPrefix(line, []byte("{")) {
		return "", cfg, errors.New("a JSON object is needed")
	}
	err = eachMember(line, func(member string, value json.RawMessage) (err error) {
		switch strings.ToLower(member) {
		case "name":
			name, err = textOf(value)
		case "cron":
			cfg.Cron, err = textOf(value)
		case "zone":
			cfg.Zone, err = textOf(value)
		case "message":
			var queue int
			cfg.Message, queue, err = Parse(value)
			if err == nil && queue != AnyQueue {
				err = errors.New("a schedule cannot choose a queue")
			}
		case "next", "last", "lastid", "sent", "skipped", "problem", "stale":
		default:
			return fmt.Errorf("unknown field %.40q; a schedule has name, cron, zone and message", member)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", member, err)
		}
		return nil
	})
	return name, cfg, err
}
