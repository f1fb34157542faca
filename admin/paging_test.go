package admin

import (
	"context"
	"iter"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestASlowScanShowsWhatItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := &request{ctx: t.Context(), route: "rows", params: map[string][]string{}}
		l, err := pageOfScan(v, func(ctx context.Context) iter.Seq2[string, error] {
			return func(yield func(string, error) bool) {
				if yield("found", nil) {
					<-ctx.Done()
					yield("", ctx.Err())
				}
			}
		})
		require.NoError(t, err)
		require.Equal(t, listing[string]{Rows: []string{"found"}, Next: "./rows?skip=1", CutShort: true}, l)
	})
}
