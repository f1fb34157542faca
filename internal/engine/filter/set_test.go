package filter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/filter"
)

func TestRelatedFilters(t *testing.T) {
	compile := func(expr string) filter.Filter {
		parse := filter.Tags
		if strings.Contains(expr, "'") {
			parse = filter.SQL
		}
		f, err := parse(expr)
		require.NoError(t, err)
		return f
	}
	for pair, related := range map[[2]string]bool{
		{"a", "a || b"}:                      true,
		{"a || b", "b || c"}:                 true,
		{"*", "x = 'a'"}:                     true,
		{"a", "TAGS IN ('a', 'b')"}:          true,
		{"x = 'a'", "x IN ('a', 'b')"}:       true,
		{"x = 'a'", "x = 'a' AND total > 5"}: true,
		{"a", "b"}:                           false,
		{"a", "x = 'a'"}:                     false,
		{"x = 'a'", "x = 'b'"}:               false,
		{"x = 'a'", "x <> 'a'"}:              false,
		{"x IN ('a')", "x NOT IN ('a')"}:     false,
	} {
		f, g := compile(pair[0]), compile(pair[1])
		require.Equal(t, related, filter.Related(f, g), pair)
		require.Equal(t, related, filter.Related(g, f), pair)
	}
}
