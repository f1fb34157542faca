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

var quickChecks = times{payWithin: defaultTimes.payWithin, checkAfter: time.Millisecond}

func withTimeout(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, dir string, times times) *shop {
	s, err := openShop(t.Context(), dir, times)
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
	// order A-19: constraint failed: CHECK constraint failed: cents > 0 (275)
	// order A-17: paid, charged 4200 cents
	// order A-18: open, charged 999 cents
	// expiries still waiting: 1
}

func TestRollbackMakesTheLocalCommitImpossible(t *testing.T) {
	s := open(t, t.TempDir(), defaultTimes)
	verdict, err := s.check(t.Context(), mq.PendingTx{ID: "slow"})
	require.NoError(t, err)
	require.Equal(t, mq.TxRollback, verdict)
	require.ErrorContains(t, s.insert(t.Context(), order{"late", 100}, "slow", ""), "UNIQUE")
	require.Empty(t, column(t, s, `SELECT id FROM orders`))
}

func TestUnpaidOrderExpires(t *testing.T) {
	s := open(t, t.TempDir(), times{payWithin: time.Millisecond})
	require.NoError(t, s.place(t.Context(), order{"unpaid", 100}))
	require.Eventually(t, func() bool { return waitingExpiries(t, s) == 0 }, time.Minute, time.Millisecond)
	require.NoError(t, s.settle(withTimeout(t)))
	require.Equal(t, []string{"expired"}, column(t, s, `SELECT state FROM orders`))
	require.ErrorContains(t, s.pay(t.Context(), "unpaid"), "no open order")
}
