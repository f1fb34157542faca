package admin_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestSchedulesShowTheirTicksAndRunNow(t *testing.T) {
	r := newFixture(t, writes)
	require.Contains(t, r.read("schedules"), "No schedules")
	_, err := r.DeclareSchedule(t.Context(), "nightly", mq.ScheduleConfig{Cron: "@every 1h", Message: mq.Message{Topic: "reports", DedupMode: mq.DedupUntilDone}})
	require.NoError(t, err)
	r.Advance(3*time.Hour + 20*time.Minute)
	require.Regexp(t, `nightly to reports · last message @every 1h UTC in 40.* 20.* ago 1 2 Run now`, r.read("schedules"))
	require.NotEmpty(t, r.crawl()["./run?back=.%2Fschedules&schedule=nightly"])

	refused := r.serve(request(http.MethodPost, "run?schedule=nightly", ""))
	require.Equal(t, http.StatusConflict, refused.Code)
	require.Contains(t, refused.Body.String(), "is unfinished")
	r.Drain("reporting", "reports", ack)
	require.Contains(t, r.confirm("run?schedule=nightly", nil), "The schedule's message is stored.")
	backlog, err := r.Backlog(t.Context(), "reporting", "reports")
	require.NoError(t, err)
	require.EqualValues(t, 1, backlog.Ready)
	require.Equal(t, http.StatusNotFound, r.serve(request(http.MethodGet, "run?schedule=gone", "")).Code)

	_, err = r.DeclareTopic(t.Context(), "reports", &mq.TopicConfig{Perm: mq.ReadOnly})
	require.NoError(t, err)
	r.Advance(time.Hour)
	require.Regexp(t, "cannot send .* read-only", r.read("schedules"))
	require.Contains(t, r.read("./"), "nightly cannot send")
}
