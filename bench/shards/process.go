//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/load"
	"github.com/pocketmq/mq/cluster"
)

// nodeVariable is the environment variable that makes this program a node. It has the settings, as JSON.
const nodeVariable = "POCKETMQ_BENCH_NODE"

// settings is all in which a node differs from the defaults.
type settings struct {
	ID, Dir string
	Peers   map[string]string
	Shards  int
}

// usage is what a process has taken so far.
type usage struct {
	CPU     time.Duration
	PeakMiB float64 // of resident memory
}

// process is a node that answers each byte of its input with its usage, and stops when that ends.
type process struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	answers *json.Decoder
}

// processes is a cluster on the real disk.
type processes struct {
	peers map[string]string
	nodes []process
}

// withProcesses starts a cluster, calls use, and removes the cluster.
func withProcesses(l layout, use func(*processes) error) (err error) {
	ps := new(processes)
	ps.peers, err = l.peers()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "pocketmq-shards")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ps.stop(), os.RemoveAll(dir)) }()
	for id := range ps.peers {
		if err := ps.start(settings{id, filepath.Join(dir, id), ps.peers, l.shards}); err != nil {
			return err
		}
	}
	return use(ps)
}

func (ps *processes) start(s settings) error {
	self, errSelf := os.Executable()
	encoded, errSettings := json.Marshal(s)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), nodeVariable+"="+string(encoded)), os.Stderr
	input, errInput := cmd.StdinPipe()
	output, errOutput := cmd.StdoutPipe()
	if err := errors.Join(errSelf, errSettings, errInput, errOutput); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ps.nodes = append(ps.nodes, process{cmd, input, json.NewDecoder(output)})
	return nil
}

func (ps *processes) usage() ([]usage, error) {
	all := make([]usage, len(ps.nodes))
	for i, p := range ps.nodes {
		_, err := p.input.Write([]byte{'\n'})
		if err := errors.Join(err, p.answers.Decode(&all[i])); err != nil {
			return nil, fmt.Errorf("ask a node for its usage: %w", err)
		}
	}
	return all, nil
}

func (ps *processes) stop() (err error) {
	for _, p := range ps.nodes {
		err = errors.Join(err, p.input.Close())
	}
	for _, p := range ps.nodes {
		err = errors.Join(err, p.cmd.Wait())
	}
	return err
}

// serveNode is the child's side of a process.
func serveNode(encoded string) (err error) {
	var s settings
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return fmt.Errorf("%s: %w", nodeVariable, err)
	}
	n, err := cluster.Open(s.Dir, cluster.Config{ID: s.ID, Peers: s.Peers, Shards: s.Shards, Broker: &mq.Options{Logger: quiet}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	for {
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			return nil // The parent is done, or gone.
		}
		peak, err := peakMiB()
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(usage{load.CPUTime(), peak}); err != nil {
			return err
		}
	}
}

// peakMiB does not use getrusage, whose figure starts from the parent's.
func peakMiB() (float64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
