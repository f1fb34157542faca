package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// lostOpens is more than the openings that a damaged store can have forgotten. Serial numbers must not be used again.
const lostOpens = 1 << 16

// Catalog is the definitions in a store.
type Catalog struct {
	Topics, Groups map[keys.ID]string
	Subscriptions  []Definition
	// Renamed has the topics and groups whose definitions were lost, and which have a new name and the default configuration.
	Renamed []keys.ID
	// LostSubscriptions counts those whose definitions were lost.
	LostSubscriptions int
}

// RepairCatalog makes the definitions in a damaged store agree with one another, and with the data under their IDs.
func RepairCatalog(e *audit.Editor) Catalog {
	c := &catalogRepair{Editor: e, Catalog: Catalog{Topics: map[keys.ID]string{}, Groups: map[keys.ID]string{}}}
	c.loadNames(keys.Topics, DecodeTopic, c.Topics)
	c.loadNames(keys.Groups, DecodeGroup, c.Groups)
	c.loadSubscriptions()
	c.adoptTables()
	for _, s := range c.Subscriptions {
		c.defineTopic(s.Topic)
		c.defineGroup(s.Group)
	}
	var m meta
	value, _ := e.Get(keys.Broker)
	if json.Unmarshal(value, &m) != nil {
		m = meta{}
	}
	m.LastID, m.Opens = max(m.LastID, c.lastID), m.Opens+lostOpens
	setDefinition(e, keys.Broker, m)
	return c.Catalog
}

type catalogRepair struct {
	*audit.Editor
	Catalog
	lastID keys.ID
}

func setDefinition[D definition](e *audit.Editor, key keys.Key, def D) {
	value, _ := json.Marshal(def) // Definitions are plain data.
	e.Set(key, value)
}

// loadNames drops the definitions that are malformed. If a deletion was lost, a name has two, and the newer keeps it.
func (c *catalogRepair) loadNames(prefix keys.Key, decode func(key, value []byte) (Definition, error), names map[keys.ID]string) {
	ids := map[string]keys.ID{}
	for key, value := range c.All(prefix) {
		def, err := decode(key, value)
		if err != nil {
			c.Delete(key)
			continue
		}
		if older, taken := ids[def.Name]; taken {
			c.Delete(prefix.ID(older))
			delete(names, older)
		}
		ids[def.Name], names[def.ID], c.lastID = def.ID, def.Name, max(c.lastID, def.ID)
	}
}

// loadSubscriptions does the same for subscriptions, of which a group has one to a topic, beside those for broadcasts.
func (c *catalogRepair) loadSubscriptions() {
	found := map[keys.ID]Definition{}
	shared := map[[2]keys.ID]keys.ID{}
	for key, value := range c.All(keys.Subscriptions) {
		def, err := DecodeSubscription(key, value)
		var stored subscriptionDef
		if err != nil || json.Unmarshal(value, &stored) != nil {
			c.Delete(key)
			continue
		}
		if pair := [2]keys.ID{def.Group, def.Topic}; !stored.Broadcast {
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
	def := topicDef{ID: id, Name: name, Version: 1, Config: topicDefaults(name)}
	c.Topics[id] = name
	setDefinition(c.Editor, keys.Topics.ID(id), def)
}

func (c *catalogRepair) defineGroup(id keys.ID) {
	if c.Groups[id] != "" {
		return
	}
	cfg, _ := resolveGroup(mqtype.ConsumerGroupConfig{}, groupDefaults) // The defaults are valid.
	c.Groups[id] = c.rename(id)
	setDefinition(c.Editor, keys.Groups.ID(id), groupDef{ID: id, Name: c.Groups[id], Version: 1, Config: cfg})
}
