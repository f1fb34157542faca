package mqtest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestStrictKeepsToRocketMQsCharacters(t *testing.T) {
	for _, strict := range []bool{false, true} {
		b, ctx := declared(t, strict), t.Context()
		note := mq.Message{Topic: topic, Body: []byte("x"), Properties: map[string]string{"note": "a\nb"}}
		for _, err := range []error{
			errOf(b.DeclareTopic(ctx, "events.Placed", nil)),
			errOf(b.DeclareTopic(ctx, "a/b", nil)),
			errOf(b.DeclareConsumerGroup(ctx, "shop:billing", nil)),
			errOf(b.NewProducer(nil).Send(ctx, note)),
		} {
			if strict {
				require.ErrorIs(t, err, mq.ErrInvalid)
				require.ErrorContains(t, err, "strict profile")
			} else {
				require.NoError(t, err)
			}
		}
	}
}
