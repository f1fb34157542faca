package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
	"github.com/pocketmq/mq/internal/operator/input"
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

// positive makes a flag refuse zero, which the library would take for its default.
func positive[N ~int | ~int64](flag *parsed[N]) *parsed[N] {
	parse := flag.parse
	flag.text = ""
	flag.parse = func(text string) (N, error) {
		n, err := parse(text)
		if err == nil && n == 0 {
			return 0, errors.New("it needs more than zero")
		}
		return n, err
	}
	return flag
}

// orNone lets a flag be "none", which is negative for the library. So is zero, which it would take for its default.
func orNone[N ~int | ~int64](flag *parsed[N]) *parsed[N] {
	parse := flag.parse
	flag.parse = func(text string) (N, error) {
		if input.Word(text) == "none" {
			return -1, nil
		}
		n, err := parse(text)
		return cmp.Or(n, -1), err
	}
	return flag
}

func sizeFlag(into *int64) *parsed[int64] {
	return &parsed[int64]{into: into, kind: "size", parse: parseSize}
}

// sizeWithUnit has no comma, which humanize would drop, so that 1,5GB would be 15 GB.
var sizeWithUnit = regexp.MustCompile(`^(?i)(\d+ *(b|bytes?)|\d*\.?\d+ *[kmgtpe]i?b?)$`)

// parseSize reads a number of bytes, such as 4096, 512KiB or 1.5 GB.
func parseSize(text string) (int64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch n, err := input.Whole[int64](text); {
	case !errors.Is(err, input.ErrNotWhole):
		return n, err
	case strings.Contains(text, ","):
		return 0, errors.New("a comma in a size can be read in two ways; write one such as 1.5GB or 1500MB")
	case !sizeWithUnit.MatchString(text):
		return 0, errors.New("it needs a size such as 512KiB or 2GB")
	}
	n, err := humanize.ParseBytes(strings.NewReplacer("bytes", "", "byte", "").Replace(text))
	if err != nil || n > math.MaxInt64 {
		return 0, errors.New("the size is too large")
	}
	return int64(n), nil
}

func countFlag(into *int) *parsed[int] {
	return &parsed[int]{into: into, kind: "number", text: strconv.Itoa(*into), parse: input.Whole[int]}
}

// thresholdFlag is a count that may also be "none", or -1 as in the library.
func thresholdFlag(into *int64) *parsed[int64] {
	return orNone(&parsed[int64]{into: into, kind: "number", parse: func(text string) (int64, error) {
		if strings.TrimSpace(text) == "-1" {
			return -1, nil
		}
		return input.Whole[int64](text)
	}})
}

func rateFlag(into *float64) *parsed[float64] {
	return &parsed[float64]{into: into, kind: "rate", parse: input.Rate}
}

func shareFlag(into *float64) *parsed[float64] {
	return &parsed[float64]{into: into, kind: "share", parse: input.Share}
}

func durationFlag(into *time.Duration) *parsed[time.Duration] {
	return &parsed[time.Duration]{into: into, kind: "duration", parse: input.Duration}
}

func listenFlag(into *string) *parsed[string] {
	return &parsed[string]{into: into, kind: "address", text: *into, parse: input.ListenAddress}
}

// textFlag refuses a second value, which would take the place of the first without a word.
func textFlag(into *string) *parsed[string] {
	return &parsed[string]{into: into, kind: "string", parse: func(text string) (string, error) {
		if *into != "" && *into != text {
			return "", errors.New("it takes only one value")
		}
		return text, nil
	}}
}

// fieldFlag sets a field of a message. Like any other text, one that is a string takes only one value.
func fieldFlag(m *mq.Message, f field.Field) *parsed[string] {
	flag := textFlag(new(string))
	onlyOne := flag.parse
	flag.kind = cmp.Or(f.Kind, flag.kind)
	flag.parse = func(text string) (string, error) {
		if _, err := onlyOne(text); err != nil && f.Kind == "" {
			return "", err
		}
		return text, f.Parse(m, text)
	}
	return flag
}

// listFlag adds to a list each time that it is given.
func listFlag[T any](into *[]T, parse func(string) ([]T, error)) *parsed[[]T] {
	return &parsed[[]T]{into: into, kind: "list", parse: func(text string) ([]T, error) {
		items, err := parse(text)
		if err == nil && len(items) == 0 {
			return nil, errors.New("it is empty")
		}
		return append(*into, items...), err
	}}
}

// eachOf returns a parser for a list of what parse reads.
func eachOf(parse func(string) (string, error)) func(string) ([]string, error) {
	return func(text string) (items []string, _ error) {
		for _, word := range input.List(text) {
			item, err := parse(word)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
}

// yesOrNo is a switch that also takes words such as "yes" and "off".
type yesOrNo struct{ pflag.Value }

func (v yesOrNo) IsBoolFlag() bool { return true }

func (v yesOrNo) Set(text string) error {
	on, err := input.Bool(text)
	if err != nil {
		return err
	}
	return v.Value.Set(strconv.FormatBool(on))
}

// widenSwitches makes a [yesOrNo] of each switch of a command and of those below it.
func widenSwitches(cmd *cobra.Command) {
	for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.PersistentFlags()} {
		flags.VisitAll(func(f *pflag.Flag) {
			if f.Value.Type() == "bool" {
				f.Value = yesOrNo{f.Value}
			}
		})
	}
	for _, child := range cmd.Commands() {
		widenSwitches(child)
	}
}

// position is a place in a topic.
type position struct {
	mq.Position
	set, inQueue bool
}

func positionFlag(into *position) *parsed[position] {
	return &parsed[position]{into: into, kind: "position", parse: func(text string) (position, error) {
		p, inQueue, err := input.Position(text, time.Now())
		return position{p, true, inQueue}, err
	}}
}

// startFlag is a position at which a group begins. It refuses a time in the future, which would skip the backlog.
func startFlag(into *position) *parsed[position] {
	flag := positionFlag(into)
	parse := flag.parse
	flag.parse = func(text string) (position, error) {
		if t, err := input.Time(text, time.Local); err == nil && t.After(time.Now()) {
			return position{}, errors.New("that time is in the future; to skip the whole backlog, write latest")
		}
		return parse(text)
	}
	return flag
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
		if i := slices.Index(operator.Map(names, input.Word), input.Word(text)); i >= 0 {
			return first + E(i), nil
		}
		return 0, fmt.Errorf("it needs one of %s", list)
	}}, name, fmt.Sprintf("%s: %s (default %s)", usage, list, first))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

// copyIfGiven copies a flag's value if the command line has the flag.
func copyIfGiven[T any](cmd *cobra.Command, name string, to *T, value T) {
	if cmd.Flags().Changed(name) {
		*to = value
	}
}
