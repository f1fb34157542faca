package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/pebbledb"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

// Report says what has been copied, and what is missing.
type Report struct {
	mqtype.Verification
	pebbledb.Damage
	// Node is set if the source belongs to a cluster. The copy is then a single broker with what that node had applied.
	Node bool
	// LastMessage is the time of the newest message that is left, or zero.
	LastMessage time.Time
	// Topics and Groups have those that have lost something.
	Topics []TopicLoss
	Groups []GroupLoss
	// Renamed has the new names of the topics and groups that have lost their definitions.
	Renamed           []string
	LostSubscriptions int
	// LostSchedules has the names of those that could not be read. OlderSchedules have gone back to an earlier state.
	LostSchedules, OlderSchedules []string
	// Transactions has the IDs of the pending transactions that were dropped because they lacked a message.
	Transactions []string
	// Halves counts the half messages that were dropped because they lacked a transaction.
	Halves int64
	// LostVerdicts has the IDs of the calls over several shards whose decisions could not be read. The shards that had yet to
	// hear of one roll their messages back.
	LostVerdicts []string
	// Empty is set for a shard of which nothing was left.
	Empty bool
	// Shards has the reports of shard 1 and those after it. Verification and Node above cover all shards, and the rest only shard 0.
	Shards []Report
}

// TopicLoss is the messages that a topic lacks.
type TopicLoss struct {
	Topic   string
	Gaps    []topiclog.Gap
	Delayed int64
}

// GroupLoss is a consumer group whose progress in a topic has gone back.
type GroupLoss struct {
	Group, Topic string
	// From is the time of the message from which it goes on, or zero if that is not known.
	From time.Time
}

// Salvage copies what can be read of the broker in from into to, which must be missing or empty, and says what is
// missing. If it fails, it removes what it has written.
//
// If only the newest commits are lost, the rest is a state that the broker once had. Otherwise each mechanism repairs its
// tables, so that no message that is left goes undelivered, at the price of delivering some again. Several shards are
// salvaged one by one into the same layout, and then made to agree on their topics.
func Salvage(ctx context.Context, from, to string, log *slog.Logger) (r Report, err error) {
	if isInside(to, from) {
		return r, errs.Invalid("%q lies within %q, which is to stay as it is; choose another directory", to, from)
	}
	err = createStore(to, log, func(store storage.Store) ([]byte, error) {
		s := &salvage{from: from, to: to, log: log}
		r, err = s.run(ctx, store)
		return currentFormat, err
	})
	return r, err
}

var currentFormat = keys.Version(stored.FormatVersion)

// isInside reports whether path is dir or lies below it, by whatever name.
func isInside(path, dir string) bool {
	outer, err := os.Stat(dir)
	if err != nil {
		return false
	}
	path, _ = filepath.Abs(path) // If that fails, so does writing there.
	for ; ; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}

// copier writes what has been read to the new store. It holds back the format, without which that cannot be opened.
type copier struct {
	*audit.Editor
	format     []byte
	unreadable []keys.Key
}

func (c *copier) Apply(op storage.Op) error {
	switch {
	case op.Kind == storage.OpDeleteRange:
		c.DeleteRange(op.Key, op.Value)
	case op.Kind == storage.OpDelete:
		c.Delete(op.Key)
	case bytes.Equal(op.Key, keys.Format):
		c.format = bytes.Clone(op.Value)
	default:
		c.Set(op.Key, op.Value)
	}
	return c.Err()
}

func (c *copier) Unreadable(key []byte) { c.unreadable = append(c.unreadable, bytes.Clone(key)) }

func (*copier) Fits(key, value []byte) bool {
	switch _, table, _, _ := keys.Split(key); table {
	case keys.Chunks, keys.Aside:
		return topiclog.Fits(key, value)
	case keys.Timers:
		return timers.Fits(key, value)
	default:
		return true
	}
}

// checkKind refuses what is no broker of a known format, and makes a single broker of a node.
func (c *copier) checkKind(r *Report) error {
	if _, guard := c.Get(marks.GuardFormat); guard {
		return fmt.Errorf("%w of messages: it belongs to a dedup.Guard, which starts anew in an empty directory", storage.ErrForeign)
	}
	if c.First(raftFormat, raftFormat.Next()) != nil {
		return fmt.Errorf("%w of messages: it is the Raft log of a node; give the node's own directory", storage.ErrForeign)
	}
	_, r.Node = c.Get(keys.Replica)
	c.Delete(keys.Replica)
	if c.format != nil {
		if err := keys.CheckVersion(c.format, stored.FormatVersion); errors.Is(err, storage.ErrForeign) {
			return err
		}
	}
	return c.Flush()
}

// raftFormat is the key that every Raft log has, and no broker.
var raftFormat = keys.Key("f")
