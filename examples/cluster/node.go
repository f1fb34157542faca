package main

import (
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
)

// asNode is the first argument of a child process. The root directory, its ID and the addresses of its peers follow.
const asNode = "node"

const shards, replicas = 4, 3

var ids = []string{"a", "b", "c", "d"}

// runNode is what each machine would run. It ends when its parent does.
func runNode(root, id string, addrs []string) error {
	peers := map[string]string{}
	for i, addr := range addrs {
		peers[ids[i]] = addr
	}
	node, err := cluster.Open(filepath.Join(root, id), cluster.Config{
		ID: id, Peers: peers, Shards: shards, Replicas: replicas, // off loopback, also a Token and TLS
		Broker: &mq.Options{Logger: slog.New(slog.DiscardHandler)},
	})
	if err != nil {
		return err
	}
	defer node.Close()
	_, err = io.Copy(io.Discard, os.Stdin) // a service would use node.Broker() here
	return err
}

// startNode runs this program again, as a node.
func startNode(root, id string, addrs []string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.Command(self, append([]string{asNode, root, id}, addrs...)...)
	child.Stderr = os.Stderr
	if _, err := child.StdinPipe(); err != nil { // which closes if this process dies
		return nil, err
	}
	return child, child.Start()
}

// kill gives a node no chance to hand over or to save anything.
func kill(node *exec.Cmd) error {
	err := node.Process.Kill()
	_ = node.Wait() // it reports the kill
	return err
}

func freeAddrs() (addrs []string, _ error) {
	for range ids {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}
