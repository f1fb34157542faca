package format

import (
	"context"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup"
)

func openGuard(t *testing.T, dir string) *dedup.Guard {
	g, err := dedup.Open(dir, &dedup.Options{Window: long})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.Close()) })
	return g
}

func writeGuard(t *testing.T) (files fs.FS) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		mark := func(g *dedup.Guard, key string) {
			_, err := g.Do(t.Context(), key, func(context.Context) error { return nil })
			require.NoError(t, err)
		}
		g := openGuard(t, dir)
		mark(g, "early")
		mark(g, "forgotten")
		require.NoError(t, g.Close())

		sleepUntil(secondRun)
		g = openGuard(t, dir)
		mark(g, "late\xff")
		require.NoError(t, g.Forget(t.Context(), "forgotten"))
		synctest.Wait()
		files = capture(t, dir)
	})
	return files
}

func TestGuard(t *testing.T) {
	eachVersion(t, "guard", writeGuard(t), func(t *testing.T, files fs.FS) {
		dir := unpack(t, files)
		synctest.Test(t, func(t *testing.T) {
			g := openGuard(t, dir) // its clock has gone back by secondRun, and its own time must not
			seenAt := func(d time.Duration) (keys []string) {
				sleepUntil(d)
				for _, key := range []string{"early", "forgotten", "late\xff"} {
					seen, err := g.Seen(t.Context(), key)
					require.NoError(t, err)
					if seen {
						keys = append(keys, key)
					}
				}
				return keys
			}
			require.Equal(t, []string{"early", "late\xff"}, seenAt(long-secondRun-time.Second))
			require.Equal(t, []string{"late\xff"}, seenAt(long-secondRun))
			require.Empty(t, seenAt(long))
		})
	})
}
