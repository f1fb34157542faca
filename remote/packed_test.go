package remote_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/remote"
)

func TestServerThatPassesSendsOnRefusesAMalformedHead(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		h, err := remote.NewHandler(w.dial().Broker, nil)
		require.NoError(t, err)
		for _, head := range []string{"", "\x01", "\xff\xff", "\x01\x01\x7f", "\x00\x00body"} {
			for _, size := range []int{1, 20 << 10} {
				m := backend.Outgoing{Topic: "orders", Head: []byte(head), Body: make([]byte, size)}
				piece := wire.AppendMessages(nil, []backend.Outgoing{m})
				request, err := proto.Marshal(&wire.SendRequest{Packed: &wire.Packed{Pieces: [][]byte{piece}}})
				require.NoError(t, err)
				status, answer := post(h, "Send", string(request), "Content-Type", "application/proto")
				require.Equal(t, http.StatusBadRequest, status, "%q", head)
				require.Contains(t, answer, "malformed")
			}
		}
		require.Empty(t, w.stored("orders"))
	})
}
