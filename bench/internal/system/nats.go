package system

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pocketmq/mq/bench/internal/queue"
)

const (
	natsModule   = "github.com/nats-io/nats-server/v2"
	natsStream   = "BENCH"
	natsSubject  = "bench"
	natsPullSize = 2000
	natsPatience = time.Minute
)

// natsDefault is JetStream with its usual guarantees: an ack for every publish, and SyncAlways
// where the workload is durable.
func natsDefault() System {
	return natsSystem("nats", false, func(cfg queue.Config) (string, bool) {
		if cfg.Replicas > 0 {
			return replicated, true
		} else if cfg.Durable {
			return fsynced, true
		}
		return "written to the OS, fsync every 2 min", true
	})
}

// natsTuned is JetStream at its fastest. Durable batches are atomic, so that they share fsyncs.
// Otherwise it buffers writes in the process and confirms only the last message of a batch, which
// promises less than the other systems do. It has nothing to add for durable single sends.
func natsTuned() System {
	return natsSystem("nats-tuned", true, func(cfg queue.Config) (string, bool) {
		if cfg.Durable {
			return "fsynced, as an atomic batch", cfg.Batch > 1
		}
		return "buffered in the process: kill -9 loses it", true
	})
}

func natsSystem(name string, tuned bool, durability func(queue.Config) (string, bool)) System {
	return System{
		Name: name, Role: Peer, Module: natsModule,
		Open: func(ctx context.Context, dir string, cfg queue.Config) (queue.Sink, error) {
			q := &natsQueue{cfg: cfg, tuned: tuned}
			if err := q.start(ctx, dir); err != nil {
				q.shutDown()
				return nil, err
			}
			return q, nil
		},
		Plan: func(cfg queue.Config) (Plan, bool) {
			promise, ok := durability(cfg)
			if cfg.InMemory {
				promise = inMemory
			}
			return Plan{Durability: promise, Window: defaultWindow}, ok
		},
	}
}

// natsQueue is a server with a connection for each direction, which is in-process unless loopback is asked for.
type natsQueue struct {
	cfg   queue.Config
	tuned bool

	servers    []*server.Server
	server     *server.Server // the one that clients connect to
	conns      []*nats.Conn
	publisher  jetstream.JetStream
	subscriber jetstream.JetStream
	consumer   jetstream.Consumer
	delivery   jetstream.ConsumeContext
}

func (q *natsQueue) serverOptions(dir string) *server.Options {
	return &server.Options{
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: q.cfg.Durable,
		DontListen: !q.cfg.Loopback,
		Host:       "127.0.0.1",
		Port:       server.RANDOM_PORT,
		NoLog:      true,
		NoSigs:     true,
	}
}

func (q *natsQueue) start(ctx context.Context, dir string) (err error) {
	if q.cfg.Replicas > 0 {
		return q.startCluster(ctx, dir)
	}
	q.server, err = server.NewServer(q.serverOptions(dir))
	if err != nil {
		return err
	}
	q.servers = []*server.Server{q.server}
	q.server.Start()
	if !q.server.ReadyForConnections(natsPatience) {
		return errors.New("the NATS server did not start")
	}
	q.publisher, err = q.connect()
	if err != nil {
		return err
	}
	q.subscriber, err = q.connect()
	if err != nil {
		return err
	}

	stream := jetstream.StreamConfig{Name: natsStream, Subjects: []string{natsSubject}}
	switch {
	case q.cfg.InMemory:
		stream.Storage = jetstream.MemoryStorage
	case q.tuned && q.cfg.Durable:
		stream.AllowAtomicPublish = true
	case q.tuned:
		stream.PersistMode = jetstream.AsyncPersistMode
	}
	_, err = q.publisher.CreateStream(ctx, stream)
	return err
}

func (q *natsQueue) connect() (jetstream.JetStream, error) {
	url, options := "", []nats.Option{nats.NoReconnect(), nats.InProcessServer(q.server)}
	if q.cfg.Loopback {
		url, options = q.server.ClientURL(), options[:1]
	}
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return nil, err
	}
	q.conns = append(q.conns, conn)
	return jetstream.New(conn)
}

func (q *natsQueue) Subscribe(ctx context.Context) (err error) {
	q.consumer, err = q.subscriber.CreateOrUpdateConsumer(ctx, natsStream, jetstream.ConsumerConfig{
		Durable:       "workers",
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       natsPatience,
		MaxAckPending: defaultWindow,
	})
	return err
}

func (q *natsQueue) Consume(ctx context.Context, handle func([]byte)) (err error) {
	if err := q.Subscribe(ctx); err != nil {
		return err
	}
	q.delivery, err = q.consumer.Consume(pooled(q.cfg.Handlers, func(m jetstream.Msg) {
		handle(m.Data())
		_ = m.Ack() // does not wait for the server; if it fails, the queue never settles
	}), jetstream.PullMaxMessages(natsPullSize))
	return err
}

func (q *natsQueue) Settled(ctx context.Context) (bool, error) {
	info, err := q.consumer.Info(ctx)
	if err != nil {
		return false, err
	}
	return info.NumPending == 0 && info.NumAckPending == 0, nil
}

func (q *natsQueue) Close() error {
	defer q.shutDown()
	if q.delivery != nil {
		q.delivery.Stop()
	}
	if q.tuned && q.cfg.InMemory {
		// With no stream left, the server skips a 50 ms pause for outstanding pulls.
		return q.publisher.DeleteStream(context.Background(), natsStream)
	}
	return nil
}

func (q *natsQueue) shutDown() {
	for _, conn := range q.conns {
		conn.Close()
	}
	for _, s := range q.servers {
		s.Shutdown()
		s.WaitForShutdown()
	}
}
