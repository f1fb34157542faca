package snapshot

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

type topic struct {
	name   string
	log    topiclog.Audit
	index  postings.Audit
	timers timers.Audit
	halves txn.Audit
}

type subscription struct {
	stored.Subscription
	delivery.Audit
}

// checker reads one shard. It relies on the order of the keys: the broker's record comes first, and definitions come before
// transactions and tables.
type checker struct {
	*totals
	hasFormat, hasBroker bool
	broker               stored.Broker
	defined              map[keys.ID]bool
	topics               map[keys.ID]*topic
	groups               map[keys.ID]string
	subscriptions        map[keys.ID]*subscription
	bundles              txn.Unpacker
	markOwners           []keys.ID // rising
}

// Verify returns what a snapshot holds, the error that ends it, or storage.ErrCorrupt for its first flaw. It refuses
// one of a later release, which a server may send. It reads the snapshot once, in key order, and its memory grows only with
// the number of topics, groups and subscriptions.
func Verify(entries iter.Seq2[storage.Op, error]) (mqtype.Verification, error) {
	var sum totals
	c := sum.newChecker()
	for op, err := range entries {
		switch {
		case err != nil:
		case bytes.Equal(op.Key, keys.NextShard):
			err = c.close()
			c = sum.newChecker()
		default:
			err = c.check(op)
		}
		if err != nil {
			return mqtype.Verification{}, err
		}
	}
	if err := c.close(); err != nil {
		return mqtype.Verification{}, err
	}
	return sum.Verification, nil
}

// totals is what the shards of a snapshot hold together. What several of them define counts once.
type totals struct {
	mqtype.Verification
	topicNames, groupNames map[string]bool
	subscribed             map[[3]string]bool // by group, topic and broadcast consumer
}

func (t *totals) newChecker() *checker {
	if t.topicNames == nil {
		t.topicNames, t.groupNames, t.subscribed = map[string]bool{}, map[string]bool{}, map[[3]string]bool{}
	}
	return &checker{totals: t, defined: map[keys.ID]bool{}, topics: map[keys.ID]*topic{}, groups: map[keys.ID]string{}, subscriptions: map[keys.ID]*subscription{}}
}

func (c *checker) check(op storage.Op) error {
	if bytes.Equal(op.Key, keys.Format) {
		if version, err := strconv.Atoi(string(op.Value)); err == nil && version > stored.FormatVersion {
			return keys.CheckVersion(op.Value, stored.FormatVersion)
		}
	}
	c.Entries++
	c.Bytes += int64(len(op.Key) + len(op.Value))
	if err := c.visit(op.Key, op.Value); err != nil {
		return c.corrupt(fmt.Errorf("%w (at key %.32x)", err, op.Key))
	}
	return nil
}

func (c *checker) close() error { return c.corrupt(c.finish()) }

func (c *checker) corrupt(flaw error) error {
	if c.broker.Shard > 0 {
		flaw = wrapIn("shard "+strconv.Itoa(c.broker.Shard), flaw)
	}
	if flaw == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", storage.ErrCorrupt, flaw)
}

func (c *checker) visit(key, value []byte) error {
	if id, table, rest, ok := keys.Split(key); ok {
		return c.visitTable(id, audit.Entry{Table: table, Key: rest, Value: value})
	}
	switch {
	case bytes.Equal(key, keys.Broker):
		c.hasBroker = true
		def, err := stored.Decode[stored.Broker](key, value)
		c.broker = def
		return wrapIn("the broker's record", err)
	case !c.hasBroker:
		return errNoBroker
	case bytes.Equal(key, keys.Format):
		c.hasFormat = keys.CheckVersion(value, stored.FormatVersion) == nil
		if !c.hasFormat {
			return audit.Malformed("the format version")
		}
		return nil
	case bytes.HasPrefix(key, keys.Schedules):
		c.Schedules++
		_, err := stored.Decode[stored.Schedule](key, value)
		return wrapIn("a schedule", err)
	case bytes.HasPrefix(key, keys.Decisions):
		_, err := stored.Decode[stored.Decision](key, value)
		return wrapIn("a verdict for other shards", err)
	case bytes.HasPrefix(key, keys.Names):
		_, err := stored.Decode[stored.Name](key, value)
		return wrapIn("the record of a name", err)
	case bytes.HasPrefix(key, keys.Marks):
		return c.visitMark(key, value)
	case bytes.HasPrefix(key, keys.Transactions):
		c.PendingTxs++
		return txn.AuditTx(key, value, c.halvesOf)
	case bytes.HasPrefix(key, keys.Bundles):
		return c.visitBundle(key, value)
	case bytes.HasPrefix(key, keys.Groups):
		def, err := stored.Decode[stored.Group](key, value)
		c.groups[def.ID] = def.Name
		return wrapIn("the definition of a consumer group", cmp.Or(err, c.define(def.ID)))
	case bytes.HasPrefix(key, keys.Subscriptions):
		def, err := stored.Decode[stored.Subscription](key, value)
		c.subscriptions[def.ID] = &subscription{Subscription: def}
		return wrapIn("the definition of a subscription", cmp.Or(err, c.define(def.ID)))
	case bytes.HasPrefix(key, keys.Topics):
		def, err := stored.Decode[stored.Topic](key, value)
		c.topics[def.ID] = &topic{name: def.Name}
		return wrapIn("the definition of a topic", cmp.Or(err, c.define(def.ID)))
	}
	return audit.ErrNoTable
}

var errNoBroker = errors.New("the broker's record is missing")

func (c *checker) define(id keys.ID) error {
	if id == 0 || id > c.broker.LastID && !c.broker.Wrapped || c.defined[id] {
		return fmt.Errorf("ID %d has not been handed out, or is used twice", id)
	}
	c.defined[id] = true
	return nil
}

func (c *checker) halvesOf(id keys.ID) *txn.Audit {
	if t := c.topics[id]; t != nil {
		return &t.halves
	}
	return nil
}

func (c *checker) visitBundle(key, value []byte) (err error) {
	if !c.bundles.Visit(key, value, func(key, value []byte) { err = cmp.Or(err, c.visit(key, value)) }) {
		return audit.Malformed("a bundle of transactions")
	}
	return err
}

func (c *checker) visitMark(key, value []byte) error {
	owner, ok := marks.Owner(key, value)
	if !ok {
		return audit.Malformed("a deduplication mark")
	}
	c.Marks++
	if n := len(c.markOwners); owner != 0 && (n == 0 || c.markOwners[n-1] != owner) { // 0 is the broker
		c.markOwners = append(c.markOwners, owner)
	}
	return nil
}

func (c *checker) visitTable(id keys.ID, e audit.Entry) error {
	if s := c.subscriptions[id]; s != nil {
		return c.inSubscription(s, s.Visit(e))
	}
	t := c.topics[id]
	if t == nil {
		return fmt.Errorf("data lies under ID %d, which no topic or subscription has", id)
	}
	err := t.log.Visit(e)
	if errors.Is(err, audit.ErrNoTable) {
		err = t.index.Visit(e)
	}
	if errors.Is(err, audit.ErrNoTable) {
		err = t.timers.Visit(e)
	}
	if errors.Is(err, audit.ErrNoTable) {
		err = t.halves.Visit(e)
	}
	return inTopic(t, err)
}

func (c *checker) finish() error {
	switch {
	case !c.hasBroker:
		return errNoBroker
	case !c.hasFormat:
		return errors.New("the format version is missing")
	}
	for _, id := range c.markOwners {
		if c.topics[id] == nil && c.subscriptions[id] == nil {
			return fmt.Errorf("deduplication marks lie under ID %d, which no topic or subscription has", id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.topics)) {
		t := c.topics[id]
		if err := cmp.Or(t.log.Finish(), t.index.Finish(t.log.End()), t.timers.Finish(), t.halves.Finish()); err != nil {
			return inTopic(t, err)
		}
		c.topicNames[t.name] = true
		c.Messages += t.log.Count()
		c.Delayed += t.timers.Count()
		c.Half += t.halves.Count()
	}
	for _, id := range slices.Sorted(maps.Keys(c.subscriptions)) {
		s := c.subscriptions[id]
		if c.topics[s.Topic] == nil || c.groups[s.Group] == "" {
			return fmt.Errorf("subscription %d refers to a topic or consumer group that does not exist", id)
		}
		if err := s.Finish(c.topics[s.Topic].log.End()); err != nil {
			return c.inSubscription(s, err)
		}
		c.Unfinished += s.Count()
		name := [3]string{c.groups[s.Group], c.topics[s.Topic].name}
		if s.Broadcast {
			name[2] = cmp.Or(s.ResumeKey, fmt.Sprint("\x00", id))
		}
		c.subscribed[name] = true
	}
	for _, name := range c.groups {
		c.groupNames[name] = true
	}
	c.Topics, c.ConsumerGroups, c.Subscriptions = len(c.topicNames), len(c.groupNames), len(c.subscribed)
	return nil
}

func inTopic(t *topic, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %q: %w", t.name, err)
}

func (c *checker) inSubscription(s *subscription, err error) error {
	if err == nil {
		return nil
	}
	if t := c.topics[s.Topic]; t != nil {
		return fmt.Errorf("subscription of group %q to topic %q: %w", c.groups[s.Group], t.name, err)
	}
	return fmt.Errorf("subscription %d: %w", s.ID, err)
}

func wrapIn(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
