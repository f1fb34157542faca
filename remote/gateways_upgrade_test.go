package remote_test

import (
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend"
)

func TestGatewayAsksForSettledLeasesOnceItsServerHasBeenUpgraded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.restartBehind(w.olderServer)
		holder := w.gateway(backend.Push)
		pass(time.Minute)
		var asked atomic.Bool
		w.restartBehind(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) == "AwaitCancellations" {
					asked.Store(true)
				}
				next.ServeHTTP(rw, r)
			})
		})
		w.send("a")
		holder.next()
		pass(time.Minute)
		require.True(t, asked.Load())
	})
}
