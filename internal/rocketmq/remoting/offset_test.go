package remoting_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyABroadcastConsumerGetsAnOffsetForTheFuture(t *testing.T) {
	b, dial := start(t, nil)
	p := dial().join("a")
	p.expect(0, 10, toOrders, "paid")
	at := func(ahead time.Duration) fields {
		return ofOrders.with(fields{"timestamp": strconv.FormatInt(b.Now().Add(ahead).UnixMilli(), 10)})
	}
	require.Equal(t, "0", p.expect(0, 29, at(-time.Hour), "").Fields["offset"])
	require.Equal(t, "1", p.expect(0, 29, at(time.Minute), "").Fields["offset"], "a client's clock may be a little ahead")
	require.Contains(t, p.expect(1, 29, at(time.Hour), "").Remark, "in the future")

	broadcast := dial()
	broadcast.expect(0, 34, nil, strings.NewReplacer("CLUSTERING", "BROADCASTING", "billing", "caches").Replace(heartbeat("b", "TAG", "*")))
	require.Equal(t, "1", broadcast.expect(0, 29, at(time.Hour), "").Fields["offset"])
}
