package stored

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// lostOpens is more than the openings that a damaged store can have forgotten. Serial numbers must not be used again.
const lostOpens = 1 << 16

// Catalog is the definitions in a store.
type Catalog struct {
	Topics, Groups map[keys.ID]string
	Subscriptions  []Subscription
	// Renamed has the topics and groups whose definitions were lost, and which have a new name and the default configuration.
	Renamed []keys.ID
	// LostSubscriptions counts those whose definitions were lost.
	LostSubscriptions int
}

// RepairCatalog makes the definitions in a damaged store agree with one another, and with the data under their IDs.
func RepairCatalog(e *audit.Editor) Catalog {
	c := &catalogRepair{Editor: e, Catalog: Catalog{Topics: map[keys.ID]string{}, Groups: map[keys.ID]string{}}}
	loadNames(c, keys.Topics, c.Topics, func(t Topic) (keys.ID, string) { return t.ID, t.Name })
	loadNames(c, keys.Groups, c.Groups, func(g Group) (keys.ID, string) { return g.ID, g.Name })
	c.loadSubscriptions()
	c.adoptTables()
	for _, s := range c.Subscriptions {
		c.defineTopic(s.Topic)
		c.defineGroup(s.Group)
	}
	var m Broker
	value, _ := e.Get(keys.Broker)
	if json.Unmarshal(value, &m) != nil {
		m = Broker{}
	}
	m.LastID, m.Opens = max(m.LastID, c.lastID), m.Opens+lostOpens
	Save(e, m)
	return c.Catalog
}

type catalogRepair struct {
	*audit.Editor
	Catalog
	lastID keys.ID
}

// loadNames drops the definitions that are malformed. If a deletion was lost, a name has two, and the newer keeps it.
func loadNames[D Definition](c *catalogRepair, prefix keys.Key, names map[keys.ID]string, identify func(D) (keys.ID, string)) {
	ids := map[string]keys.ID{}
	for key, value := range c.All(prefix) {
		def, err := Decode[D](key, value)
		if err != nil {
			c.Delete(key)
			continue
		}
		id, name := identify(def)
		if older, taken := ids[name]; taken {
			c.Delete(prefix.ID(older))
			delete(names, older)
		}
		ids[name], names[id] = id, name
		c.lastID = max(c.lastID, id)
	}
}

// loadSubscriptions does the same for subscriptions, of which a group has one to a topic, beside those for broadcasts.
func (c *catalogRepair) loadSubscriptions() {
	found := map[keys.ID]Subscription{}
	shared := map[[2]keys.ID]keys.ID{}
	for key, value := range c.All(keys.Subscriptions) {
		def, err := Decode[Subscription](key, value)
		if err != nil {
			c.Delete(key)
			continue
		}
		if pair := [2]keys.ID{def.Group, def.Topic}; !def.Broadcast {
			if older, taken := shared[pair]; taken {
				c.Delete(keys.Subscriptions.ID(older))
				delete(found, older)
			}
			shared[pair] = def.ID
		}
		found[def.ID], c.lastID = def, max(c.lastID, def.ID, def.Group, def.Topic)
	}
	for _, id := range slices.Sorted(maps.Keys(found)) {
		c.Subscriptions = append(c.Subscriptions, found[id])
	}
}

// adoptTables defines a topic for messages that have none, and deletes all other data without a definition.
func (c *catalogRepair) adoptTables() {
	defined := map[keys.ID]bool{}
	for _, s := range c.Subscriptions {
		defined[s.ID] = true
	}
	all := keys.Of(0)[:1]
	for key := c.First(all, all.End()); key != nil; {
		id, _, _, _ := keys.Split(key)
		has := func(t keys.Table) bool { return c.First(keys.In(id, t), keys.In(id, t).End()) != nil }
		c.lastID = max(c.lastID, id)
		switch {
		case defined[id] || c.Topics[id] != "":
		case has(keys.Chunks) || has(keys.Aside) || has(keys.Timers) || has(keys.Halves):
			c.defineTopic(id)
		default:
			if has(keys.Progress) {
				c.LostSubscriptions++
			}
			c.DeleteAll(keys.Of(id))
		}
		key = c.First(keys.Of(id).End(), all.End())
	}
}

func (c *catalogRepair) rename(id keys.ID) string {
	c.Renamed = append(c.Renamed, id)
	return fmt.Sprintf("salvaged-%d", id)
}

func (c *catalogRepair) defineTopic(id keys.ID) {
	if c.Topics[id] != "" {
		return
	}
	name := c.rename(id)
	def := Topic{ID: id, Name: name, Version: 1, Config: rules.TopicDefaults(name)}
	c.Topics[id] = name
	Save(c.Editor, def)
}

func (c *catalogRepair) defineGroup(id keys.ID) {
	if c.Groups[id] != "" {
		return
	}
	cfg, _ := rules.ResolveGroup(mqtype.ConsumerGroupConfig{}, rules.GroupDefaults) // The defaults are valid.
	c.Groups[id] = c.rename(id)
	Save(c.Editor, Group{ID: id, Name: c.Groups[id], Version: 1, Config: cfg})
}
