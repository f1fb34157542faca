package cli_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cli/server"
)

func TestStatsLeadsToAFailingGroupsErrors(t *testing.T) {
	onBoth(t, func(s shell) {
		s.send(mq.Message{Topic: "shop.orders", Keys: []string{"o-1"}, Body: []byte("one")})
		require.NotContains(s, s.ok("stats"), "Alert")
		s.with(func(b *mq.Broker) {
			c := must(b.NewSimpleConsumer(s.Context(), "-billing", mq.Subscription{Topic: "shop.orders"}, nil))
			defer c.Close()
			d := must(c.Receive(s.Context(), nil))[0]
			require.NoError(s, c.Nack(s.Context(), d, mq.RetryAfter(time.Hour, errors.New("declined\x1b"))))
		})
		require.Contains(s, s.ok("stats --json"), `"failing":true`)
		named := regexp.MustCompile(`Alert: .* is failing .* run: pocketmq (.*)`).FindStringSubmatch(s.ok("stats"))
		require.NotNil(s, named)
		require.Regexp(s, `shop.orders +o-1 +retrying +1 +\d{4}-\S+ +.*declined\\x1b`, s.ok(named[1]))
		require.Equal(s, []string{"one"}, bodies(s.ok("groups retrying --json -- -billing")))
		s.fails(3, `"x"`, "groups retrying x")
	})
}

func TestStatsAlertsOnAGrowingTopicWithoutSubscribers(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.send(slices.Repeat([]mq.Message{{Topic: "t"}, {Topic: mq.DeadLetterTopic("g")}}, 1000)...)
	require.Contains(t, s.ok("stats"), "topic t has no subscriber, and has grown to 1,000 messages")
	s.ok("consume g t --create -n 1")
	require.Contains(t, s.ok("stats --json"), `"alerts":[]`)
}

// lowOnDisk is a backend whose disk has 38 MiB free.
type lowOnDisk struct{ backend.Backend }

func (lowOnDisk) Stats(context.Context) (mq.Stats, error) {
	return mq.Stats{FreeDiskBytes: 38 << 20}, nil
}

func TestStatsAlertsOnALowDisk(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	hooks := bridge.Get[mq.Broker, mq.Options]()
	parts := hooks.PartsOf(s.served)
	parts.Backend = lowOnDisk{parts.Backend}
	web := httptest.NewServer(must(server.NewHandler(hooks.Assemble(parts), server.Config{Logger: quiet})))
	defer web.Close()
	s.env["POCKETMQ_ADDR"] = web.URL
	require.Contains(t, s.ok("stats"), "the disk is nearly full, with 38 MiB free")
}
