package admin

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/show"
)

// visible spells out what a browser would hide or obey: control characters other than tabs and line
// breaks, changes of writing direction, and bytes that are not UTF-8. The templates escape HTML.
func visible(s string) string {
	return show.Escape(s, func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) })
}

// clip is [visible] for at most n bytes of s.
func clip(n int, s string) string { return visible(show.Clip(s, n)) }

// rate formats events per second, of which NaN is not known yet.
func rate(r float64) string {
	switch {
	case math.IsNaN(r):
		return "–"
	case r > 0 && r < 9.95:
		return strconv.FormatFloat(max(r, 0.1), 'f', 1, 64)
	default:
		return show.Number(int64(math.Round(r)))
	}
}

func size(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%d B", bytes)
	}
	unit := int(math.Log2(float64(bytes))) / 10
	return fmt.Sprintf("%.1f %ciB", float64(bytes)/math.Exp2(float64(10*unit)), "KMGTPE"[unit-1])
}

// span formats a duration in its largest two units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	both := func(large, small time.Duration, largeName, smallName string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s %d%s", d/large, largeName, rest, smallName)
		}
		return fmt.Sprintf("%d%s", d/large, largeName)
	}
	switch {
	case d <= 0:
		return "none"
	case d < time.Second:
		return fmt.Sprintf("%dms", max(1, d.Milliseconds()))
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return both(time.Minute, time.Second, "m", "s")
	case d < day:
		return both(time.Hour, time.Minute, "h", "m")
	default:
		return both(day, time.Hour, "d", "h")
	}
}

func ago(now, t time.Time) string {
	switch d := now.Sub(t); {
	case d.Abs() < time.Second:
		return "now"
	case d < 0:
		return "in " + span(d.Abs())
	default:
		return span(d) + " ago"
	}
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000 UTC") }

func second(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// key returns the id of an element that stands for something, by which a live page recognises it after an update.
func key(kind string, names ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", names))
	return fmt.Sprintf("%s-%x", kind, sum[:8])
}

// stateName calls a finished message what the counters do, since "committed" also is a state of transactions.
func stateName(state mq.MessageState) string {
	if state == mq.StateCommitted {
		return "acked"
	}
	return state.String()
}

// tone is the class that colours a message's state or event.
func tone(of fmt.Stringer) string {
	switch of {
	case mq.StateCommitted, mq.TraceAcked:
		return "good"
	case mq.StateDeadLettered, mq.StateDiscarded, mq.TraceDeadLettered:
		return "bad"
	case mq.StateRetrying, mq.StateBlocked, mq.StateSkipped, mq.StateCancelled, mq.TraceFailed, mq.TraceCancelled:
		return "warn"
	case mq.StateInFlight, mq.StateReady, mq.TraceDelivered, mq.TraceRedriven:
		return "busy"
	default:
		return "plain"
	}
}
