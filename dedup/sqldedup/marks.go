package sqldedup

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"maps"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/dispatch/scope"
)

// address names the rows that say whether a key is marked for a group.
//
// The key's own row expires with the last of its marks, and its lock guards the other rows. A release that knows no
// groups uses only that row, so it shares a table with this one. The summary is a copy of the expiry that groups last
// gave it. While the two agree, each group's row is its mark. Otherwise the key's row is a mark for every group, and
// the rows of groups are left over from before.
type address struct {
	key            string
	summary, group string // Both are empty for scope.None.
}

// summaryKey returns the key of a summary, with which those of its groups' rows start.
func summaryKey(key string) string { return "\xffg" + hash(key) }

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:])
}

// locate checks a call's key and group.
func locate(ctx context.Context, key string) (address, error) {
	if err := scope.CheckKey(key, MaxKeyBytes); err != nil {
		return address{}, during("key", err)
	}
	group, err := scope.Group(ctx)
	if err != nil || group == scope.None {
		return address{key: key}, during("group", err)
	}
	summary := summaryKey(key)
	return address{key, summary, summary + hash(group)}, nil
}

func (a address) hasGroup() bool { return a.group != "" }

// keys has the key's own row first, so that its lock is taken first.
func (a address) keys() []string {
	if a.hasGroup() {
		return []string{a.key, a.summary, a.group}
	}
	return []string{a.key}
}

// byGroup reports whether the group's own row decides.
func (a address) byGroup(expiries map[string]int64) bool {
	return a.hasGroup() && expiries[a.summary] == expiries[a.key]
}

// expiry returns until when the key is marked for the group.
func (a address) expiry(expiries map[string]int64) int64 {
	if a.byGroup(expiries) {
		return min(expiries[a.group], expiries[a.key])
	}
	return expiries[a.key]
}

// lock locks the rows of an address, and returns their expiries. It inserts missing rows as expired ones, since
// InnoDB would otherwise lock the gap in which they would lie.
func (g *Guard) lock(ctx context.Context, tx *sql.Tx, a address) (map[string]int64, error) {
	var rows []row
	for _, key := range a.keys() {
		rows = append(rows, row{key: key})
	}
	if err := g.upsert(ctx, tx, g.sql.reserve, rows...); err != nil {
		return nil, err
	}
	return g.expiries(ctx, tx, g.sql.readLocked, a.keys()...)
}

func (g *Guard) mark(ctx context.Context, tx *sql.Tx, a address) (fresh bool, err error) {
	// Writing comes first, because SQLite does not wait for another writer in a transaction that has read.
	expiries, err := g.lock(ctx, tx, a)
	if err != nil {
		return false, err
	}
	now, err := g.readTime(ctx, tx)
	if err != nil || a.expiry(expiries) > now.likely {
		return false, err
	}
	expiry := now.latest + g.window
	rows := []row{{a.key, expiry}}
	if a.hasGroup() {
		last := max(expiry, expiries[a.key])
		rows = []row{{a.key, last}, {a.summary, last}, {a.group, expiry}}
	}
	if !a.byGroup(expiries) && expiries[a.summary] > now.likely {
		// A release that knows no groups has forgotten the key, and left their rows.
		if err := g.forgetAll(ctx, tx, a.key); err != nil {
			return false, err
		}
	}
	err = g.upsert(ctx, tx, g.sql.write, rows...)
	return err == nil, err
}

func (g *Guard) forget(ctx context.Context, tx *sql.Tx, a address) error {
	expiries, err := g.lock(ctx, tx, a)
	if err != nil {
		return err
	}
	if !a.byGroup(expiries) {
		return g.forgetAll(ctx, tx, a.key)
	}
	groups, err := g.groupRows(ctx, tx, a.key)
	if err != nil {
		return err
	}
	var last int64
	for key, expiry := range groups {
		if key != a.summary && key != a.group {
			last = max(last, min(expiry, expiries[a.key]))
		}
	}
	if last == 0 {
		return g.forgetAll(ctx, tx, a.key)
	}
	return g.upsert(ctx, tx, g.sql.write, row{a.key, last}, row{a.summary, last}, row{key: a.group})
}

// forgetAll deletes every row of a locked key. It takes them one by one, since InnoDB locks the neighbours of a range.
func (g *Guard) forgetAll(ctx context.Context, tx *sql.Tx, key string) error {
	rows, err := g.groupRows(ctx, tx, key)
	if err != nil {
		return err
	}
	for _, rowKey := range append(slices.Collect(maps.Keys(rows)), key) {
		if _, err := g.table.Exec(ctx, tx, g.sql.delete, []byte(rowKey)); err != nil {
			return err
		}
	}
	return nil
}

// groupRows returns the expiries of a key's summary and of all its groups.
func (g *Guard) groupRows(ctx context.Context, tx *sql.Tx, key string) (map[string]int64, error) {
	summary := summaryKey(key)
	return g.expiries(ctx, tx, g.sql.readRange, summary, summary+strings.Repeat("\xff", sha256.Size))
}
