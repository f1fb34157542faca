package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"connectrpc.com/connect"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rpc/wire"
	"github.com/pocketmq/mq/storage"
)

func (c *Client) Export(ctx context.Context) iter.Seq2[storage.Op, error] {
	return c.ExportPin(ctx, "")
}

// ExportPin is Export if the token is empty.
func (c *Client) ExportPin(ctx context.Context, token string) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		l := c.awaitLink(ctx, c.life, time.Now().Add(c.cfg.RetryFor))
		err := c.unreachable(nil)
		if l != nil {
			err = c.export(ctx, l, token, yield)
		}
		for isBusy(err) { // That comes before the first piece.
			err = c.export(ctx, l, token, yield)
		}
		if err != nil {
			yield(storage.Op{}, cmp.Or(ctx.Err(), c.Err(), wire.PlainError(err), fmt.Errorf("%w: no whole snapshot has come: %s", errs.ErrUnavailable, err.Error())))
		}
	}
}

// export does not go on after a lost connection, since the snapshot is lost with it.
func (c *Client) export(ctx context.Context, l *link, token string, yield func(storage.Op, error) bool) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	defer context.AfterFunc(l.up, abort)()
	defer context.AfterFunc(c.life, abort)()
	if err := c.Err(); err != nil {
		return err
	}
	stream, err := l.openExport(withHeaders(ctx, l.session, "", false), token)
	if err != nil {
		return err
	}
	defer stream.Close()
	for stream.Receive() {
		keys, values := stream.Msg().GetKeys(), stream.Msg().GetValues()
		if len(keys) != len(values) {
			return fmt.Errorf("a piece has %d keys and %d values", len(keys), len(values))
		}
		for i, key := range keys {
			if err := ctx.Err(); err != nil {
				return err
			} else if !yield(storage.Op{Kind: storage.OpSet, Key: key, Value: values[i]}, nil) {
				abort() // or else Close would read the rest
				return nil
			}
		}
	}
	return stream.Err()
}

func (l *link) openExport(ctx context.Context, token string) (*connect.ServerStreamForClient[wire.Entries], error) {
	if token == "" {
		return l.server.Export(ctx, &wire.Nothing{})
	}
	return l.server.ExportPin(ctx, &wire.Token{Token: token})
}
