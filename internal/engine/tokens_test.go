package engine

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecentTokensKeepTheLastAndNoNeighbours(t *testing.T) {
	const first, step, count = math.MaxUint64 - 3*recentTokenCount, 3, 2*recentTokenCount + 1 // They wrap around.
	var r recentTokens
	for i := range uint64(count) {
		r.add(first + step*i)
	}
	r = r.clone()
	for i := range uint64(count) {
		require.Equal(t, i >= recentTokenCount, r.has(first+step*i), "token %d", i)
		require.False(t, r.has(first+step*i+1), "after token %d", i)
	}
}
