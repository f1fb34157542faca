package failover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/cluster"
	"github.com/pocketmq/mq/e2e/internal/client4"
)

// nodeEnv holds a nodeConfig, and makes the test binary a node.
const nodeEnv = "POCKETMQ_TEST_NODE"

type nodeConfig struct {
	Dir, ID, Token   string
	Peers            map[string]string
	Shards, Replicas int
	ElectionTimeout  time.Duration
}

// answer is what became of a send.
type answer struct {
	result
	Places []mq.SendResult
}

func TestMain(m *testing.M) {
	config := os.Getenv(nodeEnv)
	if config == "" {
		os.Exit(client4.Run(m))
	} else if err := runNode(config); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runNode sends each batch on its standard input through the node's own broker, and closes the node when that ends.
func runNode(config string) error {
	var cfg nodeConfig
	if err := json.Unmarshal([]byte(config), &cfg); err != nil {
		return err
	}
	n, err := cluster.Open(cfg.Dir, cluster.Config{
		ID: cfg.ID, Peers: cfg.Peers, Token: cfg.Token, Shards: cfg.Shards, Replicas: cfg.Replicas, ElectionTimeout: cfg.ElectionTimeout,
	})
	if err != nil {
		return err
	}
	producer, in, out := n.Broker().NewProducer(nil), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for err == nil {
		var batch []mq.Message
		err = in.Decode(&batch)
		if err == nil {
			err = out.Encode(sendBy(context.Background(), producer, batch))
		}
	}
	if errors.Is(err, io.EOF) {
		err = n.Broker().Err()
	}
	return errors.Join(err, n.Close())
}

func sendBy(ctx context.Context, p *mq.Producer, batch []mq.Message) answer {
	if len(batch) == 1 {
		place, err := p.Send(ctx, batch[0])
		return answer{resultOf(err), []mq.SendResult{place}}
	}
	places, err := p.SendBatch(ctx, batch)
	return answer{resultOf(err), places}
}
