package guides_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func declareReport(ctx context.Context, b *mq.Broker) error {
	_, err := b.DeclareSchedule(ctx, "nightly-report", mq.ScheduleConfig{
		Cron: "30 2 * * *", Zone: "Europe/Berlin",
		Message: mq.Message{Topic: "reports", Body: []byte("sales")},
	})
	return err
}

func TestReportRunsEachNight(t *testing.T) {
	b := mqtest.New(t, &mqtest.Options{Start: time.Date(2030, time.March, 29, 12, 0, 0, 0, time.UTC)})
	require.NoError(t, declareReport(t.Context(), b.Broker))

	b.Advance(7 * 24 * time.Hour)
	require.Len(t, b.Sent("reports"), 7)
}

func TestSlowRunsDoNotPileUp(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	_, err := b.DeclareSchedule(ctx, "sync", mq.ScheduleConfig{
		Cron:    "@every 5m",
		Message: mq.Message{Topic: "syncs", DedupMode: mq.DedupUntilDone},
	})
	require.NoError(t, err)
	b.Advance(time.Hour)
	require.Len(t, b.Sent("syncs"), 1)
}

func TestUniqueAndDebouncedJobs(t *testing.T) {
	b, ctx := mqtest.New(t, nil), t.Context()
	p := b.NewProducer(nil)
	for i := range 2 {
		sent, err := p.Send(ctx, mq.Message{Topic: "syncs", DedupKey: "account-7", DedupMode: mq.DedupUntilDone})
		require.NoError(t, err)
		require.Equal(t, i == 1, sent.Duplicate)

		_, err = p.Send(ctx, mq.Message{Topic: "reindex", Delay: 30 * time.Second, DedupKey: "doc-7", DedupMode: mq.DedupReplace})
		require.NoError(t, err)
	}
	b.Advance(time.Minute)
	require.Len(t, b.Sent("reindex"), 1)
}
