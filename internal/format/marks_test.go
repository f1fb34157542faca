package format

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/record"
)

// A remote client chooses its own name, which is as long as a message's ID, and a slot is as long as a topic's number.
func TestASendersMarkLeavesARecallsAlone(t *testing.T) {
	r := openRig(t, t.TempDir(), newKept())
	id := r.send(mq.Message{Topic: "first", Delay: time.Hour}, "recalled").ID
	require.NoError(t, r.NewProducer(nil).Recall(r.ctx, "first", id))

	origin := &backend.Origin{Sender: backend.Sender{Client: record.IDFor(string(id)), Slot: 1}, Seq: 9}
	m := backend.Outgoing{Topic: "first", Head: record.Head("", "", nil, nil, ""), Origin: origin}
	require.NoError(t, r.backend().Send(r.ctx, []backend.Outgoing{m}, make([]backend.Sent, 1)))
	require.NoError(t, r.NewProducer(nil).Recall(r.ctx, "first", id))
}
