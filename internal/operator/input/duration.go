package input

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

// units has no months or years, whose lengths vary.
var units = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
	"w": 7 * day, "wk": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

var (
	firstTerm = regexp.MustCompile(`^(\s*)(\d+\.?\d*|\.\d+)\s*(\pL+)`)

	errDuration = errors.New("it needs a duration with a unit, such as 90s, 15m, 72h or 7d")
	errTooLong  = errors.New("the duration is too long")
)

// part is a piece of a duration that has no space in it but before a unit, such as "1h30m" or "2 days".
type part struct {
	length time.Duration
	// first and last are its outer units.
	first, last time.Duration
}

func parts(text string) (all []part, _ error) {
	for rest := strings.TrimSpace(text); rest != ""; {
		m := firstTerm.FindStringSubmatch(rest)
		if m == nil {
			return nil, errDuration
		}
		rest = rest[len(m[0]):]
		space, number, name := m[1], m[2], m[3]
		unit, known := units[strings.ToLower(name)]
		followsHours := len(all) > 0 && space == "" && all[len(all)-1].last == time.Hour
		if name == "M" && !followsHours {
			return nil, errors.New(`"M" could be minutes or months; write one such as 5m or 30d`)
		} else if !known {
			return nil, errDuration
		}
		length, err := multiply(number, unit)
		if err != nil {
			return nil, err
		}
		if space != "" || all == nil {
			all = append(all, part{first: unit})
		}
		p := &all[len(all)-1]
		if length > math.MaxInt64-p.length {
			return nil, errTooLong
		}
		p.length += length
		p.last = unit
	}
	if all == nil {
		return nil, errDuration
	}
	return all, nil
}

// multiply leaves the decimal arithmetic to the standard library, whose largest unit is the hour.
func multiply(number string, unit time.Duration) (time.Duration, error) {
	base := min(unit, time.Hour)
	name := map[time.Duration]string{
		time.Nanosecond: "ns", time.Microsecond: "us", time.Millisecond: "ms", time.Second: "s", time.Minute: "m", time.Hour: "h",
	}[base]
	d, err := time.ParseDuration(number + name)
	times := int64(unit / base)
	if err != nil || int64(d) > math.MaxInt64/times {
		return 0, errTooLong
	}
	return time.Duration(int64(d) * times), nil
}

// Duration reads one that is not negative, such as 90s, 30min, 1.5h, 7d or "1 week 2 days". A day has 24 hours.
func Duration(text string) (time.Duration, error) {
	text = strings.TrimPrefix(strings.TrimSpace(text), "+")
	if text == "0" {
		return 0, nil
	}
	all, err := parts(text)
	if err != nil {
		return 0, err
	}
	var sum time.Duration
	for i, p := range all {
		if i > 0 && p.first >= all[i-1].last {
			return 0, errors.New("it needs one duration, not a list")
		} else if p.length > math.MaxInt64-sum {
			return 0, errTooLong
		}
		sum += p.length
	}
	return sum, nil
}

// Durations reads a list with commas or spaces, such as "1s, 10s" or "1s 5s". It refuses "1m 30s" unless commas show
// that it is one item, and a zero without a unit, since "0,5s" may be half a second.
func Durations(text string) (list []time.Duration, _ error) {
	items := strings.FieldsFunc(strings.Trim(text, "[] "), func(r rune) bool { return r == ',' })
	for _, item := range items {
		all, err := parts(item)
		if err != nil {
			return nil, err
		}
		if d, err := Duration(item); err == nil && len(items) > 1 {
			list = append(list, d)
			continue
		}
		for i, p := range all {
			if i > 0 && p.first < all[i-1].last {
				return nil, errors.New(`"1m 30s" could be one duration or two; write 1m30s or 1m,30s`)
			}
			list = append(list, p.length)
		}
	}
	if list == nil {
		return nil, errors.New("it needs durations such as 1s,10s,5m")
	}
	return list, nil
}
