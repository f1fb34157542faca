// Package input reads what people type into the command line and the dashboard.
//
// A text is read in the one way that it can be meant, or refused. Letter case and surrounding space do not matter,
// except in a tag. An error says what is needed, and leaves it to the caller to name the field and its text.
package input

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/pocketmq/mq/internal/format/record"
)

// List splits at commas and white space. It is for items that can contain neither.
func List(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// Word returns the form in which keywords are compared, so that "Drop_Oldest" is "drop-oldest".
func Word(text string) string {
	return strings.ToLower(strings.Join(strings.Fields(strings.NewReplacer("-", " ", "_", " ").Replace(text)), ""))
}

// Bool reads a yes or a no.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, errors.New("it needs true or false")
}

// ID reads the ID of a message or a transaction, which may have been pasted with its quotes.
func ID(text string) (string, error) {
	id := strings.Trim(strings.TrimSpace(text), `"'`)
	if _, ok := record.ParseID(id); !ok {
		return "", fmt.Errorf("%.64q is not an ID, which has %d hexadecimal digits", text, record.IDLength)
	}
	return id, nil
}

// Properties reads entries of the form name=value. It keeps a value as it is.
func Properties(entries []string) (map[string]string, error) {
	properties := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, fmt.Errorf("the property %.64q has to be name=value", entry)
		}
		if trimmed := strings.TrimSpace(name); trimmed != name { // as in "name = value"
			name, value = trimmed, strings.TrimSpace(value)
		}
		if _, twice := properties[name]; twice {
			return nil, fmt.Errorf("the property %.64q is given twice", name)
		}
		properties[name] = value
	}
	return properties, nil
}

// wholeNumber takes digits that are grouped as the dashboard shows them, or as Go allows.
var wholeNumber = regexp.MustCompile(`^(\d+(_\d+)*|[1-9]\d{0,2}(,\d{3})+)$`)

// ErrNotWhole is the error of [Whole] for a text that is no number at all.
var ErrNotWhole = errors.New("it needs a whole number")

// Whole reads a decimal number that is not negative, such as 7 or 100,000.
func Whole[N int | int64](text string) (N, error) {
	text = strings.TrimSpace(text)
	if !wholeNumber.MatchString(text) {
		return 0, ErrNotWhole
	}
	n, err := strconv.ParseInt(strings.NewReplacer(",", "", "_", "").Replace(text), 10, 64)
	if err != nil || int64(N(n)) != n {
		return 0, errors.New("the number is too large")
	}
	return N(n), nil
}
