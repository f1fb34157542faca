package cli_test

import (
	"bytes"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli"
)

// run adds arguments that may be empty or have spaces to a command line.
func (s shell) run(line string, args ...string) result {
	var out, errOut bytes.Buffer
	code := cli.Run(s.Context(), cli.Process{
		Args: append(strings.Fields(line), args...), Stdin: strings.NewReader(""), Stdout: &out, Stderr: &errOut,
		Getenv: func(name string) string { return s.env[name] },
	})
	return result{code, out.String(), errOut.String()}
}

func (s shell) accepts(line string, args ...string) string {
	s.Helper()
	r := s.run(line, args...)
	require.Zero(s, r.code, "%s %q: %s", line, args, r.err)
	return r.out
}

func (s shell) refuses(text, line string, args ...string) {
	s.Helper()
	r := s.run(line, args...)
	require.Equal(s, 2, r.code, "%s %q: %s", line, args, r.err)
	require.Contains(s, r.err, text, "%s %q", line, args)
}

func (s shell) stored(topic string, opts *mq.BrowseOptions) (all []*mq.Record) {
	for r, err := range s.served.Browse(s.Context(), topic, opts) {
		all = append(all, must(r, err))
	}
	return all
}

func TestSettingsAreReadAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.accepts("topics create t --retention 1w --max-age 30d --dedup-window 30min --when-full Drop_Oldest --trace=YES --max-bytes", "1.5 GB")
	c := must(s.served.Topic(t.Context(), "t")).Config
	require.Equal(t, []time.Duration{168 * time.Hour, 720 * time.Hour, 30 * time.Minute}, []time.Duration{c.Retention, c.MaxAge, c.DedupWindow})
	require.Equal(t, []any{int64(15e8), mq.DropOldestWhenFull, true}, []any{c.MaxBytes, c.WhenFull, c.Trace})
	s.ok("topics update t --max-bytes NONE --trace=off")
	require.NotContains(t, s.ok("topics show t --json"), `"maxBytes"`)

	s.accepts("groups create g --backoff", "1s 5s", "--backoff", "1min, 1d")
	require.Equal(t, []time.Duration{time.Second, 5 * time.Second, time.Minute, 24 * time.Hour}, must(s.served.ConsumerGroup(t.Context(), "g")).Config.Backoff)

	s.accepts("send t later --at", time.Now().AddDate(1, 0, 0).Format(time.DateOnly)+" 09:30")
	require.Equal(t, "09:30:00", s.stored("t", &mq.BrowseOptions{Delayed: true})[0].DeliverAt.Local().Format(time.TimeOnly))

	port := must(url.Parse(s.env["POCKETMQ_ADDR"])).Port()
	s.ok("stats --addr :" + port)
	s.env["POCKETMQ_ADDR"] = " " + port + ",\r"
	s.ok("stats")
}

func TestWhatCouldBeMisreadIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	for line, name := range map[string]string{
		"reset g t --to 02:30":                   "time of day",
		"topics create t --max-bytes 1,5GB":      "--max-bytes",
		"topics create t --retention 1M":         "months",
		"topics create t --retention 30":         "--retention",
		"topics create t --trace=maybe":          "--trace",
		"groups create g --backoff 0,5s":         "--backoff",
		"groups create g --backoff=":             "--backoff",
		"send t a --at 01/02/2030":               "--at",
		"send t a --tag x --tag y":               "only one",
		"send t a --property a=1 --property a=2": "twice",
		"send t":                                 "standard input is empty",
		"consume g t --limit 0":                  "--limit",
		"consume g t --lease 0":                  "--lease",
		"stats --addr localhost:":                "--addr",
		"backup ~/copy":                          "$HOME",
		"serve --dir=~/data":                     "$HOME",
		"serve --listen 127.0.0.1:":              "--listen",
		"serve --allow-host=":                    "--allow-host",
		"serve --memory 0":                       "--memory",
	} {
		s.refuses(name, line)
	}
	require.Empty(t, s.ok("topics list")+s.ok("groups list"))
}

func TestTagLists(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	for _, tag := range []string{"paid", "shipped", "on hold", "hold", "env=it's"} {
		s.send(mq.Message{Topic: "t", Tag: tag, Body: []byte(tag)})
	}
	for list, want := range map[string][]string{
		"paid,shipped": {"paid", "shipped"}, "paid OR shipped": {"paid", "shipped"}, "paid || shipped": {"paid", "shipped"},
		"on hold": {"on hold"}, "paid, on hold": {"paid", "on hold"}, "env=it's": {"env=it's"}, "lost": nil,
	} {
		require.Equal(t, want, bodies(s.accepts("export t --tags", list)), list)
	}
	require.Equal(t, []string{"paid", "hold"}, bodies(s.ok("tail t --json --tags paid --tags hold")))
	for _, line := range []string{"tail t", "export t", "consume g t --create"} {
		s.refuses("separate tags with commas", line, "--tags", "paid shipped")
		s.refuses("separate tags with commas", line, "--tags", "pa*")
		s.refuses("give it as --sql", line, "--tags", "amount > 100")
		s.refuses("names no tag", line, "--tags", ",")
	}
	require.Empty(t, s.ok("groups list"))
}

func TestJSONLinesTakeOrdinaryValuesWithAllTheirDigits(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	lines := `{"body": {"n": 9007199254740993, "s": "<"}, "keys": "k 1", "tag": null, "properties": {"n": 9007199254740993, "x": 1.50, "ok": true, "s": "a\n\tb"}}` +
		"\r\n\r\n\uFEFF" + `{"body": 7, "keys": [17, "b"], "messageGroup": 4}` + "\n" + `{"body": "", "delay": "7d"}`
	require.Zero(t, s.pipe(lines, "send t --jsonl -").code)
	got := s.stored("t", nil)
	require.Equal(t, mq.Message{
		Topic: "t", Body: []byte(`{"n": 9007199254740993, "s": "<"}`), Keys: []string{"k 1"},
		Properties: map[string]string{"n": "9007199254740993", "x": "1.50", "ok": "true", "s": "a\n\tb"},
	}, got[0].Message)
	require.Equal(t, mq.Message{Topic: "t", Body: []byte("7"), Keys: []string{"17", "b"}, Group: "4"}, got[1].Message)
	require.Len(t, s.stored("t", &mq.BrowseOptions{Delayed: true}), 1)
}

func TestAnEmptySelectionIsNeverAll(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.ok("groups create g")
	letter := mq.Message{Topic: mq.DeadLetterTopic("g")}
	sent := s.send(letter, letter, letter)
	for _, line := range []string{"dead purge g --yes", "dead redrive g --yes"} {
		s.refuses("--all", line)
		s.refuses("--all", line, "--all=false")
		s.refuses("not both", line, "--all", "--tags", "x")
		s.refuses("ID is empty", line, "")
		s.refuses("IDs is empty", line, ",")
		for _, flag := range []string{"--tags", "--sql", "--key", "--message-group"} {
			s.refuses(flag+" is empty", line, flag, "")
		}
	}
	first, second := string(sent[0].ID), string(sent[1].ID)
	require.Contains(t, s.accepts("find", " "+strings.ToUpper(first)+"\n"), first)
	require.Contains(t, s.accepts("dead purge g --yes", first+"\n"+second+", ", strings.ToUpper(first)), "2 dead letters")
	require.Len(t, s.stored(letter.Topic, nil), 1)

	for _, topic := range []string{"a", "b"} {
		s.ok("topics create " + topic)
		s.ok("consume g --create --wait 0 " + topic)
	}
	s.refuses("--all", "groups pause g")
	s.refuses("TOPIC is empty", "groups pause g", "")
	require.NotContains(t, s.ok("stats"), "paused")
	s.ok("groups pause g --all")
	require.Equal(t, 2, strings.Count(s.ok("stats"), "paused"))
}

func TestPunctuatedNamesAndAnyPropertyValueStayText(t *testing.T) {
	onBoth(t, func(s shell) {
		for _, name := range []string{"..", "a/b", "shop:events.Placed"} {
			s.accepts("send "+name+" hello --property", "note=a\n\t\x1b[2J")
			require.Contains(s, s.ok("consume --create -n 1 "+name+" "+name), `properties=note=a\n\t\x1b[2J  hello`)
			require.Zero(s, s.pipe(s.ok("export "+name), "send --jsonl -").code)
			require.Contains(s, s.ok("tail -n 1 --json "+name), `"note":"a\n\t\u001b[2J"`)
			require.Regexp(s, `Group: +`+name, s.ok("groups show "+name))
		}
	})
}

func TestSQLThatMeansTagsIsRefused(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.send(mq.Message{Topic: "t", Tag: "paid", Body: []byte("a"), Properties: map[string]string{"urgent": "true", "note": "a tag = b"}})
	s.refuses("give it as --tags", "tail t --sql paid")
	s.refuses("give it as --tags", "consume g t --create --sql", "paid or shipped")
	s.refuses("write TAGS", "export t --sql", "tag = 'paid'")
	s.refuses("write TAGS", "export t --sql", "urgent AND (tags IN ('paid'))")
	require.Empty(t, s.ok("groups list"))
	for _, condition := range []string{"urgent", "TRUE", "TAGS = 'paid'", "note = 'a tag = b'"} {
		require.Equal(t, []string{"a"}, bodies(s.accepts("export t --sql", condition)), condition)
	}
	require.Empty(t, s.accepts("export t --sql", "paid = TRUE"))
	s.send(mq.Message{Topic: "t", Body: []byte("b"), Properties: map[string]string{"tag": "paid"}})
	require.Equal(t, []string{"b"}, bodies(s.accepts("export t --sql", "tag = 'paid'")))
}

func TestNoGroupIsMovedToTheFuture(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.ok("send t a b")
	s.refuses("in the future", "consume g t --create --from 2200-01-02")
	require.Equal(t, []string{"a"}, bodies(s.ok("consume g t --create --from 2020-01-02 -n 1 --json")))
	s.refuses("use --to latest", "reset g t --yes --to 2200-01-02")
	require.Equal(t, []string{"b"}, bodies(s.ok("consume g t --json --wait 0")))
}
