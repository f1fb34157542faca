package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq"
)

// Topics and groups are numbered, and a name is used again after a delete.
var (
	topicNames = [...]string{"t0", "t1", "aging"}
	groupNames = [...]string{"g0", "g1", "g2"}
)

const (
	agingTopic = 2 // the one with a MaxAge
	// droppingTopic may drop its oldest messages. It has no dedup keys, since a send could free one that it needs.
	droppingTopic = 1
	maxQueues     = 4
	// memory is how long verdicts and recalls are remembered.
	memory = 24 * time.Hour
)

// instant is the broker's time, which never runs backward, since the start of the run.
type instant = time.Duration

// model is one state that the broker may be in.
type model struct {
	now    instant
	opened instant
	topics [len(topicNames)]*topic // nil if there is none
	groups [len(groupNames)]*group
	txs    []transaction
	cron   cron
}

// message is what was sent. All worlds share it, and it gets its ID when the broker first shows one.
type message struct {
	mq.Message
	serial, topic int
	id            mq.MessageID
}

type topic struct {
	serial   int // tells it from others of its name
	config   mq.TopicConfig
	era      int     // counts the changes to the number of queues
	entries  []entry // all that have entered its queues, in that order
	next     [maxQueues]int64
	unseen   int64   // entries that went before their offset was seen, and so may explain a gap
	timers   []timer // in order of release
	keys     map[string]mark
	recalled map[*message]instant // until when that is remembered
	replaced map[*message]instant // likewise
	earlier  int                  // counts the entries from before the present call
	crowded  bool                 // the last call may have had to make room
	subs     [len(groupNames)]*subscription
}

// entry is a message in a queue.
type entry struct {
	*message
	presence  presence
	queue     int
	offset    int64 // -1 until it is seen
	era       int
	onlyFor   int // the serial of the group that has redriven it, or noGroup
	enteredAt instant
	consumed  bool
	// consumedAt is the earliest time from which its retention may count.
	consumedAt instant
}

type presence int

const (
	kept    presence = iota
	trimmed          // after it was consumed; a crash may bring it back
	removed
)

type timer struct {
	*message
	due instant
}

// mark makes others duplicates of a message.
type mark struct {
	of    *message
	until instant
	// A dedup key was sent at a time, and stands for an entry of its topic once its message is no longer delayed.
	sentAt instant
	entry  int
	// orUntil, if later, is the end of the window if its message was released only when the broker opened again.
	orUntil instant
	// lapsed is set once a dedup key has ceased to hold. It may hold again if its message has to wait again.
	lapsed bool
}

type group struct {
	serial  int
	config  mq.ConsumerGroupConfig
	letters []letter
}

// letter is a dead letter, and the entry that it came from.
type letter struct {
	*message
	topicSerial, index, attempts int
}

type subscription struct {
	serial, topic, group int
	filter               int // in filters
	pull, paused         bool
	queueReset           bool       // One of its queues has been reset, so that it may take messages up in order.
	sinceLower           int        // deliveries since one last went before a higher priority, up to lowerShare
	progress             []progress // for each of the topic's entries
	acked                map[string]mark
	// committed has the messages that were acked. It is false for those that a reset or a dead letter has followed.
	committed map[*message]bool
}

func (m *model) subscriptions() (subs []*subscription) {
	for _, t := range m.topics {
		if t != nil {
			subs = append(subs, t.subscriptions()...)
		}
	}
	return subs
}

func (t *topic) subscriptions() []*subscription {
	return slices.DeleteFunc(slices.Clone(t.subs[:]), func(sub *subscription) bool { return sub == nil })
}

// own returns this world's version of a subscription.
func (m *model) own(sub *subscription) *subscription { return m.topics[sub.topic].subs[sub.group] }

// enter puts a message at the end of a topic.
func (m *model) enter(t *topic, msg *message, onlyFor int) *entry {
	e := entry{message: msg, offset: -1, era: t.era, onlyFor: onlyFor, enteredAt: m.now}
	t.entries = append(t.entries, e)
	for _, sub := range t.subscriptions() {
		sub.progress = append(sub.progress, m.fresh(sub, &e))
	}
	return &t.entries[len(t.entries)-1]
}

// schedule lets a message enter when it is due, behind those that are due no later.
func (m *model) schedule(t *topic, msg *message, due instant) {
	if due <= m.now {
		m.enter(t, msg, 0)
		return
	}
	i := 0
	for i < len(t.timers) && t.timers[i].due <= due {
		i++
	}
	t.timers = slices.Insert(t.timers, i, timer{msg, due})
}

// remove deletes an entry, whether or not it has been consumed.
func (m *model) remove(t *topic, i int) {
	t.entries[i].presence = removed
	for _, sub := range t.subscriptions() {
		m.finish(sub, i)
	}
}

// advance lets all happen that is due by a time.
func (m *model) advance(to instant) {
	m.cron.advance(to)
	for {
		next, happen := to+1, func() {}
		for _, t := range m.topics {
			if t != nil && len(t.timers) > 0 && t.timers[0].due < next {
				next = t.timers[0].due
				happen = func() {
					m.enter(t, t.timers[0].message, 0)
					m.renewKey(t, t.timers[0].message)
					t.timers = t.timers[1:]
				}
			}
		}
		for _, sub := range m.subscriptions() {
			for i := range sub.progress {
				if p := &sub.progress[i]; p.state == leased && p.due < next {
					next = p.due
					happen = func() { m.settle(sub, i, verdict{kind: retryAfter}) }
				}
			}
		}
		m.now = min(next, to)
		if next > to {
			return
		}
		happen()
		m.noteConsumed()
	}
}

// noteConsumed starts the retention of the entries that every subscriber is done with.
func (m *model) noteConsumed() {
	for _, t := range m.topics {
		if t == nil {
			continue
		}
		subs := t.subscriptions()
		for i := range t.entries {
			e := &t.entries[i]
			consumed := len(subs) > 0 && !slices.ContainsFunc(subs, func(sub *subscription) bool { return sub.progress[i].owed() })
			if e.presence == kept && consumed != e.consumed {
				e.consumed, e.consumedAt = consumed, m.now
			}
		}
		for key, first := range t.keys {
			first.lapsed = first.lapsed || first.until <= m.now && t.timerOf(first.of) < 0 && (t.entries[first.entry].consumed || !m.keyHolds(t, first))
			t.keys[key] = first
		}
	}
}

func (msg *message) String() string { return fmt.Sprintf("#%d", msg.serial) }
