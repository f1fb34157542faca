package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
)

func Example() {
	root, err := os.MkdirTemp("", "cluster")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(root)

	// Each node would be on a machine of its own, with the same Peers.
	peers, nodes := freePeers("a", "b", "c"), map[string]*cluster.Node{}
	for id := range peers {
		node, err := cluster.Open(filepath.Join(root, id), cluster.Config{ID: id, Peers: peers, Token: "sesame", Broker: quiet})
		if err != nil {
			log.Panic(err)
		}
		defer node.Close()
		nodes[id] = node
	}

	ctx := context.Background()
	sent, err := nodes["a"].Broker().NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("paid")})
	if err != nil {
		log.Panic(err)
	}
	found, err := nodes["c"].Broker().FindByID(ctx, "orders", sent.ID)
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%s\n", found.Body)
	// Output: paid
}

func Example_shards() {
	root, err := os.MkdirTemp("", "cluster")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(root)

	var b *mq.Broker
	peers := freePeers("a", "b", "c")
	for id := range peers {
		node, err := cluster.Open(filepath.Join(root, id), cluster.Config{ID: id, Peers: peers, Shards: 3, Broker: quiet})
		if err != nil {
			log.Panic(err)
		}
		defer node.Close()
		b = node.Broker()
	}

	// A topic has one shard unless it asks for more, which it may do at any time.
	for _, shards := range []int{1, 3} {
		topic, err := b.DeclareTopic(context.Background(), "orders", &mq.TopicConfig{Shards: shards, Queues: 2})
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(len(topic.Queues), "queues")
	}
	// Output:
	// 2 queues
	// 6 queues
}
