package snapshot

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/timers"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/format/keys"
)

const cacheBytes = 8 << 20

// repair makes the new store agree with itself, and notes in r what that shows to be missing. It changes the meaning
// of nothing that is whole.
func (c *copier) repair(ctx context.Context, r *Report) error {
	c.Delete(keys.Placement) // The copy belongs to no cluster.
	txn.Unpack(c.Editor)
	catalog := stored.RepairCatalog(c.Editor)
	r.LostSubscriptions = catalog.LostSubscriptions
	for _, id := range catalog.Renamed {
		r.Renamed = append(r.Renamed, cmp.Or(catalog.Topics[id], catalog.Groups[id]))
	}
	c.repairSchedules(r)
	c.repairDecisions(r)
	topics := slices.Sorted(maps.Keys(catalog.Topics))
	dropped, halves := txn.Repair(c.Editor, topics)
	r.Halves = halves
	for _, id := range dropped {
		r.Transactions = append(r.Transactions, id.String())
	}

	// A message that is sent again because it was lost must not count as a duplicate, so such a topic keeps no marks.
	keepsMarks := map[keys.ID]bool{0: true}
	for _, s := range catalog.Subscriptions {
		keepsMarks[s.ID] = true
	}
	for _, id := range topics {
		loss := TopicLoss{Topic: catalog.Topics[id]}
		loss.Gaps = topiclog.Repair(c.Editor, id, c.lostChunks(id))
		loss.Delayed = timers.Repair(c.Editor, id)
		keepsMarks[id] = len(loss.Gaps) == 0 && loss.Delayed == 0
		if !keepsMarks[id] {
			r.Topics = append(r.Topics, loss)
		}
		if err := cmp.Or(ctx.Err(), c.Flush(), c.repairSubscriptions(&catalog, id, r)); err != nil {
			return err
		}
	}
	for key, value := range c.All(keys.Marks) {
		if owner, ok := marks.Owner(key, value); !ok || !keepsMarks[owner] {
			c.Delete(key)
		}
	}
	return c.Flush()
}

// repairSchedules drops those that are malformed. An older version takes the place of one that cannot be read.
func (c *copier) repairSchedules(r *Report) {
	whole := map[string]bool{}
	for key, value := range c.All(keys.Schedules) {
		_, err := stored.Decode[stored.Schedule](key, value)
		whole[string(key)] = err == nil
		if err != nil {
			c.Delete(key)
			c.unreadable = append(c.unreadable, slices.Clone(key))
		}
	}
	for _, key := range c.unreadable {
		name, ok := strings.CutPrefix(string(key), string(keys.Schedules))
		switch {
		case !ok:
		case whole[string(key)]:
			r.OlderSchedules = append(r.OlderSchedules, name)
		default:
			r.LostSchedules = append(r.LostSchedules, name)
		}
	}
	r.OlderSchedules = slices.Compact(slices.Sorted(slices.Values(r.OlderSchedules)))
	r.LostSchedules = slices.Compact(slices.Sorted(slices.Values(r.LostSchedules)))
}

// repairDecisions drops those that are malformed.
func (c *copier) repairDecisions(r *Report) {
	lost := slices.Clone(c.unreadable)
	for key, value := range c.All(keys.Decisions) {
		if _, err := stored.Decode[stored.Decision](key, value); err != nil {
			c.Delete(key)
			lost = append(lost, slices.Clone(key))
		}
	}
	for _, key := range lost {
		if id, ok := strings.CutPrefix(string(key), string(keys.Decisions)); ok {
			r.LostVerdicts = append(r.LostVerdicts, id)
		}
	}
	r.LostVerdicts = slices.Compact(slices.Sorted(slices.Values(r.LostVerdicts)))
}

// lostChunks returns the sequence numbers in the keys of a topic's chunks that could not be read.
func (c *copier) lostChunks(topic keys.ID) (seqs []uint64) {
	for _, key := range c.unreadable {
		if id, table, _, _ := keys.Split(key); id == topic && table == keys.Chunks {
			seqs = append(seqs, keys.Last(key))
		}
	}
	slices.Sort(seqs)
	return seqs
}

func (c *copier) repairSubscriptions(catalog *stored.Catalog, topic keys.ID, r *Report) error {
	j := journal.New(c.Store, nil, journal.Config{}) // which is only read
	log := topiclog.New(j, topiclog.NewCache(cacheBytes), topic, 0, nil)
	log.Load()
	if m, ok := log.Previous(log.End().Seq); ok && timeOf(m).After(r.LastMessage) {
		r.LastMessage = timeOf(m)
	}
	for _, s := range catalog.Subscriptions {
		if s.Topic != topic {
			continue
		}
		loss := GroupLoss{Group: catalog.Groups[s.Group], Topic: catalog.Topics[topic]}
		from, back := delivery.Repair(c.Editor, s.ID, log)
		if m, ok := log.Next(from); ok && back {
			loss.From = timeOf(m)
		}
		// An older version of a progress record takes the place of one that cannot be read.
		progress := keys.In(s.ID, keys.Progress)
		if back || slices.ContainsFunc(c.unreadable, func(key keys.Key) bool { return slices.Equal(key, progress) }) {
			r.Groups = append(r.Groups, loss)
		}
	}
	return j.Err()
}

func timeOf(m topiclog.Message) time.Time { return time.Unix(0, m.At().Wall()) }
