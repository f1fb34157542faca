package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
)

// Definition is what a check of the store needs to know of a topic, consumer group or subscription.
type Definition struct {
	ID           keys.ID
	Name         string  // of a topic or group
	Group, Topic keys.ID // of a subscription
}

// DecodeLastID returns the highest ID that has been handed out, given the value of keys.Broker.
func DecodeLastID(value []byte) (keys.ID, error) {
	var m meta
	err := json.Unmarshal(value, &m)
	return m.LastID, err
}

// DecodeTopic checks an entry under keys.Topics.
func DecodeTopic(key, value []byte) (Definition, error) {
	var def topicDef
	err := json.Unmarshal(value, &def)
	_, invalid := resolveTopic(def.Config, mqtype.TopicConfig{})
	return Definition{ID: def.ID, Name: def.Name}, fault(err, placed(key, keys.Topics, def.ID), checkStoredTopicName(def.Name), invalid)
}

// DecodeGroup checks an entry under keys.Groups.
func DecodeGroup(key, value []byte) (Definition, error) {
	var def groupDef
	err := json.Unmarshal(value, &def)
	invalid := errors.New("it has no Backoff")
	if len(def.Config.Backoff) > 0 {
		_, invalid = resolveGroup(def.Config, mqtype.ConsumerGroupConfig{})
	}
	return Definition{ID: def.ID, Name: def.Name}, fault(err, placed(key, keys.Groups, def.ID), checkGroupName(def.Name), invalid)
}

// DecodeSubscription checks an entry under keys.Subscriptions.
func DecodeSubscription(key, value []byte) (Definition, error) {
	var def subscriptionDef
	err := json.Unmarshal(value, &def)
	_, invalid := loadFilters(&def)
	return Definition{ID: def.ID, Group: def.Group, Topic: def.Topic}, fault(err, placed(key, keys.Subscriptions, def.ID), invalid)
}

func placed(key []byte, prefix keys.Key, id keys.ID) error {
	if !bytes.Equal(key, prefix.ID(id)) {
		return fmt.Errorf("it has ID %d, but lies under another", id)
	}
	return nil
}

// fault returns the first error as mere text: what is wrong in the store is no fault of the caller's.
func fault(errs ...error) error {
	if err := cmp.Or(errs...); err != nil {
		return errors.New(err.Error())
	}
	return nil
}
