package input

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/pocketmq/mq"
)

// PositionForms lists what [Position] reads.
const PositionForms = "earliest, latest, a time (2030-01-02 15:04), a time ago (15m) or QUEUE:OFFSET"

var (
	queueOffset = regexp.MustCompile(`^(?:q(?:ueue)? ?)?(\d+):([\d,_]+)$`)
	// timeOfDay takes what has two digits for the hour, or a padded minute. So 2:30 stays a place in queue 2.
	timeOfDay = regexp.MustCompile(`^(([01]\d|2[0-3]):[0-5]\d|\d:0\d)$`)
)

// Position reads a place in a topic, and reports whether that is within one queue. A time ago counts back from now,
// whose zone is that of a time which names none.
func Position(text string, now time.Time) (_ mq.Position, inQueue bool, _ error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	switch {
	case lower == "earliest":
		return mq.Earliest(), false, nil
	case lower == "latest" || lower == "now":
		return mq.Latest(), false, nil
	case timeOfDay.MatchString(lower):
		return mq.Position{}, false, fmt.Errorf("it could be a time of day or QUEUE:OFFSET; write '%s %s' or q%[2]s", now.Format(time.DateOnly), lower)
	case timeForm.MatchString(lower):
		t, err := Time(text, now.Location())
		return mq.AtTime(t), false, err
	}
	if m := queueOffset.FindStringSubmatch(lower); m != nil {
		queue, queueErr := Whole[int](m[1])
		offset, offsetErr := Whole[int64](m[2])
		return mq.AtOffset(queue, offset), true, cmp.Or(queueErr, offsetErr)
	}
	ago, err := Duration(timeAgo.ReplaceAllString(text, "$1"))
	if err != nil || ago == 0 || strings.Contains(text, "+") { // "0" is more likely meant as the start than as now
		return mq.Position{}, false, errors.New("it needs " + PositionForms)
	}
	return mq.AtTime(now.Add(-ago)), false, nil
}

// timeAgo finds the duration in "-15m" and "15m ago".
var timeAgo = regexp.MustCompile(`^(?i)\s*-?(.*?)(?:\s+ago)?\s*$`)
