package sqldedup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/sqldedup"
)

// firstRelease uses a table with the statements of the release that knew no groups.
type firstRelease struct{ *rig }

func (r firstRelease) literal(key string) string {
	if r.Dialect == sqldedup.PostgreSQL {
		return fmt.Sprintf(`'\x%x'`, key)
	}
	return fmt.Sprintf(`x'%x'`, key)
}

func (r firstRelease) mark(key string) (fresh bool) {
	now := time.Now().UnixMicro()
	expiry := now + day.Microseconds()
	claim := fmt.Sprintf(`INSERT INTO %s AS mark (expires_at, dedup_key) VALUES (%d, %s)
		ON CONFLICT (dedup_key) DO UPDATE SET expires_at = excluded.expires_at WHERE mark.expires_at <= %d`, r.Table, expiry, r.literal(key), now)
	if r.Dialect == sqldedup.MySQL {
		r.exec(fmt.Sprintf(`INSERT INTO %s (dedup_key, expires_at) VALUES (%s, 0) ON DUPLICATE KEY UPDATE expires_at = expires_at`, r.Table, r.literal(key)))
		claim = fmt.Sprintf(`UPDATE %s SET expires_at = %d WHERE dedup_key = %s AND expires_at <= %d`, r.Table, expiry, r.literal(key), now)
	}
	result, err := r.db.Exec(claim)
	require.NoError(r.t, err)
	n, err := result.RowsAffected()
	require.NoError(r.t, err)
	return n > 0
}

func (r firstRelease) unmark(key string) {
	r.exec(fmt.Sprintf(`DELETE FROM %s WHERE dedup_key = %s`, r.Table, r.literal(key)))
}

func TestMarksOfTheFirstReleaseHoldForEveryGroup(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		r.exec("DELETE FROM " + r.Table)
		require.True(t, firstRelease{r}.mark("k"))
		upgraded := connect(t, r.target)
		require.NoError(t, upgraded.CreateTable(t.Context()))
		require.Zero(t, upgraded.deleteExpired())
		for _, caller := range []*rig{upgraded, upgraded.as("billing"), upgraded.as("shipping")} {
			require.True(t, caller.seen("k"))
			require.False(t, caller.do("k"))
		}
	})
}

func TestRollingDeploySharesATable(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		old, billing, shipping := firstRelease{r}, r.as("billing"), r.as("shipping")
		for _, key := range []string{"forgotten", "marked again"} {
			require.True(t, billing.do(key))
			require.False(t, old.mark(key), "a redelivery to the old code repeats nothing")
			require.True(t, shipping.do(key))
			old.unmark(key)
			require.False(t, shipping.seen(key))
		}
		require.True(t, billing.do("forgotten"))
		require.True(t, shipping.do("forgotten"))

		require.True(t, old.mark("marked again"))
		require.False(t, r.as("mail").do("marked again"))

		billing.markExpired("expired")
		require.True(t, old.mark("expired"))
		require.False(t, billing.do("expired"))
		require.False(t, shipping.do("expired"))
	})
}
