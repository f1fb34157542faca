// Cluster starts three nodes as processes, and keeps a producer and a consumer busy while a fourth joins and another is killed.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/pocketmq/mq"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if len(os.Args) > 4 && os.Args[1] == asNode {
		err = runNode(os.Args[2], os.Args[3], os.Args[4:])
	} else {
		err = run(ctx, os.Stdout)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	root, err := os.MkdirTemp("", "pocketmq-cluster")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	addrs, err := freeAddrs()
	if err != nil {
		return err
	}
	nodes := map[string]*exec.Cmd{}
	defer func() {
		for _, node := range nodes {
			_ = kill(node) // one is dead already
		}
	}()
	start := func(id string, peers []string) error {
		node, err := startNode(root, id, peers)
		if err == nil {
			nodes[id] = node
		}
		return err
	}

	for _, id := range ids[:3] {
		if err := start(id, addrs[:3]); err != nil {
			return err
		}
	}
	b, err := connect(ctx, addrs[:3])
	if err != nil {
		return err
	}
	defer b.Close()
	if err := showSpread(ctx, out, b, 3); err != nil {
		return err
	}
	if _, err := b.DeclareTopic(ctx, "orders", &mq.TopicConfig{Shards: shards}); err != nil {
		return err
	}

	// Neither the producer nor the consumer has any code for what happens to the nodes.
	return underLoad(ctx, out, b, func(ctx context.Context) error {
		fmt.Fprintln(out, "starting d") // Only the new node has to know that there are four.
		if err := start("d", addrs); err != nil {
			return err
		}
		return showSpread(ctx, out, b, 4)
	}, func(context.Context) error {
		fmt.Fprintln(out, "killing a")
		return kill(nodes["a"])
	})
}
