package router

import (
	"context"
	"math"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// mergedStage marks the bookmark of a browse over several shards, whose Low is a cursor.
const mergedStage = math.MaxUint32

// recordKey is where a record stands in a merged browse.
type recordKey struct {
	id   record.ID
	time int64
}

// timeOf returns what a browse is sorted by.
func timeOf(q *backend.Query, r *backend.Record) int64 {
	switch {
	case r.Offset == backend.Unplaced && q.Key != "": // A search has the delayed messages last.
		return math.MaxInt64/2 + r.Payload.Number(record.DeliverAt)/2
	case r.Offset == backend.Unplaced:
		return r.Payload.Number(record.DeliverAt)
	case q.Newest:
		return -r.StoredAt
	}
	return r.StoredAt
}

// Browse merges the pages of a topic's shards by time. A page that it has not used up is read again.
func (r *Router) Browse(ctx context.Context, topic string, q backend.Query, from backend.Bookmark) ([]backend.Record, backend.Bookmark, error) {
	if from.Stage != mergedStage && from.Topic != 0 {
		return r.dir.Shard(r.shardOf(keys.ID(from.Topic))).Browse(ctx, topic, q, from)
	}
	t, err := r.established(ctx, topic)
	if err != nil {
		return nil, from, err
	}
	shards := shardsToBrowse(t, &q)
	if len(shards) == 1 && from.Stage != mergedStage {
		return r.dir.Shard(shards[0]).Browse(ctx, topic, onQueuesOf(t, shards[0], q), from)
	}
	places, err := r.loadCursor(from.Low, shards)
	if err != nil {
		return nil, from, err
	}
	pages, next := make([][]backend.Record, len(places)), make([]backend.Bookmark, len(places))
	failures := directory.Each(places, func(i int, p place) (err error) {
		pages[i], next[i], err = r.unreadPage(ctx, topic, onQueuesOf(t, p.shard, q), &places[i])
		return directory.OnShard(p.shard, err)
	})
	if err := firstRefusal(failures); err != nil {
		return nil, from, err
	}
	merged := mergePages(&q, places, pages, next)
	places = slices.DeleteFunc(places, func(p place) bool { return p.page.Done })
	if len(places) == 0 {
		return merged, backend.Bookmark{Done: true}, nil
	}
	return merged, backend.Bookmark{Stage: mergedStage, Topic: math.MaxUint32, Low: r.saveCursor(places)}, nil
}

// mergePages takes records until a shard that has more needs its next page, and moves the places behind them.
func mergePages(q *backend.Query, places []place, pages [][]backend.Record, next []backend.Bookmark) (merged []backend.Record) {
	key := func(r *backend.Record) int64 { return timeOf(q, r) }
	for i, size := earliest(pages, key), 0; i >= 0 && size < mergedBytes; i = earliest(pages, key) {
		first := &pages[i][0]
		merged, size = append(merged, *first), size+len(first.Payload)
		places[i].last = &recordKey{first.ID, key(first)}
		pages[i] = pages[i][1:]
		if len(pages[i]) == 0 {
			places[i].page, places[i].last = next[i], nil
			if !next[i].Done {
				break
			}
		}
	}
	return merged
}

// mergedBytes is the size at which a merged page is full.
const mergedBytes = 4 << 20

// unreadPage returns a shard's next records, or none at the end. It moves the place over the pages that have none.
func (r *Router) unreadPage(ctx context.Context, topic string, q backend.Query, p *place) (page []backend.Record, next backend.Bookmark, err error) {
	for !p.page.Done {
		page, next, err = r.dir.Shard(p.shard).Browse(ctx, topic, q, p.page)
		if err != nil {
			p.page.Done = true
			return nil, next, err
		}
		if last := p.last; last != nil {
			if i := slices.IndexFunc(page, func(r backend.Record) bool { return r.ID == last.id && timeOf(&q, &r) == last.time }); i >= 0 {
				page = page[i+1:]
			} else { // It has been removed since.
				page = slices.DeleteFunc(page, func(r backend.Record) bool { return timeOf(&q, &r) < last.time })
			}
		}
		if len(page) > 0 {
			return page, next, nil
		}
		p.page = next
	}
	return nil, next, nil
}

// shardsToBrowse leaves out those that have none of the queues which a query names.
func shardsToBrowse(t *directory.Topic, q *backend.Query) []int {
	for _, at := range []backend.Position{q.From, q.Before} {
		if at.Kind == backend.AtOffset {
			return []int{t.Route.ShardOfQueue(at.Queue)}
		}
	}
	return slices.DeleteFunc(slices.Clone(t.Route.Shards), func(n int) bool {
		return len(q.Queues) > 0 && len(onQueuesOf(t, n, *q).Queues) == 0
	})
}

func onQueuesOf(t *directory.Topic, shard int, q backend.Query) backend.Query {
	own := slices.DeleteFunc(slices.Clone(q.Queues), func(queue int) bool { return t.Route.ShardOfQueue(queue) != shard })
	if len(own) > 0 || q.From.Kind != backend.AtOffset && q.Before.Kind != backend.AtOffset {
		q.Queues = own
	}
	return q
}
