package cli_test

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli"
)

func TestExportThenSendKeepsEveryField(t *testing.T) {
	onBoth(t, func(s shell) {
		s.send(
			mq.Message{Topic: "a", Body: []byte("<é>\r\n\u202e"), Tag: "t", Keys: []string{"k", "l,m"}, Properties: map[string]string{"p": ""}, Group: "g", DedupKey: "d", Priority: 7, Tenant: "acme"},
			mq.Message{Topic: "a", Body: []byte("later"), Delay: time.Hour, Priority: 1, Tenant: "é"},
			mq.Message{Topic: "a", Body: []byte{0, 0xff, 0x1b}, DedupKey: "\xff"},
			mq.Message{Topic: "a", DeliverAt: time.Unix(1e9, 7)},
		)
		require.Equal(s, "Sent 4 messages.\n", s.pipe(s.ok("export a"), "send b --jsonl -").out)
		s.with(func(b *mq.Broker) {
			content := func(topic string) (all []mq.Record) {
				for _, delayed := range []bool{false, true} {
					for r, err := range b.Browse(s.Context(), topic, &mq.BrowseOptions{Delayed: delayed}) {
						require.NoError(s, err)
						r.Topic = ""
						all = append(all, mq.Record{Message: r.Message, QueueID: r.QueueID})
					}
				}
				return all
			}
			require.Len(s, content("a"), 4)
			require.Equal(s, content("a"), content("b"))
		})
	})
}

func TestSendReadsArgumentsAndInput(t *testing.T) {
	onBoth(t, func(s shell) {
		s.ok("send t a b --tag x")
		s.pipe("c\nd\n", "send t")
		s.pipe("\uFEFFe\r\n\r\nf", "send t --lines -")
		s.pipe("\uFEFF{\"topic\":\"t\",\"body\":\"g\"}\r\n \r\n", "send --jsonl -")
		require.Equal(s, []string{"a", "b", "c\nd\n", "e", "f", "g"}, bodies(s.ok("export t")))
		require.Equal(s, []string{"b"}, bodies(s.ok("tail t -n 1 --tags x --json")))
	})
}

func TestABadLineIsNamedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	s := onAddr(t, &mq.Options{MaxBodyBytes: 10, RequireTopics: true})
	s.ok("topics create t")
	s.ok("topics create fifo --type fifo")
	s.ok("topics create shut --perm read-only")
	good := strings.Repeat(`{"topic":"t","body":""}`+"\n", 1001) // more than a batch
	for line, cause := range map[string]string{
		`{"topic":"t"`:                        "does not end on its line",
		`{"topic":t}`:                         "bad JSON",
		`null`:                                "JSON object",
		`{"topic":"t"} x`:                     "text follows",
		`{"topic":"t","bdy":""}`:              `unknown field "bdy"`,
		`{"topic":"t"}`:                       `"body" is missing`,
		`{"topic":"t","body":null}`:           `"body" is missing`,
		`{"body":"a","Body":"b"}`:             "twice",
		`{"body":"\ud800"}`:                   "surrogate",
		`{"bodyBase64":"?"}`:                  "base64",
		`{"body":"a","bodyBase64":"YQ=="}`:    "both",
		`{"delay":"soon"}`:                    `"delay": it needs a duration`,
		`{"delay":30}`:                        `"delay": it needs a duration with a unit`,
		`{"deliverAt":1893456000}`:            `"deliverAt": it needs a date`,
		`{"queue":-1}`:                        `"queue": it needs a whole number`,
		`{"keys":[["a"]]}`:                    `"keys": it needs a string`,
		`{"properties":{"a":null}}`:           `"properties": "a": it needs a string`,
		`{"properties":{"a":1,"a":2}}`:        "twice",
		"{\"body\":\"\xff\"}":                 "UTF-8",
		`{"body":""}`:                         `"topic" is missing`,
		`{"topic":"a b","body":""}`:           "topic name",
		`{"topic":"t","body":"","tag":"a|b"}`: "separates tags",
		`{"topic":"t","body":"12345678901"}`:  "the limit is 10",
		`{"topic":"fifo","body":""}`:          "FIFO",
		`{"topic":"shut","body":""}`:          "read-only",
		`{"topic":"other","body":""}`:         "topics create",

		`{"topic":"t","body":"","deliverAt":"9999-01-01T00:00:00Z"}`: "100 years",
	} {
		r := s.pipe(good+"\n"+line, "send --jsonl - --max-body 10")
		require.NotZero(t, r.code, line)
		require.Contains(t, r.err, "standard input, line 1003: ", line)
		require.Contains(t, r.err, cause)
		require.NotContains(t, r.err, "send: ")
	}
	require.Empty(t, s.ok("export t"))
	require.JSONEq(t, `{"sent":1001,"duplicates":0}`, s.pipe(good, "send --jsonl - --json").out)

	d := onDir(t)
	require.Contains(t, d.pipe("a\nbcd\n", "send t --lines - --max-body 2").err, "line 2: ")
	require.Empty(t, d.ok("topics list"))
}

func TestOnlyLinesNeedToBeToldOfARaisedLimitOnBodies(t *testing.T) {
	t.Parallel()
	s, large := onAddr(t, &mq.Options{MaxBodyBytes: 5 << 20}), strings.Repeat("x", 4<<20+1)
	r := s.pipe("a\n"+large, "send t --lines -")
	require.Contains(t, r.err, "line 2: the body has 4194305 bytes")
	require.Contains(t, r.err, "--max-body; nothing was sent")
	require.Equal(t, result{out: "Sent 2 messages.\n", err: "Creating topic t.\n"}, s.pipe("a\n"+large, "send t --lines - --max-body 5MiB"))
	require.Zero(t, s.pipe(large, "send t").code)
}

func TestConsumeAcksOnlyWhatItHasWritten(t *testing.T) {
	onBoth(t, func(s shell) {
		s.ok("send t a b c d --tag x --message-group m")
		s.ok("send t filtered")
		s.fails(3, "--create", "consume g t")
		require.Equal(s, []string{"a"}, bodies(s.ok("consume g t --create --tags x -n 1 --json")))
		writes := 0
		r := s.exec(s.Context(), cli.Process{Stdout: writerFunc(func(p []byte) (int, error) {
			writes++
			if writes > 1 {
				return 0, syscall.EPIPE
			}
			return len(p), nil
		})}, "consume g t")
		require.Equal(s, result{code: 141}, r)
		rest := s.ok("consume g t --json --wait 0s")
		require.Equal(s, []string{"c", "d"}, bodies(rest))
		require.Equal(s, 2, strings.Count(rest, `"attempt":1`))
	})
}

func TestTailFollowsWithoutAGroup(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.ok("send t old a")
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var seen []string
	r := s.exec(ctx, cli.Process{Stdout: writerFunc(func(p []byte) (int, error) {
		seen = append(seen, bodies(string(p))...)
		switch len(seen) {
		case 1:
			s.ok("send t b c")
		case 3:
			s.ok("topics update t --queues 6")
			s.ok("send t d e")
		case 5:
			stop()
		}
		return len(p), nil
	})}, "tail t -f -n 1 --json")
	require.Zero(t, r.code, r.err)
	require.Equal(t, []string{"a", "b", "c", "d", "e"}, seen)
	require.Empty(t, s.ok("groups list"))
}

func TestExportHasAMessageThatComesDueMeanwhileOnce(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	large := strings.Repeat("x", 128<<10) // so that it is written at once
	sent := s.send(
		mq.Message{Topic: "t", Body: []byte("a" + large)},
		mq.Message{Topic: "t", Body: []byte("b" + large), Delay: time.Hour},
		mq.Message{Topic: "t", Body: []byte("c" + large), Delay: time.Hour},
	)
	var out strings.Builder
	due := sent[1:] // b before the delayed ones are read, and c after
	r := s.exec(t.Context(), cli.Process{Stdout: writerFunc(func(p []byte) (int, error) {
		if len(due) > 0 {
			require.NoError(t, s.served.NewProducer(nil).Reschedule(t.Context(), "t", due[0].ID, time.Unix(1, 0)))
			due = due[1:]
		}
		return out.Write(p)
	})}, "export t")
	require.Zero(t, r.code, r.err)
	require.Equal(t, []string{"a", "c", "b"}, bodies(strings.ReplaceAll(out.String(), large, "")))
}
