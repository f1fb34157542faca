package sqldedup_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/sqldedup"
)

func TestCreateTableNeedsNoPrivilegeIfTheTableExists(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		limited := connect(t, target{r.WithoutCreate(t), r.Table})
		require.NoError(t, limited.CreateTable(t.Context()))
		require.True(t, limited.do("k"))
		limited.markExpired("old")
		require.Equal(t, 1, limited.deleteExpired())
		require.ErrorContains(t, limited.guard(sqldedup.Options{Table: "absent"}).CreateTable(t.Context()), "denied")
	})
}

// The marks stay open until the calls have returned, so a call that waits for them fails, however long it is given.
func TestDeleteExpiredPassesOpenMarks(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		r = r.with(ctx)
		r.markExpired("renewed", "a", "b", "c")
		tx := r.markOpen(ctx, "new", "renewed")
		for _, want := range []int{2, 1, 0} {
			n, err := r.DeleteExpired(ctx, 2)
			require.NoError(t, err)
			require.Equal(t, want, n)
		}
		require.True(t, r.do("unrelated"))
		require.NoError(t, tx.Commit())
		require.True(t, r.seen("new"))
		require.True(t, r.seen("renewed"))
	})
}

// The database chooses its way to the rows by their number, and a scan would meet the open mark.
func TestDeleteExpiredPassesOpenMarksInTablesOfAnySize(t *testing.T) {
	eachServer(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		r.markOpen(ctx, "open")
		for _, size := range []int{1, 2, 3, 10, 50, 500, 1200} {
			var rows []string
			for i := range size {
				rows = append(rows, fmt.Sprintf("(%s, 1)", firstRelease{r}.literal(fmt.Sprint("\xff", i))))
			}
			r.exec("INSERT INTO " + r.Table + " VALUES " + strings.Join(rows, ", "))
			for _, want := range []int{min(size, 1100), max(size-1100, 0)} {
				n, err := r.DeleteExpired(ctx, 1100)
				require.NoError(t, err, "%d rows", size)
				require.Equal(t, want, n)
			}
		}
	})
}

// markOpen marks keys in a transaction that lasts until ctx ends.
func (r *rig) markOpen(ctx context.Context, keys ...string) *sql.Tx {
	tx, err := r.db.BeginTx(ctx, nil)
	require.NoError(r.t, err)
	for _, key := range keys {
		fresh, err := r.Mark(ctx, tx, key)
		require.NoError(r.t, err)
		require.True(r.t, fresh)
	}
	return tx
}
