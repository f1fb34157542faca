package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestSalvageIsTheWayOutOfALostLog(t *testing.T) {
	s := onDir(t)
	dir, to := s.env["POCKETMQ_DIR"], filepath.Join(t.TempDir(), "new")
	s.send(mq.Message{Topic: "orders", Body: []byte("kept")})
	s.send(mq.Message{Topic: "orders", Body: []byte("lost")})
	for _, log := range must(filepath.Glob(filepath.Join(dir, "*.log"))) {
		require.NoError(t, os.Remove(log))
	}
	s.fails(9, "pocketmq salvage", "stats")

	out := s.ok("salvage " + dir + " " + to)
	require.Contains(t, out, "1 message to "+to)
	require.Contains(t, out, ".log is missing")
	require.Contains(t, out, "Missing: the end of the history")
	s.fails(2, "choose an empty or new directory", "salvage "+dir+" "+to)
	s.ok("verify --dir " + to)
	require.Equal(t, []string{"kept"}, bodies(s.ok("export orders --dir "+to)))
}
