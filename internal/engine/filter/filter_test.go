package filter_test

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/filter"
)

func TestTagsMatchExactly(t *testing.T) {
	all := []string{"", "a", "A", "b", "a b", "*"}
	for expr, want := range map[string][]string{
		"": all, " * ": all, "a": {"a"}, " b || a ||": {"a", "b"}, "a b": {"a b"}, "a||*": {"a", "*"},
	} {
		f, err := filter.Tags(expr)
		require.NoError(t, err)
		var got []string
		for _, tag := range all {
			if f.Match(message(tag, nil)) {
				got = append(got, tag)
			}
		}
		assert.Equal(t, want, got, expr)
		assert.Equal(t, len(want) == len(all), f.All(), expr)
	}
}

func TestTagsRefuseBadExpressions(t *testing.T) {
	for expr, want := range map[string]string{"||": "names no tag", "a|b": `"a|b"`, "a|||b": `"|b"`} {
		_, err := filter.Tags(expr)
		assert.ErrorContains(t, err, want)
	}
	_, err := filter.Tags(strings.Repeat("a", filter.MaxLength))
	assert.NoError(t, err)
	_, err = filter.Tags(strings.Repeat("a", filter.MaxLength+1))
	assert.ErrorIs(t, err, filter.ErrTooLarge)
}

func TestTagsCanonicalIgnoresOrderAndRepeats(t *testing.T) {
	canonical := func(expr string) string {
		f, err := filter.Tags(expr)
		require.NoError(t, err)
		return f.Canonical
	}
	assert.Equal(t, canonical("a||b"), canonical(" b || a || b"))
	assert.NotEqual(t, canonical("a||b"), canonical("a||B"))
}

func FuzzTags(f *testing.F) {
	for _, expr := range []string{"", "*", "a", "a || b", "a|b", "||", "*||"} {
		f.Add(expr)
	}
	f.Fuzz(func(t *testing.T, expr string) {
		compiled, err := filter.Tags(expr)
		if err != nil {
			requirePrintable(t, err)
			return
		}
		for tag := range strings.SplitSeq(expr, "||") {
			tag = strings.TrimSpace(tag)
			require.Equal(t, compiled.All() || tag != "", compiled.Match(message(tag, nil)))
			require.Equal(t, compiled.All(), compiled.Match(message(tag+" ", nil)))
		}
	})
}

func requirePrintable(t *testing.T, err error) {
	text := err.Error()
	require.True(t, utf8.ValidString(text), "%q", text)
	require.False(t, strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }), "%q", text)
}
