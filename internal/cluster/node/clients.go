package node

import (
	"log/slog"
	"net/http"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/rpc/client"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// directoryConfig leaves the number of shards open while there is no placement, since the node may have missed that.
func (n *Node) directoryConfig(open func(shard int) backend.Shard) directory.Config {
	cfg := directory.Config{Open: open, RetryFor: n.cfg.RetryFor}
	if n.sharded() {
		cfg.Count = n.shardCount()
	}
	return cfg
}

// ownClient returns one for the node's broker.
func (n *Node) ownClient(shard int) backend.Shard {
	return n.newClient(toLeader{&n.shards[shard]}, wire.ToShard(shard), false)
}

// peerClient returns one for the node's engines, which has the server's memory for those.
func (n *Node) peerClient(shard int) backend.Shard {
	header := wire.ToShard(shard)
	header.Set(wire.PeerHeader, "1")
	return n.newClient(toLeader{&n.shards[shard]}, header, false)
}

// staleClient returns one that reads the node's own copy, or another node's if it has none.
func (n *Node) staleClient(shard int) backend.Shard {
	return n.newClient(toCopy{&n.shards[shard]}, wire.ToShard(shard), true)
}

func (n *Node) newClient(transport http.RoundTripper, header http.Header, stale bool) *client.Client {
	return client.New(client.Config{
		URLs: []string{"http://" + n.cfg.Peers[n.cfg.ID]}, HTTP: httpClient{transport}, Stale: stale, Header: header, RetryFor: n.cfg.RetryFor,
		AlwaysStream: n.cfg.AlwaysStream,
		Logger:       slog.New(slog.DiscardHandler), Closed: func() {}, // the node reports its leaders itself
	})
}

type httpClient struct{ http.RoundTripper }

func (t httpClient) Do(r *http.Request) (*http.Response, error) { return t.RoundTrip(r) }
