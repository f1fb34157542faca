package mqpubsub_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/gcerrors"
	"gocloud.dev/pubsub"
	"pgregory.net/rapid"

	"github.com/pocketmq/mq"
)

func TestBadMessageFailsNoOther(t *testing.T) {
	for _, where := range []string{"memory", "server"} {
		t.Run(where, func(t *testing.T) {
			r := newRig(t)
			topic := r.topic()
			if where == "server" {
				var err error
				topic, err = pubsub.OpenTopic(t.Context(), "pocketmq://orders?addr="+r.serve(""))
				require.NoError(t, err)
				shutDownAtEnd(t, topic)
			}
			tooLarge, errCallback := make([]byte, 4<<20+1), errors.New("not this one")
			var senders sync.WaitGroup
			for i := range 400 {
				senders.Go(func() {
					switch i % 100 {
					case 50:
						err := topic.Send(t.Context(), &pubsub.Message{Body: tooLarge})
						assert.ErrorIs(t, err, mq.ErrTooLarge)
						assert.Equal(t, gcerrors.InvalidArgument, gcerrors.Code(err))
					case 51:
						assert.ErrorIs(t, topic.Send(t.Context(), &pubsub.Message{BeforeSend: func(func(any) bool) error { return errCallback }}), errCallback)
					default:
						assert.NoError(t, topic.Send(t.Context(), &pubsub.Message{}))
					}
				})
			}
			senders.Wait()
			require.Len(t, r.stored("orders"), 392)
		})
	}
}

func TestSendIsRepeatedOnlyIfNothingWasStored(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		topic, calls := r.topic(), 0
		m := &pubsub.Message{BeforeSend: func(func(any) bool) error { calls++; return nil }}
		r.disk.broken.Store(true)
		began := time.Now()
		require.ErrorIs(t, topic.Send(t.Context(), m), mq.ErrOutcomeUnknown)
		require.Zero(t, time.Since(began))
		require.ErrorIs(t, topic.Send(t.Context(), m), mq.ErrUnavailable)
		require.Equal(t, 15*time.Second, time.Since(began))

		r.disk.broken.Store(false)
		pass(time.Minute)
		require.Empty(t, r.stored("orders"), "a send that has failed does not go on")

		r.disk.broken.Store(true)
		require.ErrorIs(t, topic.Send(t.Context(), m), mq.ErrOutcomeUnknown)
		time.AfterFunc(2*time.Second, func() { r.disk.broken.Store(false) })
		require.NoError(t, topic.Send(t.Context(), m))
		require.Len(t, r.stored("orders"), 1)
		require.Equal(t, 4, calls)
	})
}

func TestAnyMetadataComesBackAsItWasSent(t *testing.T) {
	r := newRig(t)
	topic, s := r.topic(), r.subscription(nil)
	roundTrip := func(t require.TestingT, metadata map[string]string) *mq.Delivery {
		require.NoError(t, topic.Send(context.Background(), &pubsub.Message{Metadata: metadata}))
		m := receive(r.t, s)
		m.Ack()
		require.Equal(t, metadata, m.Metadata)
		return delivery(m)
	}
	d := roundTrip(t, map[string]string{"region": "eu\x00", "TAGS": "a", "": "b", " ": "c"})
	require.Equal(t, map[string]string{"region": "eu\x00", "__0x54__AGS": "a", "__0x__": "b", "__0x20__": "c"}, d.Properties)

	for _, reserved := range []string{
		"KEYS", "UNIQ_KEY", "DELAY", "TIMER_DELIVER_MS", "TRAN_MSG", "PGROUP", "RETRY_TOPIC", "REAL_TOPIC", "ORIGIN_MESSAGE_ID",
		"__SHARDINGKEY", "_SYS_MSG_PRIORITY_",
	} {
		roundTrip(t, map[string]string{reserved: "x"})
	}

	part := rapid.OneOf(rapid.SampledFrom([]string{"_", "__", "0x", "__0x", "41", "__0x41__", "\n", "\x00", " ", "\u0085", "TAGS"}), rapid.StringN(0, 2, -1))
	key := rapid.Custom(func(t *rapid.T) (key string) {
		for _, p := range rapid.SliceOfN(part, 0, 6).Draw(t, "parts") {
			key += p
		}
		return key
	})
	rapid.Check(t, func(t *rapid.T) { roundTrip(t, rapid.MapOfN(key, rapid.StringN(0, 8, -1), 1, 20).Draw(t, "metadata")) })
}

func TestBeforeSendSetsAGroupAndADelay(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		topic, began := r.topic(), time.Now()
		require.NoError(t, topic.Send(t.Context(), &pubsub.Message{BeforeSend: func(as func(any) bool) error {
			var m *mq.Message
			if as(&m) {
				m.Group, m.Delay = "order-42", time.Minute
			}
			return nil
		}}))
		m := receive(t, r.subscription(nil))
		m.Ack()
		require.Equal(t, time.Minute, time.Since(began).Round(time.Second))
		require.EqualValues(t, "order-42", delivery(m).Group)
	})
}
