package system

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// startCluster makes a replicated stream, and connects to its leader, which spares each publish a hop.
func (q *natsQueue) startCluster(ctx context.Context, dir string) error {
	addrs, err := FreeAddrs(q.cfg.Replicas)
	if err != nil {
		return err
	}
	var routes []*url.URL
	for _, addr := range addrs {
		routes = append(routes, &url.URL{Scheme: "nats", Host: addr.String()})
	}
	for i, addr := range addrs {
		o := q.serverOptions(filepath.Join(dir, strconv.Itoa(i)))
		o.ServerName, o.Routes, o.Cluster = strconv.Itoa(i), routes, server.ClusterOpts{Name: "bench", Host: "127.0.0.1", Port: addr.Port}
		q.server, err = server.NewServer(o)
		if err != nil {
			return err
		}
		q.servers = append(q.servers, q.server)
		q.server.Start()
	}
	if !q.server.ReadyForConnections(natsPatience) {
		return errors.New("the NATS server did not start")
	}
	admin, err := q.connect()
	if err != nil {
		return err
	}
	if err := AwaitReady(ctx, func() error { return q.createReplicated(ctx, admin) }); err != nil {
		return err
	}
	q.publisher, err = q.connect()
	if err == nil {
		q.subscriber, err = q.connect()
	}
	return err
}

func (q *natsQueue) createReplicated(ctx context.Context, admin jetstream.JetStream) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	stream, err := admin.CreateStream(ctx, jetstream.StreamConfig{
		Name: natsStream, Subjects: []string{natsSubject}, Replicas: q.cfg.Replicas, AllowAtomicPublish: q.tuned,
	})
	if err != nil {
		return err
	}
	for _, s := range q.servers {
		if info := stream.CachedInfo(); info.Cluster != nil && s.Name() == info.Cluster.Leader {
			q.server = s
			return nil
		}
	}
	return errors.New("the stream has no leader")
}
