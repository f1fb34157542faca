package remote_test

import (
	"context"
	"io"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACallAsksAgainWhenItsAnswerStalls(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var stalled atomic.Bool
		w.between = func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) != "Send" || stalled.Swap(true) {
					next.ServeHTTP(rw, r)
					return
				}
				_, _ = io.Copy(io.Discard, r.Body)
				rw.Header().Set("Content-Type", "application/proto")
				_ = http.NewResponseController(rw).Flush()
				<-r.Context().Done()
			})
		}
		w.crash()
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := w.dial().NewProducer(nil).Send(ctx, order("a"))
		require.NoError(t, err)
		require.InDelta(t, 30*time.Second, time.Since(began), float64(time.Second))
		require.Equal(t, []string{"a"}, w.stored("orders"))
	})
}
