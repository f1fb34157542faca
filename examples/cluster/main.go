// Cluster starts three nodes as processes, kills the leader, and goes on with the same producer and consumer.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if len(os.Args) == 4+len(ids) && os.Args[1] == asNode {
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
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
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
	for _, id := range ids {
		nodes[id], err = startNode(root, id, addrs)
		if err != nil {
			return err
		}
		defer func() { _ = kill(nodes[id]) }() // one is dead already
	}
	b, err := connect(ctx, addrs)
	if err != nil {
		return err
	}
	defer b.Close()
	return failOver(ctx, out, b, nodes)
}

// failOver sends and consumes six orders, and kills the leader after the third is confirmed.
func failOver(ctx context.Context, out io.Writer, b *mq.Broker, nodes map[string]*exec.Cmd) error {
	stats, err := b.Stats(ctx)
	if err != nil {
		return err
	}
	leader := stats.Cluster.Leader
	fmt.Fprintf(out, "three nodes are up, and %s leads\n", leader)

	consumer, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	consumed := make(chan string)
	go func() {
		stop(consumer.Run(ctx, func(ctx context.Context, d *mq.Delivery) error {
			select {
			case consumed <- string(d.Body):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}))
	}()

	producer := b.NewProducer(nil)
	for n := 1; n <= 6; n++ {
		if n == 4 {
			if err := kill(nodes[leader]); err != nil {
				return err
			}
			fmt.Fprintf(out, "killed %s\n", leader)
		}
		// The send after the kill waits for the election. Neither it nor the consumer needs any code for that.
		order, began := fmt.Sprintf("order %d", n), time.Now()
		if _, err := producer.Send(ctx, mq.Message{Topic: "orders", Group: "customer-7", Body: []byte(order)}); err != nil {
			return err
		}
		fmt.Fprintf(out, "sent %s in %d ms\n", order, time.Since(began).Milliseconds())
		for got := ""; got != order; {
			select {
			case got = <-consumed:
				if got == order {
					fmt.Fprintf(out, "  consumed %s\n", got)
				} else {
					fmt.Fprintf(out, "  got %s again, since its ack died with the leader\n", got)
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}

	stats, err = b.Stats(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s leads now, and has %d orders\n", stats.Cluster.Leader, stats.Topics[0].Stored)
	return nil
}

// connect returns once all nodes vote, so that the cluster can lose any one.
func connect(ctx context.Context, addrs []string) (*mq.Broker, error) {
	unready := func(m mq.MemberStats) bool { return !m.Voter || !m.Reachable || m.Lag != 0 }
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		b, err := remote.Dial(ctx, strings.Join(addrs, ","), &remote.Options{Logger: slog.New(slog.DiscardHandler)})
		if errors.Is(err, mq.ErrUnavailable) {
			continue
		} else if err != nil {
			return nil, err
		}
		if stats, err := b.Stats(ctx); err == nil && !slices.ContainsFunc(stats.Cluster.Members, unready) {
			return b, nil
		}
		_ = b.Close()
	}
	return nil, fmt.Errorf("the nodes have not formed a cluster: %w", ctx.Err())
}
