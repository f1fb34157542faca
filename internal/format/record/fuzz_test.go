package record_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/format/record"
)

// Any bytes can be read without a panic, and a valid payload keeps its other parts when one field is set.
func FuzzDecode(f *testing.F) {
	head := record.Header{Group: "group", Tag: "tag", Keys: []string{"a", "b"}, Properties: map[string]string{"name": "value"}, DedupKey: "once"}.Encode()
	full := record.Unplaced(head, 1<<60, record.NewID(1, 2, 3), []byte("body")).WithDeadLetter(record.DeadLetter{Topic: "t", Reason: "boom", Attempts: 3})
	f.Add([]byte{})
	f.Add([]byte(full))
	f.Add((&record.Waiting{Queue: 1, Due: 2, SentAt: 3, Payload: full}).Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		p, parts := record.Payload(data), 0
		for range p.EachKey() {
			parts++
		}
		for range p.EachProperty() {
			parts++
		}
		require.LessOrEqual(t, parts, len(data))
		h := p.Header()
		require.LessOrEqual(t, len(h.Keys)+len(h.Properties), parts)
		dead := p.DeadLetter()
		require.LessOrEqual(t, len(dead.Topic)+len(dead.Group)+len(dead.Reason)+len(p.Body()), len(data))

		id := record.NewID(7, 8, uint64(p.Number(record.DeliverAt)))
		if moved := p.WithID(id); p.Valid() {
			require.True(t, moved.Valid())
			got, _ := moved.MovedID()
			require.Equal(t, id, got)
			require.True(t, bytes.Equal(p.Body(), moved.Body()))
			for field := record.Group; field <= record.OnlyFor; field <<= 1 {
				require.True(t, field == record.MovedID || bytes.Equal(p.Field(field), moved.Field(field)), "field %d", field)
			}
		}
		if w, ok := record.DecodeWaiting(data); ok {
			again, ok := record.DecodeWaiting(w.Encode())
			require.True(t, ok)
			require.Equal(t, w, again)
		}
	})
}
