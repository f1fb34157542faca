package format

import (
	"context"
	"io/fs"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup"
	"github.com/pocketmq/mq/internal/marks"
)

func openGuard(t *testing.T, dir string) *dedup.Guard {
	g, err := dedup.Open(dir, &dedup.Options{Window: long, Logger: options.Logger})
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
		_, err := g.Do(dedup.WithGroup(t.Context(), "billing"), "billed", func(context.Context) error { return nil })
		require.NoError(t, err)
		synctest.Wait()
		files = capture(t, dir)
	})
	return files
}

func TestGuardKeepsGroupsApartFromVersion2On(t *testing.T) {
	eachVersion(t, "guard", writeGuard(t), func(t *testing.T, files fs.FS) {
		hasGroups := contents(t, files)[string(marks.GuardFormat)] != "1"
		dir := unpack(t, files)
		synctest.Test(t, func(t *testing.T) {
			g := openGuard(t, dir)
			runs := func(group, key string) bool {
				ran, err := g.Do(dedup.WithGroup(t.Context(), group), key, func(context.Context) error { return nil })
				require.NoError(t, err)
				return ran
			}
			require.False(t, runs("billing", "early"))
			require.False(t, runs("shipping", "early"))
			require.Equal(t, !hasGroups, runs("billing", "billed"))
			require.True(t, runs("shipping", "billed"))
		})
		require.NotEqual(t, "1", contents(t, os.DirFS(dir))[string(marks.GuardFormat)], "version 1 would misread a group's mark")
	})
}

func TestGuard(t *testing.T) { eachVersion(t, "guard", writeGuard(t), checkGuard) }

func checkGuard(t *testing.T, files fs.FS) {
	dir := unpack(t, files)
	synctest.Test(t, func(t *testing.T) {
		sleepUntil(secondRun)
		g := openGuard(t, dir)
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
		require.Equal(t, []string{"early", "late\xff"}, seenAt(long-time.Second))
		require.Equal(t, []string{"late\xff"}, seenAt(long))
		require.Equal(t, []string{"late\xff"}, seenAt(long+secondRun-time.Second))
		require.Empty(t, seenAt(long+secondRun))
	})
}
