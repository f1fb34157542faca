package timetable

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // A machine need not have the zones.

	"github.com/robfig/cron/v3"

	"github.com/pocketmq/mq/internal/errs"
)

const (
	maxLineBytes, maxZoneBytes = 1024, 128
	minPeriod, maxPeriod       = time.Second, 100 * 365 * 24 * time.Hour
)

// Parse reads a cron line in a zone. It may read the disk, and its errors match errs.ErrInvalid.
func Parse(line, zone string) (*Table, error) {
	t := &Table{}
	if err := t.parseLine(line); err != nil {
		return nil, errs.Invalid("cron line %.80q: %.200v", line, err)
	}
	var ok bool
	t.zone, ok = loadZone(strings.TrimSpace(zone))
	if !ok || len(zone) > maxZoneBytes {
		return nil, errs.Invalid(`zone %.80q is unknown; it needs an IANA name with its capitals, such as "Europe/Berlin" or "UTC"`, zone)
	}
	return t, nil
}

func (t *Table) parseLine(line string) error {
	fields := strings.Fields(strings.ToLower(line))
	switch {
	case len(line) > maxLineBytes:
		return fmt.Errorf("it has %d bytes, and the limit is %d", len(line), maxLineBytes)
	case len(fields) > 0 && strings.Contains(fields[0], "tz="):
		return errors.New("it names a zone, which belongs in Zone")
	case len(fields) > 0 && fields[0] == "@every": // The library would round the period, and take one that is not positive.
		if strings.HasSuffix(strings.TrimSpace(line), "M") {
			return errors.New(`"M" could mean minutes or months; write "m", or use "@monthly"`)
		}
		return t.parsePeriod(strings.Join(fields[1:], ""))
	case len(fields) == 5:
		if err := errors.Join(checkSteps(fields[0], 60, "minutes"), checkSteps(fields[1], 24, "hours")); err != nil {
			return err
		}
		fields[3], fields[4] = shortNames(fields[3]), sundayAsZero(shortNames(fields[4]))
		if err := checkWords(fields); err != nil {
			return err
		}
	case len(fields) != 1 || fields[0][0] != '@':
		return errors.New(`it needs five fields (minute, hour, day, month, weekday), a name such as "@daily", or "@every 90s"`)
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return err
	}
	t.spec = parsed.(*cron.SpecSchedule)
	t.spec.Location = time.UTC
	if s := t.spec; s.Minute == 0 || s.Hour == 0 || s.Dom == 0 || s.Dow == 0 || s.Next(time.Unix(0, 0)).IsZero() {
		return errors.New("no time matches it")
	}
	return nil
}

func (t *Table) parsePeriod(text string) error {
	period, err := time.ParseDuration(text)
	if err != nil || period < minPeriod || period > maxPeriod {
		return errors.New("@every needs a duration from 1 second to 100 years, such as 90s, 15m or 36h")
	}
	t.period = int64(period)
	return nil
}

// checkSteps refuses a step such as that of "*/90" in minutes, which would match once an hour.
func checkSteps(field string, limit int, unit string) error {
	for item := range strings.SplitSeq(field, ",") {
		_, text, _ := strings.Cut(item, "/")
		if step, err := strconv.Atoi(text); err == nil && step > limit {
			return fmt.Errorf("a step cannot be longer than %d %s; use @every", limit, unit)
		}
	}
	return nil
}

var word = regexp.MustCompile(`[^\d*?,/-]+`)

// shortNames cuts the full names of months and weekdays down to the three letters that the library takes.
func shortNames(field string) string {
	return word.ReplaceAllStringFunc(field, func(name string) string {
		for _, layout := range []string{"Monday", "January"} {
			if _, err := time.Parse(layout, name); err == nil {
				return name[:3]
			}
		}
		return name
	})
}

// checkWords names what the library would report as a failure to parse a number.
func checkWords(fields []string) error {
	for i, layout := range []string{"", "", "", "Jan", "Mon"} {
		for _, name := range word.FindAllString(fields[i], -1) {
			if _, err := time.Parse(layout, name); err != nil {
				what := []string{"minute", "hour", "day", "month", "weekday"}[i]
				return fmt.Errorf(`%q means nothing as a %s; use numbers, the names of months and weekdays, and "*,-/"`, name, what)
			}
		}
	}
	return nil
}

// sundayAsZero rewrites the weekday 7 and a range that ends on Sunday, which crontab takes and the library does not.
func sundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		if item == "7" {
			items[i] = "0"
		} else if first, last, _ := strings.Cut(item, "-"); last == "7" || last == "sun" && first != "sun" && first != "0" {
			items[i] = first + "-6,0"
		}
	}
	return strings.Join(items, ",")
}

// zoneName leaves out the files beside the zones, such as "localtime", whose meaning differs between machines.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)

// zones has those that have been loaded, by name, so that schedules share them.
var zones sync.Map

func loadZone(name string) (*time.Location, bool) {
	if name == "" || strings.EqualFold(name, "UTC") {
		return time.UTC, true
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), true
	}
	if name == "Local" || !zoneName.MatchString(name) {
		return nil, false
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, false
	}
	zones.Store(name, zone)
	return zone, true
}
