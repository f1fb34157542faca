package host

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/shard/directory"
)

const (
	// loadTime is how long shard 0 goes by the loads that it has asked for, and by its own choices since.
	loadTime = time.Second
	// slightBytes is the size below which the shards' data counts for less than the number of their topics.
	slightBytes = 64 << 20
	// maxSuggestions is how many shard 0 remembers.
	maxSuggestions = 4096
)

// loads is what shard 0 knows of the shards that answer.
type loads struct {
	turn      chan struct{} // a lock
	byShard   map[int]*backend.Load
	asked     time.Time
	count     int            // of all shards, then
	suggested map[string]int // so that all who create a topic at once go to the same shard
}

// Load waits a little for a new shard to be seeded, or the first topics of a new cluster would all go to shard 0.
func (h *Host) Load(ctx context.Context) (backend.Load, error) {
	if h.cfg.Shard > 0 && !h.cfg.View {
		select {
		case <-h.seeded:
		case <-time.After(directory.Election):
		case <-ctx.Done():
		}
	}
	return h.Part.Load(ctx)
}

func (h *Host) withLoads(ctx context.Context, use func(*loads)) error {
	if h.cfg.Shard != 0 {
		return errs.Invalid("only shard 0 chooses shards")
	}
	l := &h.loads
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	all, err := h.dir.All(ctx)
	if err != nil {
		return err
	}
	if l.count != len(all) || time.Since(l.asked) > loadTime {
		answers, patient := make([]backend.Load, len(all)), h.detached(directory.Election)
		directory.Each(all, func(i, n int) (err error) {
			answers[i], err = h.shard(n).Load(patient)
			return err
		})
		l.byShard, l.asked, l.count = map[int]*backend.Load{}, time.Now(), len(all)
		for n := range answers {
			if answers[n].Seeded {
				l.byShard[n] = &answers[n]
			}
		}
	}
	use(l)
	return nil
}

// choose returns the shards whose shares of all topics and of all bytes add up to the least. Of equals, shard 0 comes last.
func (l *loads) choose(wanted backend.ShardsWanted) []int {
	topics, bytes := 1, int64(0)
	for _, load := range l.byShard {
		topics, bytes = topics+load.Topics, bytes+load.Bytes
	}
	bytes = max(bytes, slightBytes*int64(len(l.byShard)))
	score := func(n int) float64 {
		return float64(l.byShard[n].Topics)/float64(topics) + float64(l.byShard[n].Bytes)/float64(bytes)
	}
	shards := slices.DeleteFunc(slices.Sorted(maps.Keys(l.byShard)), func(n int) bool { return slices.Contains(wanted.Has, n) })
	slices.SortFunc(shards, func(a, b int) int { return cmp.Or(cmp.Compare(score(a), score(b)), cmp.Compare(uint(a-1), uint(b-1))) })
	shards = shards[:min(max(wanted.Count, 0), len(shards))]
	for _, n := range shards {
		l.byShard[n].Topics++
	}
	return shards
}

func (h *Host) Choose(ctx context.Context, wanted backend.ShardsWanted) (chosen backend.Route, err error) {
	err = h.withLoads(ctx, func(l *loads) { chosen.Shards = l.choose(wanted) })
	return chosen, err
}

func (h *Host) Locate(ctx context.Context, name string, place bool) (backend.Holder, error) {
	holder, err := h.Holder(ctx, name)
	if err != nil || holder.Taken || !place || h.cfg.View || rules.CheckTopicName(name) != nil {
		return holder, err
	}
	err = h.withLoads(ctx, func(l *loads) {
		if len(l.suggested) >= maxSuggestions || l.suggested == nil {
			l.suggested = map[string]int{}
		}
		if n, ok := l.suggested[name]; !ok || l.byShard[n] == nil {
			l.suggested[name] = cmp.Or(l.choose(backend.ShardsWanted{Count: 1})...)
		}
		holder.Shard = l.suggested[name]
	})
	return holder, err
}
