package remoting_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAPropertyValueCannotPassForOtherProperties(t *testing.T) {
	b, dial := start(t, nil)
	const topic = "../shop:events.Placed"
	_, err := b.DeclareTopic(t.Context(), topic, &mq.TopicConfig{Queues: 1})
	require.NoError(t, err)
	_, err = b.NewProducer(nil).Send(t.Context(), mq.Message{Topic: topic, Properties: map[string]string{"note": "a\n\tb\x02TAGS\x01paid"}})
	require.NoError(t, err)

	pull := pullFrom(0).with(fields{"topic": topic, "consumerGroup": "shop/billing.v2", "sysFlag": "4", "subscription": "*"})
	stored := dial().expect(0, 11, pull, "").body
	require.Contains(t, stored, topic)
	require.Contains(t, stored, "note\x01a\n\tb TAGS paid\x02")
}

func TestOnlyBarsSeparateAClientsTags(t *testing.T) {
	_, dial := start(t, nil)
	p := dial()
	p.expect(0, 34, nil, heartbeat("one", "TAG", "a,b"))
	p.expect(0, 10, toOrders.with(fields{"properties": "TAGS\x01a"}), "of one part")
	p.expect(0, 10, toOrders.with(fields{"properties": "TAGS\x01a,b"}), "of the whole")
	stored := p.expect(0, 11, pullFrom(0), "").body
	require.Contains(t, stored, "of the whole")
	require.NotContains(t, stored, "of one part")
}
