package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asNode {
		main()
		return
	}
	m.Run()
}

func TestTheClusterGrowsUnderLoadAndLosesNothing(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out), out.String())
	all := func(pattern string) (found []string) {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(out.String(), -1) {
			found = append(found, m[1])
		}
		require.NotEmpty(t, found, "%s in %s", pattern, &out)
		return found
	}
	leaders, members := all(`led by (.)`), all(`is on (. . .),`)
	require.Equal(t, []string{"a b c", "a b c", "a b c", "a b c"}, members[:shards])
	require.ElementsMatch(t, []string{"a b c", "a b d", "a c d", "b c d"}, members[shards:])
	require.ElementsMatch(t, ids, leaders[shards:])
	require.Equal(t, all(`sent (\d+) orders`), all(`consumed (\d+),`))
	t.Log(out.String())
}
