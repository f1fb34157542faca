package directory

import (
	"context"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// Spread is where the messages of one call go.
type Spread struct {
	// Shards has that of each message.
	Shards []int
	// Lead is the shard that takes the call.
	Lead int
	// Across is set if others have messages too, or a topic has to be created.
	Across bool
	// Free has the shards that were chosen for messages which others could have taken.
	Free []int
}

// Chooser places the messages that any of their topic's shards may take.
type Chooser struct {
	// Turn counts the calls, for round robin.
	Turn uint64
	// Prefer, unless it is NoShard, takes the call and all that it can.
	Prefer int
	// Avoid has shards that are out of reach.
	Avoid []int
}

// Spread routes messages. Those that are free go with the others if they can, so that a call spans few shards.
func (d *Directory) Spread(ctx context.Context, messages []backend.Outgoing, c Chooser) (s Spread, err error) {
	s = Spread{Shards: make([]int, len(messages)), Lead: c.Prefer}
	var t *Topic
	var free map[string]*Topic
	for i := range messages {
		m := &messages[i]
		if i == 0 || m.Topic != messages[i-1].Topic {
			t, err = d.Place(ctx, m.Topic)
			if err != nil {
				return s, err
			}
			s.Across = s.Across || !t.Exists
		}
		s.Shards[i] = t.Owner(m.Topic, m.Head, m.Queue)
		if s.Shards[i] == backend.NoShard && t.Twins && m.Head.Has(record.Keys) {
			s.Shards[i] = c.forTwin(t, m)
			s.Free = append(s.Free, s.Shards[i])
		}
		switch {
		case s.Shards[i] == backend.NoShard && free == nil:
			free = map[string]*Topic{m.Topic: t}
		case s.Shards[i] == backend.NoShard:
			free[m.Topic] = t
		case s.Lead == backend.NoShard:
			s.Lead = s.Shards[i]
		}
	}
	for i := range messages {
		if s.Shards[i] == backend.NoShard {
			s.Shards[i] = s.placeFree(free[messages[i].Topic], c)
		}
		s.Across = s.Across || s.Shards[i] != s.Lead
	}
	return s, nil
}

// Owner is that of the route, but keeps the sends to a topic that is everywhere on one shard.
func (t *Topic) Owner(name string, head record.Payload, queue int) int {
	if backend.IsEverywhere(name) && !backend.KeepsQueue(head, queue) {
		return 0
	}
	return t.Route.Owner(head, queue)
}

// ScheduleOwner returns the shard for a schedule of the topic. The head is that with which it sends.
func (t *Topic) ScheduleOwner(schedule, topic string, head record.Payload) int {
	if owner := t.Owner(topic, head, backend.AnyQueue); owner != backend.NoShard {
		return owner
	}
	return t.Route.Shards[backend.JumpHash(backend.Hash([]byte(schedule)), t.Established)]
}

func (s *Spread) placeFree(t *Topic, c Chooser) int {
	shards := t.Route.Shards[:t.Established]
	if s.Lead != backend.NoShard && slices.Contains(shards, s.Lead) {
		return s.Lead
	}
	shard := c.pick(shards, c.Turn)
	if s.Lead == backend.NoShard {
		s.Lead = shard
	}
	if !slices.Contains(s.Free, shard) {
		s.Free = append(s.Free, shard)
	}
	return shard
}

// twinBytes is how much of its body routes a message with keys.
const twinBytes = 256

// forTwin keeps the messages together that a group's DedupWindow takes for the same.
func (c Chooser) forTwin(t *Topic, m *backend.Outgoing) int {
	hash := backend.Hash(m.Head.Field(record.Keys)) ^ backend.Hash(m.Body[:min(len(m.Body), twinBytes)])
	if shard := t.Route.Shards[backend.JumpHash(hash, t.Established)]; !slices.Contains(c.Avoid, shard) {
		return shard
	}
	return c.pick(t.Route.Shards[:t.Established], hash)
}

// pick passes over the shards to avoid, unless that leaves none.
func (c Chooser) pick(shards []int, turn uint64) int {
	if len(c.Avoid) > 0 {
		if left := slices.DeleteFunc(slices.Clone(shards), func(shard int) bool { return slices.Contains(c.Avoid, shard) }); len(left) > 0 {
			shards = left
		}
	}
	return shards[turn%uint64(len(shards))]
}

// DoubtAll is Doubt for the topics of messages.
func (d *Directory) DoubtAll(messages []backend.Outgoing) {
	for i := range messages {
		if i == 0 || messages[i].Topic != messages[i-1].Topic {
			d.Doubt(messages[i].Topic)
		}
	}
}
