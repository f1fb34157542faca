package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs/jobstest"
	"github.com/pocketmq/mq/mqtest"
)

// world stands in for the mail server and the database. A test may use its fields while the broker is idle.
type world struct {
	mu                   sync.Mutex
	mailErr, databaseErr error
	mails                []Mail
	batches              []int
}

func (w *world) SendMail(_ context.Context, m Mail) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mailErr == nil {
		w.mails = append(w.mails, m)
	}
	return w.mailErr
}

func (w *world) InsertRows(_ context.Context, rows []Row) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.databaseErr == nil {
		w.batches = append(w.batches, len(rows))
	}
	return w.databaseErr
}

func (w *world) mailsTo(suffix string) []Mail {
	return slices.DeleteFunc(slices.Clone(w.mails), func(m Mail) bool { return !strings.HasSuffix(m.To, suffix) })
}

var errDown = errors.New("the server is down")

// start runs the service from noon on the Friday before Berlin's clocks go forward.
func start(t *testing.T) (*mqtest.Broker, *Service, *world) {
	b := mqtest.New(t, &mqtest.Options{Start: time.Date(2027, time.March, 26, 12, 0, 0, 0, time.UTC)})
	w := &world{}
	s, err := NewService(t.Context(), b.Broker, w, slog.New(slog.NewTextHandler(t.Output(), nil)))
	require.NoError(t, err)
	wait, err := s.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, wait()) })
	return b, s, w
}

func TestMailOutlastsAnOutageAndIsSentOnce(t *testing.T) {
	b, s, w := start(t)
	w.mailErr = errDown
	for range 3 {
		_, err := s.ResetPassword(t.Context(), "acme", "ann@example.com")
		require.NoError(t, err)
		b.Advance(20 * time.Second)
	}
	w.mailErr = nil
	b.Advance(time.Hour)
	require.Equal(t, []Mail{{To: "ann@example.com", Subject: "Reset your password"}}, w.mails)
	require.Equal(t, []int{1}, w.batches, "a failed attempt leaves no row")
}

func TestMailIsGivenUpOn(t *testing.T) {
	for cause, attempts := range map[error]int{errDown: 5, errNoSuchAddress: 1} {
		b, s, w := start(t)
		w.mailErr = cause
		require.NoError(t, s.Newsletter(t.Context(), "acme", []string{"ann@example.com"}))
		b.Advance(time.Hour)
		dead := jobstest.DeadLetters(t, b, sendMail)
		require.Len(t, dead, 1)
		require.Equal(t, "ann@example.com", dead[0].Args.To)
		require.Equal(t, attempts, dead[0].Dead.Attempts)
	}
}

func TestTheReportComesEachNight(t *testing.T) {
	b, _, w := start(t)
	b.Advance(24 * time.Hour)
	b.Restart()
	b.Advance(48 * time.Hour)
	require.Equal(t, []Mail{
		{operator, "Report of 2027-03-27 01:30 UTC"},
		{operator, "Report of 2027-03-28 01:00 UTC"}, // That night has no 02:30 in Berlin.
		{operator, "Report of 2027-03-29 00:30 UTC"},
	}, w.mails)
}

func TestANoisyTenantHoldsUpNoOther(t *testing.T) {
	b, s, w := start(t)
	require.NoError(t, s.Newsletter(t.Context(), "noisy", readers("noisy", 20_000)))
	b.Advance(10 * time.Second)
	require.InDelta(t, 10*mailsPerSecond, len(w.mails), mailsPerSecond)

	require.NoError(t, s.Newsletter(t.Context(), "quiet", readers("quiet", 1)))
	b.WaitIdle()
	require.Len(t, w.mailsTo("@quiet.example"), 1)

	// An urgent mail is the tenant's next, and waits only for its limit.
	_, err := s.ResetPassword(t.Context(), "noisy", "ann@example.com")
	require.NoError(t, err)
	b.Advance(time.Second / mailsPerSecond)
	require.Len(t, w.mailsTo("ann@example.com"), 1)
}

func TestRowsAreWrittenInFullBatches(t *testing.T) {
	b, s, w := start(t)
	for _, tenant := range readers("tenant", 250) {
		require.NoError(t, s.Newsletter(t.Context(), tenant, []string{"ann@example.com"}))
	}
	b.WaitIdle()
	require.Equal(t, []int{100, 100}, w.batches)
	b.Advance(time.Second)
	require.Equal(t, []int{100, 100, 50}, w.batches)
}

func TestRowsOutlastAnOutage(t *testing.T) {
	b, s, w := start(t)
	w.databaseErr = errDown
	require.NoError(t, s.Newsletter(t.Context(), "acme", readers("acme", 5)))
	b.Advance(5 * time.Second)
	require.Len(t, w.mails, 5)
	w.databaseErr = nil
	b.Advance(time.Minute)
	require.Equal(t, []int{5}, w.batches)
	b.RequireConsumed(rowGroup, rowTopic)
	b.RequireNotSent(mq.Message{Topic: mq.DeadLetterTopic(rowGroup)})
}

func TestTheProgramRuns(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, demonstrate(&out))
	for _, want := range []string{"Reset your password", "reader-2@quiet.example", "Report of", "one INSERT"} {
		require.Contains(t, out.String(), want)
	}
}
