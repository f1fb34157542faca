package dedup

import (
	"math"
	"slices"

	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// owner is the number under which a guard's keys lie in its index.
const owner keys.ID = 1

// mark is one group's success with a key.
//
// All marks of a key share an entry of the index, which expires with the last of them. An entry with an empty
// value is the mark of [scope.None], whose times are the entry's own.
type mark struct {
	group        string
	set, expires int64
}

func (g *Guard) newMark(group string) mark {
	now := g.now()
	return mark{group, now, now + min(int64(g.window), math.MaxInt64-now)}
}

// load returns the marks of key that have not expired.
func (g *Guard) load(key string) ([]mark, error) {
	now := g.now()
	value, found := g.index.Get(owner, []byte(key), now)
	if !found {
		return nil, g.failure() // After a failed read, an entry only seems to be missing.
	}
	if len(value) == 0 {
		return []mark{{group: scope.None}}, nil
	}
	var live []mark
	for r := codec.Read(value); len(r.Rest()) > 0; {
		m := mark{group: r.Text(), set: r.Int(), expires: r.Int()}
		if !r.OK() {
			g.journal.Corrupt(keys.Marks.ID(owner))
			return nil, g.failure()
		}
		if g.steady.Expiry(m.set, m.expires) > now {
			live = append(live, m)
		}
	}
	return live, nil
}

// addMark adds the mark of a claim to those that other groups have made by now. After a failed read, the journal
// commits nothing.
func (g *Guard) addMark(c *claim) {
	var others []mark
	if c.group != scope.None {
		others, _ = g.load(c.key)
		others = slices.DeleteFunc(others, func(m mark) bool { return m.group == c.group }) // It may have been stored before a failure.
	}
	g.put(c.key, append(others, g.newMark(c.group)))
}

// put replaces the marks of key, with the journal's next commit.
func (g *Guard) put(key string, marks []mark) {
	var value codec.Writer
	var expires int64
	now := g.now()
	for _, m := range marks {
		expires = max(expires, g.steady.Expiry(m.set, m.expires))
		if m.group != scope.None {
			value = value.Text(m.group).Int(m.set).Int(m.expires)
		}
	}
	if len(marks) == 0 {
		g.index.Delete(owner, []byte(key))
	} else {
		g.index.Put(owner, []byte(key), value, now, expires-now)
		g.schedule(now)
	}
}
