package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestSchedulesAreDeclaredRunAndDeleted(t *testing.T) {
	onBoth(t, func(s shell) {
		s.fails(2, `"@sometimes"`, "schedules declare nightly reports --cron @sometimes")
		s.fails(2, `"Berlin"`, "schedules declare nightly reports --cron @yearly --zone Berlin")
		s.fails(2, "--dedup-mode", "schedules declare nightly reports --cron @yearly --dedup-key k")
		s.fails(3, "not found", "schedules run nightly")
		require.Contains(s, s.ok("schedules declare nightly reports hello --cron @yearly --zone Europe/Berlin --dedup-mode Until_Done"), "next tick")
		require.Regexp(s, `nightly +@yearly +Europe/Berlin +reports`, s.ok("schedules list"))
		require.Contains(s, s.ok("schedules list --json"), `-12-31T23:00:00Z","sent":0,"skipped":0}`)
		require.Contains(s, s.ok("schedules run nightly"), "Sent message")
		require.Contains(s, s.ok("schedules run nightly --json"), `"duplicate":true`)
		require.Equal(s, []string{"hello"}, bodies(s.ok("export reports")))
		s.fails(11, "--yes", "schedules delete nightly")
		s.ok("schedules delete nightly --yes")
		require.Empty(s, s.ok("schedules export"))
	})
}

func TestSchedulesAndTheirMessagesMoveToAnotherBroker(t *testing.T) {
	t.Parallel()
	from, to := onDir(t), onAddr(t, nil)
	cfg := mq.ScheduleConfig{Cron: "0 0 29 2 *", Zone: "Asia/Tokyo", Message: mq.Message{
		Topic: "reports", Body: []byte{0xff, 0}, Keys: []string{"k"}, Properties: map[string]string{"a": "b"},
		Priority: 2, DedupKey: "report", DedupMode: mq.DedupUntilDone,
	}}
	for _, s := range []shell{from, to} {
		s.ok("topics create reports --type normal")
	}
	from.with(func(b *mq.Broker) { must(b.DeclareSchedule(t.Context(), "leap", cfg)) })
	from.ok("schedules run leap")
	lines := from.ok("schedules export")

	for cause, bad := range map[string]string{
		"more than 4 MiB": strings.Repeat("x", 4<<20+1), "given twice": lines, "unknown field": `{"title": "x"}`, "Mars": `{"name": "x", "cron": "@daily", "zone": "Mars", "message": {"topic": "t", "body": ""}}`,
	} {
		r := to.pipe(lines+bad, "schedules import -")
		require.Equal(t, 2, r.code)
		require.Regexp(t, "line 2: .*"+cause, r.err)
		require.Empty(t, to.ok("schedules export"))
	}
	for _, input := range []string{lines, from.ok("schedules list --json")} {
		require.Equal(t, "Declared 1 schedule.\n", to.pipe(input, "schedules import -").out)
		require.Equal(t, cfg, must(to.served.Schedules(t.Context()))[0].Config)
	}
	require.Equal(t, "Sent 1 message.\n", to.pipe(from.ok("export reports"), "send --jsonl -").out)
	require.Contains(t, to.ok("export reports"), `"dedupMode":"until-done"`)
}

func TestEachRunOfAUniqueScheduleMovesToAnotherTopic(t *testing.T) {
	onBoth(t, func(s shell) {
		s.ok("topics create reports --type priority")
		s.ok("topics create copy --type priority")
		s.ok("schedules declare nightly reports hello --cron @yearly --dedup-mode until-done")
		for range 2 {
			s.ok("schedules run nightly")
			s.ok("consume billing reports --create -n 1")
		}
		s.ok("schedules run nightly")
		r := s.pipe(s.ok("export reports"), "send copy --jsonl -")
		require.Equal(s, "Sent 3 messages.\n", r.out, r.err)
		require.Contains(s, s.ok("send copy again --dedup-key schedule/nightly --dedup-mode until-done"), "duplicate")
	})
}
