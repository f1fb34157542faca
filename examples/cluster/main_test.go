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

func TestTheConsumerOutlivesTheLeader(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out), out.String())
	all := func(pattern string) (found []string) {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(out.String(), -1) {
			found = append(found, m[1])
		}
		require.NotEmpty(t, found, "%s in %s", pattern, &out)
		return found
	}
	require.Equal(t, all(`and (.) leads`), all(`killed (.)`))
	require.NotEqual(t, all(`killed (.)`), all(`(.) leads now, and has 6 orders`))
	require.Equal(t, []string{"1", "2", "3", "4", "5", "6"}, all(`consumed order (\d)`))
}
