package host

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/shard/directory"
)

// warnTries is the number of failures, some ten seconds' worth, after which a chore is worth a warning.
const warnTries = 20

// chore is work that is repeated until it succeeds. The host's lock guards it.
type chore struct {
	next func(context.Context) error // what to do once the present try has succeeded, or nil
}

// followChores starts what the engine has to have done.
func (h *Host) followChores() {
	for known := uint64(0); ; {
		chores, err := h.Chores(h.life, known)
		if err != nil {
			return // The engine has stopped.
		}
		known = chores.Version
		h.startChores(chores)
	}
}

func (h *Host) startChores(chores backend.Chores) {
	for _, d := range chores.Decisions {
		h.tellLater(d)
	}
	for _, topic := range chores.Topics {
		h.start("topic "+topic, func(ctx context.Context) error {
			return h.names.with(ctx, []string{topic}, func() error { return h.settle(ctx, topic) })
		})
	}
	for _, g := range chores.Gates {
		h.start(fmt.Sprintf("gate %d of topic %s for group %s, closing %d", g.Subscription, g.Topic, g.Group, g.Serial), func(ctx context.Context) error {
			return h.openGate(ctx, g)
		})
	}
	for _, s := range chores.Schedules {
		h.start("schedule "+s.Name, func(ctx context.Context) error { return h.relocate(ctx, s) })
	}
}

// start runs work in the background. If a chore of that name is running, the work follows it or takes its place.
func (h *Host) start(name string, work func(context.Context) error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := h.running[name]; c != nil {
		c.next = work
	} else if h.life.Err() == nil {
		h.running[name] = &chore{next: work}
		h.background.Go(func() { h.run(name) })
	}
}

func (h *Host) run(name string) {
	ctx := h.detached(directory.Brief)
	for work, failures := h.nextWork(name, nil), 0; work != nil; {
		err := work(ctx)
		if err == nil || h.life.Err() != nil || h.Err() != nil {
			work, failures = h.nextWork(name, nil), 0
			continue
		}
		failures++
		if failures == warnTries {
			h.cfg.Logger.Warn("a shard has work that waits for another, and keeps trying", "shard", h.cfg.Shard, "work", name, "error", err)
		}
		directory.Sleep(h.life, directory.Backoff(failures))
		work = h.nextWork(name, work)
	}
}

// nextWork returns what has been asked for since the last try, or else the work that has failed. With neither, the chore is over.
func (h *Host) nextWork(name string, failed func(context.Context) error) func(context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.running[name]
	work := c.next
	c.next = nil
	if work == nil {
		work = failed
	}
	if work == nil {
		delete(h.running, name)
	}
	return work
}

// openGate asks a gate's earlier shards until they have finished what they had.
func (h *Host) openGate(ctx context.Context, g backend.Gate) error {
	for tries := 1; ; tries++ {
		blockers := make([]backend.Blockers, len(g.Earlier))
		err := cmp.Or(directory.Each(g.Earlier, func(i, n int) (err error) {
			blockers[i], err = h.shard(n).Blockers(ctx, g)
			if err != nil { // The engine has to be asked all the same, since the gate may be gone.
				blockers[i] = backend.Blockers{All: true}
			}
			return directory.OnShard(n, err)
		})...)
		done, failure := h.NarrowGate(ctx, g, blockers)
		if done || failure != nil {
			return failure
		} else if err != nil {
			return err
		}
		if !directory.Sleep(ctx, min(time.Duration(tries)*5*time.Millisecond, time.Second)) {
			return ctx.Err()
		}
	}
}
