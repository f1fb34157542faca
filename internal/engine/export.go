package engine

import (
	"cmp"
	"context"
	"iter"

	"github.com/pocketmq/mq/storage"
)

func (e *Engine) Export(ctx context.Context) iter.Seq2[storage.Op, error] {
	return func(yield func(storage.Op, error) bool) {
		err := e.change(ctx, func() error {
			e.saveLingering()
			return nil
		})
		wanted := true
		if err == nil {
			var stop error
			err = e.store.Scan(storage.Range{}, func(key, value []byte) bool {
				stop = cmp.Or(ctx.Err(), e.life.Err())
				if stop == nil {
					wanted = yield(storage.Op{Kind: storage.OpSet, Key: key, Value: value}, nil)
				}
				return wanted && stop == nil
			})
			if stop != nil {
				err = cmp.Or(ctx.Err(), e.Err())
			}
		}
		if err != nil && wanted {
			yield(storage.Op{}, err)
		}
	}
}
