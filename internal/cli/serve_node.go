package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/internal/cluster/replica"
	"github.com/pocketmq/mq/internal/format/layout"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// membership is what a command is told about a node's place in a cluster. Its ID is empty for a single broker.
type membership struct {
	cluster.Config
	peers []string
}

func (m *membership) addIdentityFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&m.ID, "node", "", "this node's `ID` in a cluster")
	cmd.Flags().Var(listFlag(&m.peers, func(text string) ([]string, error) { return input.List(text), nil }), "peers", "the nodes, this one included, as `ID=host:port` with commas")
	cmd.MarkFlagsRequiredTogether("node", "peers")
}

func (m *membership) addServeFlags(cmd *cobra.Command) {
	m.addIdentityFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&m.NonVoter, "non-voter", false, "be a replica that no commit waits for, and that never leads")
	flags.Var(positive(countFlag(&m.Shards)), "shards", "the number of Raft groups that share the topics; it can be raised, but not lowered (default 1)")
	flags.Var(positive(countFlag(&m.Replicas)), "replicas", "how many nodes hold each of several shards: 3 or 5 (default 3)")
	flags.Var(listenFlag(&m.Listen), "cluster-listen", "the `address` to bind for the other nodes, if it is not this one's in --peers")
	flags.Var(positive(durationFlag(&m.ElectionTimeout)), "election-timeout", "how long a node waits for a silent leader (default 500ms)")
	for _, single := range []string{"demo", "flush", "flush-interval"} {
		cmd.MarkFlagsMutuallyExclusive("node", single)
	}
}

func (m *membership) parsePeers() error {
	m.Peers = map[string]string{}
	for _, peer := range m.peers {
		id, addr, ok := strings.Cut(peer, "=")
		if !ok {
			return fail(exitInvalid, "--peers: %.300q is not ID=host:port", peer)
		} else if _, twice := m.Peers[id]; twice {
			return fail(exitInvalid, "--peers lists node %.70q twice", id)
		}
		m.Peers[id] = addr
	}
	return nil
}

// prepare checks all that it can before a directory is touched.
func (m *membership) prepare(s *serveOptions, caFile string) (err error) {
	switch {
	case m.ID == "" && (m.NonVoter || m.Listen != "" || m.ElectionTimeout != 0 || m.Shards != 0 || m.Replicas != 0):
		return fail(exitInvalid, "--non-voter, --shards, --replicas, --cluster-listen and --election-timeout need --node and --peers")
	case caFile != "" && (m.ID == "" || s.TLS == nil):
		return fail(exitInvalid, "serve takes --tls-ca only to trust the other nodes, with --node, --tls-cert and --tls-key")
	case m.ID == "":
		return nil
	case s.ReadOnly:
		return fail(exitInvalid, "a node cannot be --read-only: its address in --peers takes writes from every client that --listen lets in, as the other nodes need it to")
	case len(s.AllowedHosts) > 0 && s.Token != "":
		return fail(exitInvalid, "a node with a token cannot keep to --allow-host: its address in --peers answers to any name; leave the flag out, since the token keeps web pages away too")
	}
	if err := m.parsePeers(); err != nil {
		return err
	} else if cmp.Or(m.Listen, m.Peers[m.ID]) == s.listen && !strings.HasSuffix(s.listen, ":0") {
		return fail(exitInvalid, "%.300q is both --listen and the node's address for the other nodes; they need two ports", s.listen)
	}
	s.NodeID = m.ID
	m.Token, m.Broker = s.Token, &s.broker
	if s.TLS != nil {
		m.TLS = &tls.Config{Certificates: s.TLS.Certificates}
	} else if s.Token != "" {
		s.Logger.Warn("without --tls-cert, the token and the messages go between the nodes unencrypted")
	}
	if caFile != "" {
		m.TLS.RootCAs, err = readRoots(caFile)
	}
	return err
}

// openNode returns a broker whose Close closes the node.
func (a *app) openNode(ctx context.Context, dir string, cfg cluster.Config) (*mq.Broker, error) {
	single, err := holdsSingleBroker(dir, cfg.Broker)
	if single {
		err = a.confirm(ctx, "make the single broker in %q the first member of a cluster, for good: from then on only a backup of it opens without --node", dir)
	}
	if err != nil {
		return nil, err
	}
	node, err := cluster.Open(dir, cfg)
	if err != nil {
		return nil, err
	}
	return node.Broker(), nil
}

// holdsSingleBroker asks the store itself, since a node that has failed to start leaves its files beside a single broker's.
func holdsSingleBroker(dir string, opts *mq.Options) (bool, error) {
	sharded := layout.HasNode(dir)
	if sharded {
		dir = layout.Node(dir) // That store is the directory's lock.
	}
	if err := statBroker(dir); err != nil {
		return false, nil // whoever opens it says what is wrong
	}
	store, err := pebblestore.Open(dir, &pebblestore.Options{Logger: opts.Logger, WaitForLock: opts.WaitForLock})
	if errors.Is(err, storage.ErrLocked) {
		return false, mq.ErrLocked
	} else if err != nil {
		return false, err
	}
	single, err := replica.IsSingle(store)
	err = errors.Join(err, store.Close())
	return single && !sharded && err == nil, err
}
