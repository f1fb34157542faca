package main

import (
	"context"
	"log"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func withTimeout(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, dir string, payWithin time.Duration) *shop {
	s, err := openShop(t.Context(), dir, payWithin)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.close()) })
	return s
}

func column(t *testing.T, s *shop, query string) (values []string) {
	rows, err := s.db.QueryContext(t.Context(), query)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		require.NoError(t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(t, rows.Err())
	return values
}

func waitingExpiries(t *testing.T, s *shop) int {
	stats, err := s.broker.Stats(t.Context())
	require.NoError(t, err)
	return int(stats.Topics[slices.IndexFunc(stats.Topics, func(t mq.TopicStats) bool { return t.Name == expiryTopic })].Delayed)
}

func Example() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// refused: constraint failed: CHECK constraint failed: cents > 0 (275)
	// order 1: paid, charged 4200 cents
	// order 2: open, charged 999 cents
	// expiries still waiting: 2
}

func TestUnpaidOrderExpires(t *testing.T) {
	s := open(t, t.TempDir(), time.Millisecond)
	id, err := s.place(t.Context(), 100)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return waitingExpiries(t, s) == 0 }, time.Minute, time.Millisecond)
	require.NoError(t, s.settle(withTimeout(t)))
	require.Equal(t, []string{"expired"}, column(t, s, `SELECT state FROM orders`))
	require.ErrorContains(t, s.pay(t.Context(), id), "no open order")
}

func TestPaidOrderDoesNotExpire(t *testing.T) {
	s := open(t, t.TempDir(), time.Hour)
	id, err := s.place(t.Context(), 100)
	require.NoError(t, err)
	require.NoError(t, s.pay(t.Context(), id))
	for expiry, err := range s.broker.Browse(t.Context(), expiryTopic, &mq.BrowseOptions{Delayed: true}) {
		require.NoError(t, err)
		require.NoError(t, s.broker.NewProducer(nil).Reschedule(t.Context(), expiryTopic, expiry.ID, time.Now()))
	}
	require.Eventually(t, func() bool { return waitingExpiries(t, s) == 0 }, time.Minute, time.Millisecond)
	require.NoError(t, s.settle(withTimeout(t)))
	require.Equal(t, []string{"paid"}, column(t, s, `SELECT state FROM orders`))
}
