package system

import (
	"context"
	"errors"
	"net/http/httptest"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/bench/internal/queue"
	"github.com/pocketmq/mq/remote"
)

// remoteQueue is a dialled broker, whose server is in the same process.
type remoteQueue struct {
	*pocketQueue
	server *httptest.Server
	served *mq.Broker
}

func serveOnLoopback(ctx context.Context, b *mq.Broker, cfg queue.Config) (queue.Sink, error) {
	h, err := remote.NewHandler(b, nil)
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	server := httptest.NewServer(h)
	dialled, err := remote.Dial(ctx, server.URL, nil)
	if err != nil {
		server.Close()
		return nil, errors.Join(err, b.Close())
	}
	return &remoteQueue{newPocketQueue(dialled, cfg), server, b}, nil
}

func (q *remoteQueue) Close() error {
	err := q.pocketQueue.Close()
	q.server.Close()
	return errors.Join(err, q.served.Close())
}
