package cli_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/server"
	"github.com/pocketmq/mq/storage/memstore"
)

// Scripts rely on each line of the file. Add lines freely; docs/compatibility.md says when one may go.
func TestCommandsAndFlagsAreAsListed(t *testing.T) {
	listed := strings.Split(strings.TrimSpace(string(must(os.ReadFile("testdata/commands.txt")))), "\n")
	require.ElementsMatch(t, listed, describeCommand(t, "pocketmq"))
}

func TestServerKeepsItsRoutes(t *testing.T) {
	b := must(mq.OpenStore(memstore.New(), nil))
	defer b.Close()
	handler := must(server.NewHandler(b, server.Config{Logger: slog.New(slog.DiscardHandler)}))
	for _, route := range []string{"/", "/healthz", "/metrics", "/pocketmq.v1.Broker/"} {
		request := httptest.NewRequest(http.MethodGet, "http://localhost"+route, nil)
		handler.ServeHTTP(httptest.NewRecorder(), request)
		require.Equal(t, route, request.Pattern)
	}
}

// flagLine matches a flag's shorthand, its name, and the word for its value.
var flagLine = regexp.MustCompile(`^  (?:(-\w),|   ) (--\S+)( \S+)?`)

// describeCommand lists a command and those below it, as their help shows them.
func describeCommand(t *testing.T, command string) []string {
	help := shell{T: t}.pipe("", strings.TrimPrefix(command, "pocketmq")+" --help").out
	_, help, found := strings.Cut(help, "Usage:\n  "+command)
	require.True(t, found, "the help of %q has no usage line", command)
	usage, help, _ := strings.Cut(help, "\n")

	// Required arguments stand on the command's own line, since one more would break scripts.
	lines := []string{command}
	for i, argument := range strings.Fields(strings.TrimSuffix(usage, "[flags]")) {
		if strings.HasPrefix(argument, "[") {
			lines = append(lines, fmt.Sprintf("%s, argument %d %s", command, i+1, argument))
		} else {
			lines[0] += " " + argument
		}
	}
	section := "Usage:"
	for line := range strings.Lines(help) {
		words := strings.Fields(strings.ReplaceAll(line, ",", " "))
		switch {
		case len(words) == 0:
		case !strings.HasPrefix(line, " "):
			section = strings.TrimSpace(line)
		case section == "Aliases:":
			for _, alias := range words[1:] {
				lines = append(lines, command+", alias "+alias)
			}
		case section == "Flags:":
			lines = append(lines, describeFlag(command, line)...)
		case !slices.Contains([]string{"Usage:", "Examples:", "Global Flags:"}, section):
			lines = append(lines, describeCommand(t, command+" "+words[0])...)
		}
	}
	return lines
}

func describeFlag(command, line string) (lines []string) {
	match := flagLine.FindStringSubmatch(line)
	if match == nil || match[2] == "--help" {
		return nil
	}
	shorthand, flag := match[1], match[2]
	if shorthand != "" {
		lines = append(lines, fmt.Sprintf("%s, flag %s as %s", command, flag, shorthand))
	}
	if match[3] != "" {
		flag += " VALUE"
	}
	return append(lines, command+", flag "+flag)
}
