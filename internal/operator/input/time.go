package input

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// timeForm has a date with the year first, since 01/02 is another day in other countries. A time of day and a zone
// may follow.
var timeForm = regexp.MustCompile(`^(?i)(\d{4})[-/](\d\d?)[-/](\d\d?)(?:(?:T|\s+)(\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)?)?\s*(.*)$`)

var errTime = errors.New("it needs a date or a time, such as 2030-01-02, '2030-01-02 15:04' or 2030-01-02T15:04:05Z")

// Time reads a date, with or without a time of day. One that names no zone is in local.
func Time(text string, local *time.Location) (time.Time, error) {
	m := timeForm.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return time.Time{}, errTime
	}
	const layout = "2006-1-2 15:04:05"
	plain := fmt.Sprintf("%s-%s-%s %s%s", m[1], m[2], m[3], cmp.Or(m[4], "00:00"), cmp.Or(m[5], ":00"))
	wall, err := time.Parse(layout, plain)
	if err != nil {
		return time.Time{}, errors.New("the calendar has no such day or time of day")
	}
	hasClock, zoneText := m[4] != "", m[6]
	if !hasClock && strings.HasPrefix(zoneText, "-") { // 2030-01-02-15 is no date with a zone
		return time.Time{}, errTime
	}
	zone, err := zoneOf(zoneText, local)
	if err != nil {
		return time.Time{}, err
	}
	return inZone(wall, zone)
}

// offsetForm takes an abbreviation after the offset, which is how Go prints a time.
var offsetForm = regexp.MustCompile(`^(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?(?: [A-Z]{3,5})?$`)

// zoneOf refuses an abbreviation such as CST, which several zones share.
func zoneOf(text string, local *time.Location) (*time.Location, error) {
	upper := strings.ToUpper(text)
	switch upper {
	case "":
		return local, nil
	case "Z", "UTC", "GMT":
		return time.UTC, nil
	}
	if m := offsetForm.FindStringSubmatch(upper); m != nil {
		if t, err := time.Parse("-07:00", fmt.Sprintf("%s%02s:%02s", m[1], m[2], m[3])); err == nil {
			_, offset := t.Zone()
			return time.FixedZone("", offset), nil
		}
	} else if strings.Contains(text, "/") {
		if zone, err := time.LoadLocation(text); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%.40q is not a known zone; after a 24-hour time, write one such as Z, +01:00 or Europe/Berlin", text)
}

// inZone returns the one instant at which a zone's clocks show what wall does in UTC.
func inZone(wall time.Time, zone *time.Location) (found time.Time, _ error) {
	matches := 0
	for _, near := range []time.Duration{-day, day} { // the offsets before and after any change
		_, offset := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := t.Zone(); actual == offset && (matches == 0 || !t.Equal(found)) {
			found = t
			matches++
		}
	}
	if matches != 1 {
		return time.Time{}, errors.New("daylight saving skips or repeats that time; add an offset such as +01:00")
	}
	return found, nil
}

var (
	clockForm = regexp.MustCompile(`^\d\d?:\d\d`)
	// timeAhead finds the duration in "+15m" and "in 15m".
	timeAhead = regexp.MustCompile(`^(?i)(?:\+|in\s+)(.*)$`)

	errMoment = errors.New("it needs a date or a time, such as '2030-01-02 15:04', 15:04, '15m ago' or 'in 2h'")
)

// Moment reads what [Time] does, a time of day on now's date, "now", or a distance from now such as "15m ago" or "in 2h".
// A bare duration lies in the past, unless ahead is set. A time that names no zone is in now's.
func Moment(text string, now time.Time, ahead bool) (time.Time, error) {
	text = strings.TrimSpace(text)
	switch {
	case Word(text) == "now":
		return now, nil
	case timeForm.MatchString(text):
		return Time(text, now.Location())
	case clockForm.MatchString(text):
		return Time(now.Format(time.DateOnly)+" "+text, now.Location())
	}
	distance := timeAgo.ReplaceAllString(text, "$1")
	if m := timeAhead.FindStringSubmatch(text); m != nil {
		distance, ahead = m[1], true
	} else if distance != text {
		ahead = false
	}
	d, err := Duration(distance)
	if err != nil || d <= 0 {
		return time.Time{}, errMoment
	}
	if ahead {
		return now.Add(d), nil
	}
	return now.Add(-d), nil
}
