package replica

import (
	"context"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// newLogger passes Raft's log on at the debug level. It reports each failed request, and a node says itself what matters.
func newLogger(to *slog.Logger) hclog.Logger {
	if !to.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Name: "raft", DisableTime: true, Output: slog.NewLogLogger(to.Handler(), slog.LevelDebug).Writer()})
}
