package snapshot

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// salvagedShard is what a repaired shard has to agree on with the others.
type salvagedShard struct {
	number int
	report Report
	broker stored.Broker
	// topics leaves out those of dead letters and retries, of which each shard has its own.
	topics  map[string]*stored.Topic
	changed []*stored.Topic
	// schedules says, by the name as shard 0 records it, whether one is moving away.
	schedules map[string]bool
	names     map[string]stored.Name
}

// load reads a store that has been repaired, and gives it its number, which a damaged one may have lost.
func (s *salvagedShard) load(e *audit.Editor) error {
	s.topics, s.schedules, s.names = map[string]*stored.Topic{}, map[string]bool{}, map[string]stored.Name{}
	for _, def := range keepWhole[stored.Topic](e, keys.Topics) {
		if !backend.IsEverywhere(def.Name) {
			s.topics[def.Name] = &def
		}
	}
	for _, def := range keepWhole[stored.Schedule](e, keys.Schedules) {
		s.schedules[backend.SchedulePrefix+def.Name] = def.MovesTo != nil
	}
	for _, def := range keepWhole[stored.Name](e, keys.Names) {
		s.names[def.Name] = def
	}
	for _, def := range keepWhole[stored.Broker](e, keys.Broker) {
		s.broker = def
	}
	b := &s.broker
	if b.Shard != s.number && (b.Shard > 0 || b.Shards > 0) {
		return errs.Invalid("the store is shard %d of several; give the directory that has them all, each in its place", b.Shard)
	}
	b.Shard, b.LastID = s.number, max(b.LastID, keys.FirstID(s.number))
	stored.Save(e, *b)
	return e.Flush()
}

// keepWhole returns the definitions under a prefix, and deletes those that are malformed.
func keepWhole[D stored.Definition](e *audit.Editor, prefix keys.Key) (whole []D) {
	for key, value := range e.All(prefix) {
		def, err := stored.Decode[D](key, value)
		if err != nil {
			e.Delete(key)
			continue
		}
		whole = append(whole, def)
	}
	return whole
}

// knownShards returns how many shards there are at least, by what this one says of others.
func (s *salvagedShard) knownShards() int {
	count := min(s.broker.Shards, backend.MaxShards)
	for _, name := range s.names {
		count = max(count, name.Shard+1)
	}
	for _, t := range s.topics {
		if t.Part != nil {
			count = max(count, slices.Max(t.Part.Shards)+1)
		}
	}
	return count
}

// home returns the definition of a topic whose home this is, or nil.
func (s *salvagedShard) home(name string) *stored.Topic {
	if t := s.topics[name]; t != nil && (t.Part == nil || t.Part.Home() == s.number) {
		return t
	}
	return nil
}

// setAside makes a topic that nothing would lead to one of its own, with a new name.
func (s *salvagedShard) setAside(t *stored.Topic) {
	delete(s.topics, t.Name)
	t.Name, t.Part, t.Config.Shards = fmt.Sprintf("salvaged-%d", t.ID), nil, 1
	s.topics[t.Name] = t
	s.changed = append(s.changed, t)
	s.report.Renamed = append(s.report.Renamed, t.Name)
}

// reconcile makes the shards agree with one another, so that all that is left can be reached by a name.
func (s *salvage) reconcile() error {
	s.setAsideRivals()
	s.setAsideOrphans()
	s.unconfirmHomes()
	for _, shard := range s.shards {
		err := s.withStore(shard.number, func(store storage.Store) error {
			e := &audit.Editor{Store: store}
			for _, t := range shard.changed {
				stored.Save(e, *t)
			}
			if shard.number == 0 {
				shard.broker.Shards = len(s.shards)
				stored.Save(e, shard.broker)
				s.recordNames(e)
			}
			return e.Flush()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachTopic visits the topics that the shards have when it is their turn, in a fixed order.
func (s *salvage) eachTopic(visit func(*salvagedShard, *stored.Topic)) {
	for _, shard := range s.shards {
		for _, name := range slices.Sorted(maps.Keys(shard.topics)) {
			visit(shard, shard.topics[name])
		}
	}
}

// homeOf returns the shard that keeps a topic's name, or NoShard. If a deletion was lost, there are two, and the recorded one wins.
func (s *salvage) homeOf(name string) int {
	if recorded, ok := s.shards[0].names[name]; ok && s.shards[recorded.Shard].home(name) != nil {
		return recorded.Shard
	}
	if n := slices.IndexFunc(s.shards, func(shard *salvagedShard) bool { return shard.home(name) != nil }); n >= 0 {
		return n
	}
	return backend.NoShard
}

func (s *salvage) setAsideRivals() {
	s.eachTopic(func(shard *salvagedShard, t *stored.Topic) {
		if shard.home(t.Name) != nil && s.homeOf(t.Name) != shard.number {
			shard.setAside(t)
		}
	})
}

// setAsideOrphans deals with the parts that their home does not know of.
func (s *salvage) setAsideOrphans() {
	s.eachTopic(func(shard *salvagedShard, t *stored.Topic) {
		if shard.home(t.Name) != nil {
			return
		}
		home := s.shards[t.Part.Home()].home(t.Name)
		if home == nil || home.Part == nil || keys.ID(t.Part.HomeVersion>>32) != home.ID || !slices.Contains(home.Part.Shards, shard.number) {
			shard.setAside(t)
		}
	})
}

// unconfirmHomes has each home bring its parts in line once the copy is opened, which creates those that were lost.
func (s *salvage) unconfirmHomes() {
	s.eachTopic(func(shard *salvagedShard, t *stored.Topic) {
		if t.Part == nil || shard.home(t.Name) == nil {
			return
		}
		differs := func(n int) bool {
			part := s.shards[n].topics[t.Name]
			return part == nil || uint32(part.Part.HomeVersion) != t.Version
		}
		if slices.ContainsFunc(t.Part.Shards[1:], differs) {
			t.Part.Unconfirmed = true
			shard.changed = append(shard.changed, t)
		}
	})
}

// recordNames has shard 0 point to each topic and schedule.
func (s *salvage) recordNames(e *audit.Editor) {
	names := s.shards[0].names
	record := func(name string, shard int) {
		if recorded := names[name]; recorded.Shard != shard { // One of shard 0 needs no record.
			names[name] = stored.Name{Name: name, Shard: shard, Serial: recorded.Serial}
			stored.Save(e, names[name])
		}
	}
	s.eachTopic(func(shard *salvagedShard, t *stored.Topic) {
		if shard.home(t.Name) != nil {
			record(t.Name, shard.number)
		}
	})
	for _, shard := range s.shards {
		for name, moving := range shard.schedules {
			recorded, known := names[name]
			_, there := s.shards[recorded.Shard].schedules[name]
			if !there && (!moving || !known) { // A move may have given the name to a shard that has yet to get the schedule.
				record(name, shard.number)
			}
		}
	}
}
