package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pocketmq/mq"
)

// The exit codes. Scripts depend on them, and docs/reference/command-line.md lists them.
const (
	exitOK             = 0
	exitFailed         = 1
	exitInvalid        = 2
	exitNotFound       = 3
	exitLocked         = 4
	exitUnavailable    = 5
	exitDenied         = 6
	exitConflict       = 7
	exitFull           = 8
	exitCorrupt        = 9
	exitOutcomeUnknown = 10
	exitUnconfirmed    = 11
	exitNotAcked       = 12
	exitTimeout        = 13
	exitInterrupted    = 130
	exitBrokenPipe     = 141
)

// exitCodes is in order of precedence, since an error may match several.
var exitCodes = []struct {
	cause error
	code  int
}{
	{mq.ErrOutcomeUnknown, exitOutcomeUnknown},
	{context.Canceled, exitInterrupted},
	{mq.ErrCorrupt, exitCorrupt},
	{mq.ErrLocked, exitLocked},
	{mq.ErrDenied, exitDenied},
	{mq.ErrUnavailable, exitUnavailable},
	{mq.ErrClosed, exitUnavailable},
	{mq.ErrInvalid, exitInvalid},
	{mq.ErrTooLarge, exitInvalid},
	{mq.ErrNotFound, exitNotFound},
	{mq.ErrConflict, exitConflict},
	{mq.ErrStaleReceipt, exitConflict},
	{mq.ErrFull, exitFull},
	{fs.ErrNotExist, exitNotFound},
	{fs.ErrPermission, exitDenied},
}

// failure is an error with an exit code of its own.
type failure struct {
	error
	code int
}

func (f failure) Unwrap() error { return f.error }

func fail(code int, format string, args ...any) error {
	return failure{fmt.Errorf(format, args...), code}
}

func exitCode(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.code
	}
	for _, known := range exitCodes {
		if errors.Is(err, known.cause) {
			return known.code
		}
	}
	if isBrokenPipe(err) {
		return exitBrokenPipe
	}
	return exitFailed
}

// libraryTerms turns what the library says to a programmer into what an operator types.
var libraryTerms = strings.NewReplacer(
	"(Options.MaxBodyBytes)", "(the broker's --max-body)",
	"declare it first, since Options.RequireTopics is set", "this broker needs 'pocketmq topics create' first",
	"open it as one, or make a backup of the cluster", "serve it with --node and --peers, and reach it with --addr",
	"filter by SQL instead", "give it as --sql",
	"filter by tags instead", "give it as --tags",
	"backlog, use Latest", "backlog, use --to latest",
	"everything, use Earliest", "everything, use --to earliest",
	"needs a DedupKey", "needs a dedup key",
	"with a DedupKey needs a DedupMode such as DedupUntilDone", "with a dedup key needs --dedup-mode, such as until-done",
	"which belongs in Zone", "which belongs in --zone",
	"use SQL for", "use --sql for",
	"Peers lacks", "--peers lacks",
	"a member in Peers", "a member in --peers",
	"Shards is", "--shards is",
	"Shards cannot", "--shards cannot",
	"Replicas is", "--replicas is",
	"ElectionTimeout is", "--election-timeout is",
	"so the cluster needs a token", "so the cluster needs a token: give --token-file, --token or POCKETMQ_TOKEN",
	"\nremote: dial: ", "; ",
	"\nhttp", "; http",
	"\nunavailable: ", "; ",
	"context canceled", "interrupted",
	": mq: ", ": ",
)

func describe(err error) string { return libraryTerms.Replace(strings.TrimPrefix(err.Error(), "mq: ")) }
