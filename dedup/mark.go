package dedup

import (
	"math"

	"github.com/pocketmq/mq/internal/codec"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/internal/scope"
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

// store replaces the marks of key, and lets go of the lock until that is on the disk.
func (g *Guard) store(key string, marks []mark) error {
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
	return g.await(g.journal.Confirm())
}
