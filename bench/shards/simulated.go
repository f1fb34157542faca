//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/cluster/node"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

// simulated is a topic on nodes in this process, each with a device.
type simulated struct {
	queue.Queue
	client  *mq.Broker
	nodes   []*node.Node
	devices []*device
}

// start opens the nodes with the settings of cluster.Open.
func (s *simulated) start(ctx context.Context, l layout, cfg queue.Config) error {
	const timeout = 500 * time.Millisecond
	peers, err := l.peers()
	if err != nil {
		return err
	}
	engine, err := bridge.Get[mq.Broker, mq.Options]().Configure(&mq.Options{Logger: quiet})
	if err != nil {
		return err
	}
	engine.Confirm, engine.Replicated, engine.ReclaimTime = storage.Synced, true, timeout
	for id, addr := range peers {
		d := new(device)
		n, err := node.Open(d, node.Config{
			ID: id, Peers: peers, Shards: l.shards, Engine: engine,
			Timeout: timeout, RetryFor: 15 * time.Second, TrimBytes: 64 << 20, Pulse: wire.Pulse,
			Listen: func() (net.Listener, error) { return net.Listen("tcp", addr) },
			Dial: func(ctx context.Context, addr string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", addr)
			},
		})
		if err != nil {
			return err
		}
		s.nodes, s.devices = append(s.nodes, n), append(s.devices, d)
	}
	s.Queue, s.client, err = l.openQueue(ctx, peers, cfg)
	return err
}

// Settled also waits for the slowest replica, or two disks could carry what three should.
func (s *simulated) Settled(ctx context.Context) (bool, error) {
	for _, d := range s.devices {
		if _, idle := d.usage(); !idle {
			return false, nil
		}
	}
	if settled, err := s.Queue.Settled(ctx); !settled || err != nil {
		return false, err
	}
	stats, err := s.client.Stats(ctx)
	return err == nil && caughtUp(stats.Cluster), err
}

// busy returns the mean of the devices' work so far.
func (s *simulated) busy() (mean time.Duration) {
	for _, d := range s.devices {
		busy, _ := d.usage()
		mean += busy / time.Duration(len(s.devices))
	}
	return mean
}

// mostBytes returns what the fullest node stores, without its logs.
func (s *simulated) mostBytes() (most int64) {
	for _, d := range s.devices {
		most = max(most, d.StateBytes())
	}
	return most
}

func (s *simulated) stop() (err error) {
	for _, n := range s.nodes {
		err = errors.Join(err, n.Leave())
	}
	for _, n := range s.nodes {
		err = errors.Join(err, n.Close())
	}
	return err
}
