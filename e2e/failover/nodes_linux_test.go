package failover

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

// node is a member of the cluster, which runs in one process after another.
type node struct {
	t       *testing.T
	config  nodeConfig
	addr    string
	log     *os.File
	in, out []*link // of the others' connections to it, and of its own

	cmd   *exec.Cmd // nil while it is down
	stdin io.Closer

	mu      sync.Mutex // held for a send
	batches *json.Encoder
	answers *json.Decoder
}

type nodes []*node

// startNodes founds a cluster, whose nodes have the settings of config.
func startNodes(t *testing.T, config nodeConfig, ids ...string) nodes {
	// On a loopback address of this process's own, nobody takes the port of a node that is down.
	pid := os.Getpid()
	host, token := net.IPv4(127, byte(1+pid>>16), byte(pid>>8), byte(pid)).String(), rand.Text()
	var all nodes
	var reserved []net.Listener
	for _, id := range ids {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
		require.NoError(t, err)
		log, err := os.Create(filepath.Join(t.ArtifactDir(), id+".log"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = log.Close() })
		addr := listener.Addr().String()
		config.Dir, config.ID, config.Token, config.Peers = t.TempDir(), id, token, map[string]string{id: addr}
		all = append(all, &node{t: t, addr: addr, log: log, config: config})
		reserved = append(reserved, listener)
	}
	for _, from := range all {
		for _, to := range all {
			if from != to {
				l := newLink(t, host, to.addr)
				from.config.Peers[to.config.ID] = l.addr
				from.out = append(from.out, l)
				to.in = append(to.in, l)
			}
		}
	}
	for i, n := range all {
		require.NoError(t, reserved[i].Close())
		n.start()
		t.Cleanup(func() {
			if n.cmd != nil {
				_ = n.cmd.Process.Kill()
				_ = n.cmd.Wait()
			}
			if log, err := os.ReadFile(n.log.Name()); err == nil && t.Failed() {
				t.Logf("the log of node %s ends with\n%s", n.config.ID, log[max(0, len(log)-2000):])
			}
		})
	}
	return all
}

func (n *node) start() {
	config, err := json.Marshal(n.config)
	require.NoError(n.t, err)
	self, err := os.Executable()
	require.NoError(n.t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), nodeEnv+"="+string(config))
	cmd.Stderr = n.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // which also ends a stopped process
	stdin, err := cmd.StdinPipe()
	require.NoError(n.t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(n.t, err)
	require.NoError(n.t, cmd.Start())
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cmd = cmd
	n.stdin = stdin
	n.batches = json.NewEncoder(stdin)
	n.answers = json.NewDecoder(stdout)
}

func (n *node) signal(s syscall.Signal) { require.NoError(n.t, n.cmd.Process.Signal(s)) }

func (n *node) kill() {
	n.signal(syscall.SIGKILL)
	require.EqualError(n.t, n.wait(), "signal: killed", "node %s had ended by itself", n.config.ID)
}

// close has the process close its node and exit.
func (n *node) close() {
	require.NoError(n.t, n.stdin.Close())
	process := n.cmd.Process
	defer time.AfterFunc(waitLimit, func() { _ = process.Signal(syscall.SIGQUIT) }).Stop()
	require.NoError(n.t, n.wait(), "closing node %s", n.config.ID)
}

func (n *node) wait() error {
	defer func() { n.cmd = nil }()
	return n.cmd.Wait()
}

func (n *node) damage(in, out damage) {
	for i := range n.in {
		n.in[i].set(in)
		n.out[i].set(out)
	}
}

// send uses the node's own broker.
func (n *node) send(_ context.Context, batch []mq.Message) (a answer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.batches.Encode(batch); err != nil {
		return answer{result: resultOf(err)}
	} else if err := n.answers.Decode(&a); err != nil {
		return answer{result: resultOf(fmt.Errorf("%w: the process has ended: %w", mq.ErrOutcomeUnknown, err))}
	}
	return a
}

func (ns nodes) find(id string) *node {
	return ns[slices.IndexFunc(ns, func(n *node) bool { return n.config.ID == id })]
}

// dial returns a broker that knows these nodes, and reaches them past the links.
func (ns nodes) dial(opts remote.Options) (b *mq.Broker) {
	t, addrs := ns[0].t, []string{}
	for _, n := range ns {
		addrs = append(addrs, n.addr)
	}
	opts.Token = ns[0].config.Token
	opts.Logger = slog.New(slog.DiscardHandler)
	await(t, "a node answers", func() (err error) {
		b, err = remote.Dial(t.Context(), strings.Join(addrs, ","), &opts)
		return err
	})
	t.Cleanup(func() { _ = b.Close() })
	return b
}
