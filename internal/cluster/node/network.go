package node

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/rpc/conns"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

// Members speak HTTP/1.1 to one another, with the cluster's token. Raft gets connections that have been upgraded.
const (
	raftPath, raftProtocol = "/raft", "pocketmq-raft"
	nodeHeader             = "Pocketmq-Node"    // the caller's ID, for proxies and their logs
	clusterHeader          = "Pocketmq-Cluster" // the caller's cluster, or 0
	memberHeader           = "Pocketmq-Member"  // the ID that the caller expects to reach
)

// network makes a node's connections.
type network struct {
	node   *Node
	life   context.Context
	close  context.CancelFunc
	probes http.RoundTripper
	pooled http.RoundTripper
	warned sync.Map // the last warning about each address
}

func newNetwork(n *Node) *network {
	w := &network{node: n}
	w.life, w.close = context.WithCancel(context.Background())
	w.probes, w.pooled = w.transport(w.life, false), w.transport(w.life, true)
	return w
}

// transport returns one whose connections end with life.
func (w *network) transport(life context.Context, keepAlive bool) http.RoundTripper {
	return signingTransport{w, &http.Transport{
		DisableKeepAlives: !keepAlive, DisableCompression: true, MaxIdleConnsPerHost: 256, ReadBufferSize: 32 << 10, WriteBufferSize: 32 << 10,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, 4*w.node.cfg.Timeout)
			defer cancel()
			defer context.AfterFunc(life, cancel)()
			conn, err := w.connect(ctx, addr)
			if err != nil {
				return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
			}
			return conns.Tie(life, conn), nil
		},
	}}
}

type signingTransport struct {
	network *network
	next    http.RoundTripper
}

func (s signingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	s.network.sign(r)
	return s.next.RoundTrip(r)
}

func (w *network) sign(r *http.Request) {
	r.Header.Set(nodeHeader, w.node.cfg.ID)
	r.Header.Del("Authorization")
	if w.node.cfg.Token != "" {
		r.Header.Set("Authorization", "Bearer "+w.node.cfg.Token)
	}
}

func (w *network) connect(ctx context.Context, addr string) (net.Conn, error) {
	cfg, to := &w.node.cfg, addr
	if addr == cfg.Peers[cfg.ID] {
		to = w.node.listener.Addr().String()
	}
	conn, err := cfg.Dial(ctx, to)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("%s: %w", addr, op.Err)
	} else if err != nil || cfg.TLS == nil {
		return conn, err
	}
	config := cfg.TLS.Clone()
	host, _, _ := net.SplitHostPort(addr)
	config.ServerName = cmp.Or(config.ServerName, host)
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		if ctx.Err() == nil {
			w.warnOnce(addr, err)
		}
		return nil, errors.Join(err, conn.Close())
	}
	return secure, nil
}

// warnOnce logs what an operator has to mend, once.
func (w *network) warnOnce(addr string, err error) {
	if last, _ := w.warned.Swap(addr, err.Error()); last != err.Error() {
		w.node.log.Warn("another node cannot be used", "addr", addr, "error", err)
	}
}

// shardNetwork is the network as the replica of one shard uses it.
type shardNetwork struct {
	*network
	shard int
}

func (w shardNetwork) Address(id string) string { return w.node.address(id) }

func (w shardNetwork) Member(addr string) wire.ClusterClient {
	return memberAt(addr, w.shard, w.pooled)
}

func (w shardNetwork) Dial(ctx context.Context, id, addr string, cluster uint64) (net.Conn, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+raftPath, nil)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {raftProtocol}, clusterHeader: {strconv.FormatUint(cluster, 16)}, memberHeader: {id}}
	maps.Copy(req.Header, wire.ToShard(w.shard))
	w.sign(req)
	conn, err := w.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = w.upgrade(conn, req)
	if inTime := stopWatching(); !inTime || err != nil {
		_ = conn.Close()
		return nil, cmp.Or(err, ctx.Err())
	}
	return conn, nil
}

// upgrade can drop its reader, since the other end says nothing more until it is asked.
func (w *network) upgrade(conn net.Conn, req *http.Request) error {
	if err := req.Write(conn); err != nil {
		return err
	}
	res, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusSwitchingProtocols {
		w.warned.Delete(req.Host)
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(res.Body, 256))
	err = fmt.Errorf("%s: %s", res.Status, strings.TrimSpace(string(text)))
	if res.StatusCode != http.StatusServiceUnavailable { // such a node says itself what is wrong with it
		w.warnOnce(req.Host, err)
	}
	return err
}

func (n *Node) serveRaft(w http.ResponseWriter, r *http.Request) {
	theirs, _ := strconv.ParseUint(r.Header.Get(clusterHeader), 16, 64)
	m, absent := n.memberIn(r.Header)
	switch id := r.Header.Get(memberHeader); {
	case r.Header.Get("Upgrade") != raftProtocol:
		http.Error(w, "this path is for the cluster's members", http.StatusUpgradeRequired)
		return
	case id != "" && id != n.cfg.ID: // or else this node could count as two members
		http.Error(w, fmt.Sprintf("this is node %q, not %.64q; correct the address in the peers", n.cfg.ID, id), http.StatusConflict)
		return
	case absent != nil:
		http.Error(w, absent.Error(), http.StatusServiceUnavailable)
		return
	case m.replica().Err() != nil:
		http.Error(w, "the node has failed", http.StatusServiceUnavailable)
		return
	case !m.replica().Accepts(theirs):
		http.Error(w, replica.ErrOtherCluster.Error(), http.StatusConflict)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+raftProtocol+"\r\n\r\n"); err != nil {
		_ = conn.Close()
		return
	}
	m.replica().Serve(conn, theirs)
}

// memberAt returns a client for the calls that another node serves for its member of a shard.
func memberAt(addr string, shard int, via http.RoundTripper) wire.ClusterClient {
	return wire.NewClusterClient(shardClient{via, shard}, "http://"+addr)
}

type shardClient struct {
	via   http.RoundTripper
	shard int
}

func (c shardClient) Do(r *http.Request) (*http.Response, error) {
	maps.Copy(r.Header, wire.ToShard(c.shard))
	return c.via.RoundTrip(r)
}
