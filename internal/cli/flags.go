package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
)

// parsed is a flag whose text a function turns into a value.
type parsed[T any] struct {
	into       *T
	kind, text string
	parse      func(string) (T, error)
}

func (p *parsed[T]) String() string { return p.text }
func (p *parsed[T]) Type() string   { return p.kind }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	*p.into, err = p.parse(text)
	return err
}

func sizeFlag(into *int64) *parsed[int64] {
	return &parsed[int64]{into: into, kind: "size", parse: func(text string) (int64, error) {
		if text == "none" {
			return -1, nil
		}
		n, err := humanize.ParseBytes(text)
		if err != nil || n > math.MaxInt64 {
			return 0, errors.New("it needs a size such as 512KiB or 2GB")
		}
		return int64(n), nil
	}}
}

func countFlag(into *int) *parsed[int] {
	return &parsed[int]{into: into, kind: "number", text: strconv.Itoa(*into), parse: wholeFrom(0)}
}

// positiveFlag is a count of which the library would take zero for its default.
func positiveFlag(into *int) *parsed[int] {
	return &parsed[int]{into: into, kind: "number", parse: wholeFrom(1)}
}

func wholeFrom(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("it needs a whole number, %d or more", least)
		}
		return n, nil
	}
}

func durationFlag(into *time.Duration) *parsed[time.Duration] {
	return &parsed[time.Duration]{into: into, kind: "duration", parse: parseDuration}
}

// spanFlag is a duration that may also be "none". So is zero, which the library would take for its default.
func spanFlag(into *time.Duration) *parsed[time.Duration] {
	return &parsed[time.Duration]{into: into, kind: "duration", parse: func(text string) (time.Duration, error) {
		if text == "none" {
			return -1, nil
		}
		d, err := parseDuration(text)
		return cmp.Or(d, -1), err
	}}
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("it needs a duration such as 90s, 15m or 72h")
	}
	return d, nil
}

func timeFlag(into *time.Time) *parsed[time.Time] {
	return &parsed[time.Time]{into: into, kind: "time", parse: func(text string) (time.Time, error) {
		t, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return t, errors.New("it needs a time such as 2030-01-02T15:04:05Z")
		}
		return t, nil
	}}
}

const positionForms = "earliest, latest, a time (2030-01-02T15:04:05Z), a time ago (15m) or QUEUE:OFFSET"

// position is a place in a topic.
type position struct {
	mq.Position
	set, inQueue bool
}

func positionFlag(into *position) *parsed[position] {
	return &parsed[position]{into: into, kind: "position", parse: func(text string) (position, error) {
		left, right, _ := strings.Cut(text, ":")
		queue, queueErr := strconv.Atoi(left)
		offset, offsetErr := strconv.ParseInt(right, 10, 64)
		at, timeErr := time.Parse(time.RFC3339, text)
		ago, agoErr := parseDuration(text)
		p := position{set: true}
		switch {
		case text == "earliest":
			p.Position = mq.Earliest()
		case text == "latest":
			p.Position = mq.Latest()
		case queueErr == nil && offsetErr == nil:
			p.Position, p.inQueue = mq.AtOffset(queue, offset), true
		case timeErr == nil:
			p.Position = mq.AtTime(at)
		case agoErr == nil && ago > 0: // "0" is more likely meant as the start than as now
			p.Position = mq.AtTime(time.Now().Add(-ago))
		default:
			return p, errors.New("it needs " + positionForms)
		}
		return p, nil
	}}
}

// enumFlag adds a flag that takes the name of a value from first, which is the default, to last.
func enumFlag[E interface {
	~int
	fmt.Stringer
}](cmd *cobra.Command, into *E, first, last E, name, usage string) {
	var names []string
	for value := first; value <= last; value++ {
		names = append(names, value.String())
	}
	list := strings.Join(names, ", ")
	cmd.Flags().Var(&parsed[E]{into: into, kind: "name", parse: func(text string) (E, error) {
		if i := slices.Index(names, strings.ToLower(text)); i >= 0 {
			return first + E(i), nil
		}
		return 0, fmt.Errorf("it needs one of %s", list)
	}}, name, fmt.Sprintf("%s: %s (default %s)", usage, list, first))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

// filterFlags selects messages by tag or by properties.
type filterFlags struct{ tags, sql string }

func (f *filterFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.tags, "tags", "", "only messages with one of these `tags`, such as 'paid || shipped'")
	cmd.Flags().StringVar(&f.sql, "sql", "", "only messages whose properties meet this `condition`, such as 'amount > 100'")
	cmd.MarkFlagsMutuallyExclusive("tags", "sql")
}

func (f *filterFlags) isSet() bool { return f.tags != "" || f.sql != "" }

func (f *filterFlags) filter() mq.Filter {
	switch {
	case f.sql != "":
		return mq.SQL(f.sql)
	case f.tags != "":
		return mq.Tags(f.tags)
	}
	return mq.Filter{}
}

// copyIfGiven copies a flag's value if the command line has the flag.
func copyIfGiven[T any](cmd *cobra.Command, name string, to *T, value T) {
	if cmd.Flags().Changed(name) {
		*to = value
	}
}
