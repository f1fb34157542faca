package cli_test

import (
	"bufio"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli"
)

func TestConsumeKeepsWhatTheReaderOfAPipeLeavesUnread(t *testing.T) {
	onBoth(t, func(s shell) {
		var messages []mq.Message
		var sent []string
		for i := range 50 {
			sent = append(sent, strconv.Itoa(i))
			messages = append(messages, mq.Message{Topic: "t", Group: "m", Body: []byte(sent[i])})
		}
		s.send(messages...)

		reader, writer, err := os.Pipe()
		require.NoError(s, err)
		defer writer.Close()
		head := make(chan string, 1)
		go func() {
			defer reader.Close()
			lines := bufio.NewReader(reader)
			head <- must(lines.ReadString('\n')) + must(lines.ReadString('\n'))
		}()
		r := s.exec(s.Context(), cli.Process{Stdout: writer}, "consume g t --create --json")
		require.Equal(s, result{code: 141}, r)
		require.Equal(s, sent[:2], bodies(<-head))
		require.Equal(s, sent[2:], bodies(s.ok("consume g t --json --wait 0s")))
	})
}
