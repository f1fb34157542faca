package grpc

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
)

// A 4.x client may say anything about its clock, and protobuf's Java library refuses a time beyond the year 9999.
func TestBornTimeIsAlwaysAValidTimestamp(t *testing.T) {
	for _, born := range []int64{math.MinInt64, 0, 1_700_000_000_000, 1_700_000_000_000_000_000} {
		m := messageOf(&backend.Record{Payload: noHead.WithClient(record.Client{BornAt: born})})
		require.NoError(t, m.SystemProperties.BornTimestamp.CheckValid())
	}
}
