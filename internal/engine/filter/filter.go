// Package filter compiles lists of tags and SQL92 conditions, which decide what a subscription receives. A compiled
// filter never changes, cannot fail on any message, and is safe for concurrent use.
package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/format/record"
)

// MaxLength is the longest expression, in bytes.
const MaxLength = 16 << 10

// ErrTooLarge marks an expression that is beyond a limit, as opposed to malformed.
var ErrTooLarge = errors.New("filter too large")

// Filter is a compiled expression. The zero value matches everything.
type Filter struct {
	// Canonical is the same for expressions that differ only in their spelling.
	Canonical string
	match     func(record.Payload) bool
	tags      []string // sorted; nil unless it is a list of tags
	words     []string // see wordsOf; a list of tags has those of its SQL
}

// All reports whether the filter matches every message.
func (f Filter) All() bool { return f.match == nil }

// Match reports whether the filter lets a message through.
func (f Filter) Match(p record.Payload) bool { return f.match == nil || f.match(p) }

func checkLength(expr string) error {
	if len(expr) > MaxLength {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(expr), MaxLength)
	}
	return nil
}

// SplitTags returns the terms of a list that "||" separates.
func SplitTags(expr string) (tags []string) {
	for tag := range strings.SplitSeq(expr, "||") {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags
}

// Tags compiles a list of tags separated by "||". An empty expression or "*" matches everything.
func Tags(expr string) (Filter, error) {
	if err := checkLength(expr); err != nil {
		return Filter{}, err
	}
	expr = strings.TrimSpace(expr)
	if expr == "" || expr == "*" {
		return Filter{}, nil
	}
	tags := map[string]bool{}
	for _, tag := range SplitTags(expr) {
		if strings.Contains(tag, "|") {
			return Filter{}, fmt.Errorf(`tag filter: %.64q has a single bar; separate tags with "||", or match a tag that has one with SQL`, tag)
		}
		tags[tag] = true
	}
	if len(tags) == 0 {
		return Filter{}, fmt.Errorf("tag filter %.64q names no tag", expr)
	}
	sorted := slices.Sorted(maps.Keys(tags))
	words := []string{tagName}
	for _, tag := range sorted {
		words = append(words, "'"+strings.ReplaceAll(tag, "'", "''")+"'")
	}
	slices.Sort(words)
	return Filter{
		Canonical: "tags " + strings.Join(sorted, "||"),
		tags:      sorted,
		words:     words,
		match:     func(p record.Payload) bool { return tags[string(p.Field(record.Tag))] },
	}, nil
}
