package record

import (
	"time"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/mqtype"
)

// EncodeEvent returns an event in a message's history as it is stored.
func EncodeEvent(e mqtype.TraceEvent) []byte {
	w := codec.Writer(nil).Uint(uint64(e.Kind)).Int(e.At.UnixNano())
	return w.Text(e.ConsumerGroup).Text(e.Consumer).Text(e.Reason).Uint(uint64(e.Attempt))
}

// DecodeEvent reverses EncodeEvent.
func DecodeEvent(value []byte) (e mqtype.TraceEvent, ok bool) {
	r := codec.Read(value)
	e = mqtype.TraceEvent{
		Kind: mqtype.TraceKind(r.Uint()), At: time.Unix(0, r.Int()),
		ConsumerGroup: r.Text(), Consumer: r.Text(), Reason: r.Text(), Attempt: int(r.Uint()),
	}
	return e, r.OK()
}
