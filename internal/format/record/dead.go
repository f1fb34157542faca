package record

import (
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// DeadLetter is what a message gains when a consumer group gives up on it.
type DeadLetter struct {
	Topic, Group, Reason string
	Attempts             int
	// Where the message lay: a topic of the same name may since have taken the old one's place.
	TopicID keys.ID
	Seq     uint64
}

// WithDeadLetter returns a copy of p that carries d.
func (p Payload) WithDeadLetter(d DeadLetter) Payload {
	w := codec.Writer(nil).Text(d.Topic).Text(d.Group).Text(d.Reason)
	return p.With(Dead, w.Uint(uint64(d.Attempts)).Uint(uint64(d.TopicID)).Uint(d.Seq))
}

// DeadLetter returns the Dead field, which is zero if absent.
func (p Payload) DeadLetter() DeadLetter {
	r := codec.Read(p.Field(Dead))
	return DeadLetter{r.Text(), r.Text(), r.Text(), int(r.Uint()), keys.ID(r.Uint()), r.Uint()}
}
