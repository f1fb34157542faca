package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// listing is a file with one feature a line. Features are worded so that a compatible change only
// adds lines, and any other makes one disappear.
type listing struct {
	path     string
	features func() ([]string, error)
}

var (
	errIncompatible = errors.New("incompatible change")
	errOutOfDate    = errors.New("out of date")
)

// check returns errIncompatible if the code lacks a listed feature, and else errOutOfDate if it has an unlisted one.
func (l listing) check() error {
	listed, present, err := l.read()
	if err != nil {
		return err
	}
	if err := l.compatible(listed, present); err != nil {
		return err
	}
	if added := without(present, listed); len(added) > 0 {
		return fmt.Errorf("%s is %w; run 'go -C compat run .' to list these too:%s", l.path, errOutOfDate, marked("+", added))
	}
	return nil
}

// update rewrites the file. Unless mayBreak is set, it returns errIncompatible rather than lose a line.
func (l listing) update(mayBreak bool) error {
	listed, present, err := l.read()
	if err != nil {
		return err
	}
	if err := l.compatible(listed, present); err != nil && !mayBreak {
		return err
	}
	return os.WriteFile(l.path, []byte(strings.Join(present, "\n")+"\n"), 0o644)
}

func (l listing) compatible(listed, present []string) error {
	lost := without(listed, present)
	if len(lost) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w; restore the lines with a minus, or run 'go -C compat run . -break'; "+
		"if a release's docs describe them, users must gain by that, and CHANGELOG.md needs the upgrade step:%s%s",
		l.path, errIncompatible, marked("-", lost), marked("+", without(present, listed)))
}

// read returns the file's features and the code's.
func (l listing) read() (listed, present []string, err error) {
	text, err := os.ReadFile(l.path)
	if err != nil {
		return nil, nil, err
	}
	present, err = l.features()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", l.path, err)
	}
	listed = strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	return sorted(listed), sorted(present), nil
}

func sorted(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }

// without returns the lines that others, which is sorted, lacks.
func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}

func marked(mark string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "\n%s %s", mark, line)
	}
	return text.String()
}
