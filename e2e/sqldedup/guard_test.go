package sqldedup_test

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/sqldedup"
)

var errDeclined = errors.New("declined")

func TestEachExactKeyRunsOnceUntilForgotten(t *testing.T) {
	long := strings.Repeat("k", sqldedup.MaxKeyBytes-1)
	keys := []string{"a", "A", "a ", "a\x00", "á", "\xff", "\xfe", "1", "01", "'; DROP TABLE x; --", `\x61`, long + "1", long + "2"}
	eachDatabase(t, func(t *testing.T, r *rig) {
		for _, key := range keys {
			require.False(t, r.seen(key), "%q", key)
			require.True(t, r.do(key), "%q", key)
			require.True(t, r.seen(key), "%q", key)
		}
		require.NoError(t, r.CreateTable(t.Context()))
		require.NoError(t, r.Forget(t.Context(), "a"))
		require.NoError(t, r.Forget(t.Context(), "never marked"))
		for _, key := range keys {
			require.Equal(t, key == "a", r.do(key), "%q", key)
		}
		require.Equal(t, len(keys)+1, r.effects())
	})
}

func TestFailureLeavesNeitherMarkNorEffect(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		doThen := func(end func(cancel func()) error) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ran, err := r.Do(ctx, "k", func(ctx context.Context, tx *sql.Tx) error {
				require.NoError(t, r.effect(ctx, tx))
				return end(cancel)
			})
			require.True(t, ran)
			return err
		}
		require.Equal(t, errDeclined, doThen(func(func()) error { return errDeclined }))
		require.PanicsWithValue(t, "bug", func() { _ = doThen(func(func()) error { panic("bug") }) })
		require.ErrorIs(t, doThen(func(cancel func()) error { cancel(); return nil }), sqldedup.ErrOutcomeUnknown)
		require.True(t, r.do("k"))
		require.Equal(t, 1, r.effects())
	})
}

func TestMarkFollowsTheCallersTransaction(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		for _, commit := range []bool{false, true} {
			tx, err := r.db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			defer func() { _ = tx.Rollback() }()
			for _, want := range []bool{true, false} {
				fresh, err := r.Mark(t.Context(), tx, "k")
				require.NoError(t, err)
				require.Equal(t, want, fresh)
			}
			require.NoError(t, r.effect(t.Context(), tx), "a duplicate must leave the transaction usable")
			require.False(t, r.seen("k"))
			if commit {
				require.NoError(t, tx.Commit())
			} else {
				require.NoError(t, tx.Rollback())
			}
			require.Equal(t, commit, r.seen("k"))
		}
	})
}

func TestExpiredMarksAreClaimedAgainOrDeletedInBatches(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		r.markExpired("renewed", "a", "b", "c", "d", "e")
		require.False(t, r.seen("renewed"))
		require.True(t, r.do("renewed"))
		ran, err := r.guard(sqldedup.Options{Table: r.Table, Window: math.MaxInt64}).Do(t.Context(), "lasting", r.effect)
		require.NoError(t, err)
		require.True(t, ran)
		for _, want := range []int{2, 2, 1, 0} {
			n, err := r.DeleteExpired(t.Context(), 2)
			require.NoError(t, err)
			require.Equal(t, want, n)
		}
		require.False(t, r.do("renewed"))
		require.False(t, r.do("lasting"))
	})
}

func TestBadArgumentsAreRefused(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		errOf := func(_ any, err error) error { return err }
		ctx := t.Context()
		for key, want := range map[string]error{"": sqldedup.ErrInvalid, strings.Repeat("k", 256): sqldedup.ErrTooLarge} {
			require.ErrorIs(t, errOf(r.Do(ctx, key, r.effect)), want)
			require.ErrorIs(t, errOf(r.Seen(ctx, key)), want)
			require.ErrorIs(t, r.Forget(ctx, key), want)
		}
		for _, table := range []string{"a b", `a"`, "a`", "a.b", "A", "1a", "a\n", strings.Repeat("a", 49)} {
			require.ErrorIs(t, errOf(sqldedup.New(r.db, r.Dialect, &sqldedup.Options{Table: table})), sqldedup.ErrInvalid)
		}
		for i, err := range []error{
			errOf(sqldedup.New(nil, r.Dialect, nil)),
			errOf(sqldedup.New(r.db, 0, nil)),
			errOf(sqldedup.New(r.db, r.Dialect, &sqldedup.Options{Window: -1})),
			errOf(r.Do(ctx, "k", nil)),
			errOf(r.Do(sqldedup.WithGroup(ctx, ""), "k", r.effect)),
			r.Forget(sqldedup.WithGroup(ctx, ""), "k"),
			errOf(r.Mark(ctx, nil, "k")),
			errOf(r.DeleteExpired(ctx, 0)),
		} {
			require.ErrorIs(t, err, sqldedup.ErrInvalid, "call %d", i)
		}
		require.ErrorContains(t, errOf(r.guard(sqldedup.Options{Table: "absent"}).Do(ctx, "k", r.effect)), "absent")
		require.Zero(t, r.effects())
	})
}
