package cli_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli"
)

func TestAFailedOrderIsFoundAndRedriven(t *testing.T) {
	const evil = "\x1b[2J\u009b\u202e\n"
	onBoth(t, func(s shell) {
		s.ok("topics create orders --trace")
		sent := s.send(mq.Message{Topic: "orders", Keys: []string{"o-1"}, Body: []byte("one" + evil)}, mq.Message{Topic: "orders", Keys: []string{"o-2"}})
		id := string(sent[0].ID)
		s.with(func(b *mq.Broker) {
			c := must(b.NewSimpleConsumer(s.Context(), "billing", mq.Subscription{Topic: "orders"}, nil))
			defer c.Close()
			for _, d := range must(c.Receive(s.Context(), &mq.ReceiveOptions{Max: 2})) {
				require.NoError(s, c.Nack(s.Context(), d, mq.DeadLetter(errors.New("declined"+evil))))
			}
		})
		require.Regexp(s, `Dead letters: +2`, s.ok("stats"))
		for _, line := range []string{"find o-1", "find --topic orders " + id, "trace " + id, "dead list", "dead list billing --key o-1"} {
			require.Contains(s, s.ok(line), `declined\x1b[2J\u009b\u202e\n`, line)
			require.Contains(s, s.ok(line+" --json"), `declined\u001b[2J\u009b\u202e\n`, line)
		}
		require.Contains(s, s.ok("tail orders"), `one\x1b[2J`)
		s.fails(2, `--\x1b[2J`, "stats --\x1b[2J")
		s.fails(3, "o-3", "dead redrive billing --key o-3")
		s.fails(2, "--key is empty", "dead purge billing --yes --key=")
		s.fails(11, "--yes", "dead redrive billing --all")
		s.fails(11, "--yes", "dead purge billing --key o-2")
		require.Contains(s, s.ok("dead redrive billing --key o-1"), "1 dead letter ")
		require.Regexp(s, `^[^\n]*keys=o-1  one\\x1b[^\n]*\n$`, s.ok("consume billing orders --wait 0s"))
		require.Regexp(s, `(?s)dead-lettered.*redriven.*acked`, s.ok("trace "+id))
		require.Contains(s, s.ok("dead purge billing --all --yes"), "1 dead letter ")
		s.fails(3, "no such dead letter", "dead redrive billing "+id)
	})
}

func TestTopicsAndGroups(t *testing.T) {
	onBoth(t, func(s shell) {
		s.ok("topics create t --queues 2 --max-bytes 1MiB")
		s.fails(7, "exists", "topics create t")
		s.fails(11, "consumed or not", "topics update t --max-age 1h")
		s.ok("topics update t --retention 100h")
		require.Regexp(s, `"queues":2,.*"retention":"100h","maxBytes":1048576`, s.ok("topics show t --json"))
		s.ok("groups create g --max-attempts 3")
		s.ok("groups update g --backoff 1s,5m")
		s.ok("send t a b c")
		s.ok("consume g t --create -n 1")
		s.ok("groups pause g")
		require.Regexp(s, `(?s)Max attempts: +3\nBackoff: +1s,5m.*paused`, s.ok("groups show g"))
		s.ok("groups resume g t")
		s.fails(11, "backlog of 2 messages", "reset g t --to latest")
		require.Contains(s, s.ok("reset g t --to 1h -y"), "from 2 to 3")
		require.Equal(s, "g\n:4\n", s.ok("__complete reset g"))
		require.Equal(s, "t\n:4\n", s.ok("__complete reset g t"))
		for _, line := range []string{"tail x", "export x", "topics show x", "groups show x", "find k --topic x", "dead list x", "consume g x --create", "groups pause x"} {
			s.fails(3, `"x"`, line)
		}
		answer := func(text string) int {
			return s.exec(s.Context(), cli.Process{Stdin: strings.NewReader(text), StdinIsTerminal: true, StderrIsTerminal: true}, "topics delete t").code
		}
		require.Equal(s, 11, answer("\n"))
		require.Zero(s, answer("y\n"))
		s.ok("groups delete g -y")
		require.Empty(s, s.ok("topics list")+s.ok("groups list"))
	})
}

func TestAVerdictsQuestionShowsWhatTheTransactionHolds(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	p := s.served.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }})
	defer p.Close()
	order, mail := mq.Message{Topic: "orders", Tag: "paid", Keys: []string{"order-17"}, Body: []byte("42 euros\x1b[2J")}, mq.Message{Topic: "mail"}
	id := string(must(p.Prepare(s.Context(), order, mail, mail, mail, mail)).ID())
	answer := func(text, line string) result {
		return s.exec(s.Context(), cli.Process{Stdin: strings.NewReader(text), StdinIsTerminal: true, StderrIsTerminal: true}, line)
	}
	for _, line := range []string{"tx commit " + id, "tx rollback " + id} {
		asked := answer("n\n", line)
		require.Equal(t, 11, asked.code)
		require.Regexp(t, `(?s)shop .* mail,orders .*orders +paid +order-17 +42 euros.*and 2 more messages.*its 5 messages\.\nGo ahead`, asked.err)
		require.NotContains(t, asked.err, "\x1b")
		require.NotContains(t, s.pipe("", line).err, "euros")
	}
	require.Zero(t, answer("y\n", "tx commit "+id).code)
	s.fails(3, "committed or rolled back already", "tx commit "+id)
	s.ok("tx commit -y " + id)
}

func TestTransactionsAndBackup(t *testing.T) {
	onBoth(t, func(s shell) {
		var ids []string
		s.with(func(b *mq.Broker) {
			p := b.NewProducer(&mq.ProducerOptions{TxGroup: "shop", Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil }})
			defer p.Close()
			for _, body := range []string{"kept", "dropped"} {
				ids = append(ids, string(must(p.Prepare(s.Context(), mq.Message{Topic: "t", Keys: []string{body}, Body: []byte(body)})).ID()))
			}
		})
		require.Regexp(s, "(?s)"+ids[0]+".*"+ids[1], s.ok("tx list"))
		require.Contains(s, s.ok("find kept"), ids[0])
		require.Equal(s, s.ok("find kept --json"), s.ok("find kept --json --waiting"))
		s.fails(3, "no message", "find kept --waiting=false")
		s.fails(11, "--yes", "tx rollback "+ids[0])
		s.ok("tx commit -y " + ids[0])
		s.ok("tx rollback -y " + ids[1])
		s.fails(7, "", "tx commit -y "+ids[1])
		require.Contains(s, s.ok("verify"), "1 message.")
		dir := filepath.Join(s.TempDir(), "copy")
		s.ok("backup " + dir)
		require.Equal(s, []string{"kept"}, bodies(s.ok("export t --dir "+dir)))
		s.ok("send t later --key postponed --delay 1h")
		require.Contains(s, s.ok("find postponed"), "later")
	})
}

func TestAWrongDirectoryIsLeftAlone(t *testing.T) {
	t.Parallel()
	s, empty := onDir(t), t.TempDir()
	s.fails(3, "does not exist", "send t a --dir "+filepath.Join(empty, "typo"))
	s.fails(3, "holds no broker", "stats --dir "+empty)
	s.fails(2, "needs a token", "serve --listen 0.0.0.0:0 --dir "+filepath.Join(empty, "new"))
	require.Empty(t, must(os.ReadDir(empty)))
	s.with(func(*mq.Broker) { s.fails(4, "--addr", "stats") })
	s.fails(2, `did you mean "topics"`, "topcs")
	s.fails(2, "TOPIC is missing", "tail")
}

func TestAPurgeSparesWhatArrivesDuringItsQuestion(t *testing.T) {
	t.Parallel()
	letter := func(body string, group mq.MessageGroup) mq.Message {
		return mq.Message{Topic: mq.DeadLetterTopic("g"), Tag: "x", Group: group, Body: []byte(body)}
	}
	for flags, left := range map[string][]string{"--all": {"new"}, "--tags *": {"new"}, "--tags x": {"new"}, "--tags y": {"a", "b", "new"}, "--message-group m": {"b", "new"}} {
		s := onAddr(t, nil)
		s.ok("groups create g")
		require.Contains(t, s.ok("dead purge g --all --yes"), "0 dead letters")
		s.send(letter("a", "m"), letter("b", "n"))
		r := s.exec(t.Context(), cli.Process{StdinIsTerminal: true, StderrIsTerminal: true, Stdin: readerFunc(func(p []byte) (int, error) {
			s.send(letter("new", "m"))
			return copy(p, "y\n"), io.EOF
		})}, "dead purge g "+flags)
		require.Zero(t, r.code, r.err)
		require.Equal(t, left, bodies(s.ok("dead list g --json")), flags)
	}
}

func TestZeroAndBlankAreNotTakenForTheDefault(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.ok("topics create t --queues 9")
	s.ok("groups create g --max-attempts 3")
	s.fails(2, "more than zero", "topics update t --queues 0")
	s.fails(2, "more than zero", "groups update g --max-attempts 0")
	s.ok("topics update t --dedup-window 0s --retention 0s --yes")
	require.Regexp(t, `"queues":9,.*"retention":"none",.*"dedupWindow":"none"`, s.ok("topics show t --json"))
	s.ok("topics update t --retention 1h")

	var stderr strings.Builder
	args := []string{"dead", "purge", "g", "--yes", "--tags", " "}
	require.Equal(t, 2, cli.Run(t.Context(), cli.Process{Args: args, Stdout: io.Discard, Stderr: &stderr, Getenv: func(name string) string { return s.env[name] }}))
	require.Contains(t, stderr.String(), "--tags is empty")
}

func TestAMalformedIDIsRefusedBeforeTheQuestion(t *testing.T) {
	t.Parallel()
	s := onAddr(t, nil)
	s.ok("groups create g")
	for _, line := range []string{"dead purge g nope", "dead redrive g nope", "tx commit nope", "trace nope"} {
		s.fails(2, `pocketmq: "nope" is not an ID`, line)
	}
}

func TestTheDemoAsksBeforeItTouchesExistingTopics(t *testing.T) {
	t.Parallel()
	s := onDir(t)
	s.ok("send orders real")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r := s.exec(ctx, cli.Process{Stdout: writerFunc(func(p []byte) (int, error) {
		stop() // it is listening
		return len(p), nil
	})}, "serve --demo --listen 127.0.0.1:0 --dir "+s.env["POCKETMQ_DIR"])
	require.Equal(t, 11, r.code, r.err)
	require.Equal(t, []string{"real"}, bodies(s.ok("export orders")))
}
