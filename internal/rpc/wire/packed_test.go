package wire_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// items makes up the items of calls, with every field in use.
type items struct{ *rand.Rand }

func newItems(t *testing.T) items {
	seed := rand.Uint64()
	t.Log("seed", seed)
	return items{rand.New(rand.NewPCG(seed, 0))}
}

func some[T any](n int, item func() T) (all []T) {
	for range n {
		all = append(all, item())
	}
	return all
}

func (r items) flag() bool    { return r.IntN(2) == 0 }
func (r items) bytes() []byte { return some(1+r.IntN(2000), func() byte { return byte(r.Uint32()) }) }
func (r items) topic() string { return []string{"orders", "a"}[r.IntN(2)] }
func (r items) id() record.ID { return record.NewID(record.Epoch(r.Uint32()), 1, r.Uint64N(1<<40)) }

func (r items) receipt() backend.Receipt {
	return backend.Receipt{Subscription: keys.ID(r.Uint32()), Ref: delivery.Ref(r.Uint64()), Token: r.Uint64()}
}

func (r items) message() backend.Outgoing {
	return backend.Outgoing{
		Topic: r.topic(), Head: record.Header{Tag: r.topic(), Keys: []string{"k"}}.Encode(), Body: r.bytes(), Queue: r.IntN(9) - 1,
		Delay: time.Duration(r.Int64N(1 << 50)), DeliverAt: r.Int64N(1 << 62),
	}
}

func (r items) lease() backend.Lease {
	return backend.Lease{
		Record:  backend.Record{Topic: r.topic(), ID: r.id(), Queue: r.IntN(1024), Offset: r.Int64(), StoredAt: r.Int64(), Payload: r.bytes(), Stale: r.flag()},
		Attempt: r.Int(), LastAttempt: r.flag(), Receipt: r.receipt(), Ordered: r.flag(), Follows: r.Uint64(),
	}
}

func (r items) outcome() backend.Outcome {
	kinds := []delivery.Outcome{{Verdict: delivery.Ack}, {Verdict: delivery.Ack}, {Verdict: delivery.Ack, Result: "7"}, {Verdict: delivery.Retry, Reason: "no"}}
	return backend.Outcome{Receipt: r.receipt(), Outcome: kinds[r.IntN(len(kinds))]}
}

func packed(piece []byte) *wire.Packed { return &wire.Packed{Pieces: [][]byte{piece}} }

func TestPackedItemsComeOutAsTheyWentIn(t *testing.T) {
	r := newItems(t)
	messages := some(100, r.message)
	p := packed(wire.AppendMessages(nil, messages))
	n, err := p.CountMessages()
	require.NoError(t, err)
	require.Equal(t, len(messages), n)
	require.Equal(t, messages, p.AppendMessagesTo(nil))

	results := some(100, func() backend.Sent {
		return backend.Sent{ID: r.id(), Queue: r.IntN(1024), Offset: r.Int64N(9) - 1, Duplicate: r.flag()}
	})
	require.Equal(t, results, wire.SendResultsOf(results, true).Plain(0))

	leases := some(200, r.lease)
	answer := wire.LeasesOf(leases, true)
	got, err := answer.AppendTo(nil)
	require.NoError(t, err)
	require.Equal(t, leases, got)
	for _, piece := range answer.GetPacked().GetPieces() {
		require.Less(t, len(piece), 36<<10, "a slow handler keeps no more than this")
	}

	outcomes := some(100, r.outcome)
	plain, err := wire.AppendOutcomes(nil, wire.OutcomesOf(outcomes))
	require.NoError(t, err)
	require.Equal(t, outcomes, plain)
}

func TestOlderServerGetsNothingPacked(t *testing.T) {
	r := newItems(t)
	messages := some(20, r.message)
	send := &wire.SendRequest{Packed: packed(wire.AppendMessages(nil, messages))}
	require.NoError(t, wire.Adapt(send, 0))
	require.Nil(t, send.GetPacked())
	require.Equal(t, messages, wire.Each(send.GetMessages(), (*wire.Message).Plain))

	outcomes := slices.DeleteFunc(some(50, r.outcome), func(o backend.Outcome) bool { return o.Result != "" })
	for _, request := range []interface{ GetOutcomes() []*wire.Outcome }{
		&wire.NextRequest{Outcomes: wire.OutcomesOf(outcomes)}, &wire.SettleRequest{Outcomes: wire.OutcomesOf(outcomes)},
	} {
		require.NoError(t, wire.Adapt(request, 0))
		require.Zero(t, wire.CountPackedAcks(request.GetOutcomes()))
		plain, err := wire.AppendOutcomes(nil, request.GetOutcomes())
		require.NoError(t, err)
		require.Equal(t, outcomes, plain)
	}
}

func TestPieceThatIsCutShortIsRefused(t *testing.T) {
	r := newItems(t)
	message := wire.AppendMessages(nil, some(1, r.message))
	for n := 1; n < len(message); n++ {
		_, err := packed(message[:n]).CountMessages()
		require.ErrorIs(t, err, errs.ErrInvalid, n)
	}
	lease := wire.LeasesOf(some(1, r.lease), true).GetPacked().GetPieces()[0]
	for n := 1; n < len(lease); n++ {
		_, err := (&wire.Leases{Packed: packed(lease[:n])}).AppendTo(nil)
		require.ErrorIs(t, err, errs.ErrInvalid, n)
	}
	_, err := wire.AppendOutcomes(nil, []*wire.Outcome{{PackedAcks: make([]byte, 21)}})
	require.ErrorIs(t, err, errs.ErrInvalid)
}

func TestTooManyPackedMessagesAreRefused(t *testing.T) {
	empty := func() backend.Outgoing { return backend.Outgoing{Head: record.Header{}.Encode()} }
	_, err := packed(wire.AppendMessages(nil, some(backend.MaxBatchLength+1, empty))).CountMessages()
	require.ErrorIs(t, err, errs.ErrTooLarge)
}
