package stored

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// Definition is any of the stored definitions.
type Definition interface {
	Broker | Topic | Group | Subscription | Schedule | Name | Decision
	// Key returns where it is stored.
	Key() keys.Key
	check() error
}

func (Broker) Key() keys.Key         { return keys.Broker }
func (d Topic) Key() keys.Key        { return keys.Topics.ID(d.ID) }
func (d Group) Key() keys.Key        { return keys.Groups.ID(d.ID) }
func (d Subscription) Key() keys.Key { return keys.Subscriptions.ID(d.ID) }

// Setter is where definitions are written, such as a journal.
type Setter interface{ Set(key, value []byte) }

// Save writes a definition.
func Save[D Definition](to Setter, def D) {
	value, _ := json.Marshal(def) // Definitions are plain data.
	to.Set(def.Key(), value)
}

// Decode reads and checks a definition. Its error is mere text: what is wrong in the store is no fault of the caller's.
func Decode[D Definition](key, value []byte) (def D, err error) {
	err = json.Unmarshal(value, &def)
	if err == nil && !bytes.Equal(key, def.Key()) {
		err = errors.New("it lies under another ID than its own")
	}
	if err := cmp.Or(err, def.check()); err != nil {
		return def, errors.New(err.Error())
	}
	return def, nil
}

func (Broker) check() error { return nil }

func (d Topic) check() error {
	_, err := rules.ResolveTopic(d.Config, mqtype.TopicConfig{})
	return cmp.Or(rules.CheckStoredTopicName(d.Name), err, d.Part.check())
}

func (d Group) check() error {
	err := errors.New("it has no Backoff")
	if len(d.Config.Backoff) > 0 {
		_, err = rules.ResolveGroup(d.Config, mqtype.ConsumerGroupConfig{})
	}
	return cmp.Or(rules.CheckGroupName(d.Name), err)
}

func (d Subscription) check() error {
	inForce := false
	for _, v := range d.Filters() {
		if _, err := rules.Compile(v.Source); err != nil {
			return err
		}
		inForce = inForce || !v.Ended
	}
	if !inForce {
		return errors.New("no filter is in force")
	}
	return nil
}

// The enumerations in a definition are stored as numbers, although they marshal as text. These methods shadow them.

func (d *Topic) numeric() any {
	type plain Topic
	type config struct {
		*mqtype.TopicConfig
		Type, WhenFull, Perm *int
	}
	c := &d.Config
	return &struct {
		*plain
		Config config
	}{(*plain)(d), config{c, (*int)(&c.Type), (*int)(&c.WhenFull), (*int)(&c.Perm)}}
}

func (d *Group) numeric() any {
	type plain Group
	type config struct {
		*mqtype.ConsumerGroupConfig
		Order, OnExhausted *int
	}
	c := &d.Config
	return &struct {
		*plain
		Config config
	}{(*plain)(d), config{c, (*int)(&c.Order), (*int)(&c.OnExhausted)}}
}

func (d Topic) MarshalJSON() ([]byte, error)      { return json.Marshal(d.numeric()) }
func (d Group) MarshalJSON() ([]byte, error)      { return json.Marshal(d.numeric()) }
func (d *Topic) UnmarshalJSON(value []byte) error { return json.Unmarshal(value, d.numeric()) }
func (d *Group) UnmarshalJSON(value []byte) error { return json.Unmarshal(value, d.numeric()) }
