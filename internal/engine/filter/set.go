package filter

import (
	"slices"

	"github.com/pocketmq/mq/internal/format/record"
)

// Related reports whether two filters look like versions of one consumer's: one matches everything, they share a tag, or
// one only adds values or conditions to the other.
func Related(f, g Filter) bool {
	switch {
	case f.All() || g.All():
		return true
	case f.tags != nil && g.tags != nil:
		return slices.ContainsFunc(f.tags, func(tag string) bool { return has(g.tags, tag) })
	case f.negates() != g.negates():
		return false
	}
	return hasAll(f.words, g.words) || hasAll(g.words, f.words)
}

func (f Filter) negates() bool { return has(f.words, "NOT") || has(f.words, "<>") }

// Covers is true only if f is known to match all that g does.
func (f Filter) Covers(g Filter) bool {
	return f.All() || f.Canonical == g.Canonical || g.tags != nil && hasAll(f.tags, g.tags)
}

// Set is the filters of a subscription's consumers.
type Set []Filter

// Match reports whether any of the filters lets a message through.
func (s Set) Match(p record.Payload) bool {
	for i := range s {
		if s[i].Match(p) {
			return true
		}
	}
	return false
}

// All reports whether one of the filters matches every message.
func (s Set) All() bool { return slices.ContainsFunc(s, Filter.All) }

// Index returns the place of a filter in the set, or -1.
func (s Set) Index(f Filter) int {
	return slices.IndexFunc(s, func(g Filter) bool { return g.Canonical == f.Canonical })
}

// Equal reports whether two sets have the same filters in the same order.
func (s Set) Equal(other Set) bool {
	return slices.EqualFunc(s, other, func(f, g Filter) bool { return f.Canonical == g.Canonical })
}

// wordsOf returns an SQL expression's tokens, sorted, without those that only join or list values.
func wordsOf(tokens []token) (words []string) {
	for _, t := range tokens {
		switch t.text {
		case "", "AND", "OR", "IN", "=", "(", ")", ",":
		default:
			words = append(words, t.text)
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func has(sorted []string, s string) bool {
	_, ok := slices.BinarySearch(sorted, s)
	return ok
}

func hasAll(sorted, others []string) bool {
	return !slices.ContainsFunc(others, func(s string) bool { return !has(sorted, s) })
}
