package concurrent

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/storage"
)

// process is one life of a broker or a node, with its callers. A crash takes an image of its disks and marks it
// as dead. It then runs on until it is stopped, but nothing that it sees or writes counts.
type process struct {
	*run
	name    string
	broker  *mq.Broker
	sender  sender          // of a node
	ctx     context.Context // ends when the callers are to stop
	cancel  context.CancelFunc
	callers sync.WaitGroup
	senders sync.WaitGroup

	dead bool // under the ledger's lock
	// crash is called at the last of countdown steps of the disk, if that is set.
	crash     func()
	countdown atomic.Int64
}

func (r *run) newProcess(name string) *process {
	p := &process{run: r, name: name}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// observe runs f under the ledger's lock, and reports false instead if the process is dead.
func (p *process) observe(f func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.dead {
		f()
	}
	return !p.dead
}

// running reports whether a caller should go on.
func (p *process) running() bool { return p.ctx.Err() == nil }

// sleep reports whether a caller should go on afterwards.
func (p *process) sleep(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-p.ctx.Done():
	}
	return p.running()
}

// expect fails the run for an error that is none of those given, and that neither a context nor a fault explains.
// Since is when the call began.
func (p *process) expect(call string, since tick, err error, allowed ...error) {
	if err == nil {
		return
	}
	p.observe(func() {
		if errors.Is(err, mq.ErrUnavailable) && errors.Is(err, mq.ErrOutcomeUnknown) && call != "Run" {
			p.failf("%s: the error of %s says both that nothing was written and that something may have been: %v", p.name, call, err)
		}
		allowed = append(allowed, context.Canceled, context.DeadlineExceeded)
		if !p.calm(since) {
			allowed = append(allowed, mq.ErrUnavailable, mq.ErrOutcomeUnknown)
		}
		for _, kind := range allowed {
			if errors.Is(err, kind) && !errors.Is(err, mq.ErrCorrupt) {
				return
			}
		}
		p.failf("%s: %s returned: %v", p.name, call, err)
	})
}

// begin returns the moment at which a call begins.
func (p *process) begin() (now tick) {
	p.with(func() { now = p.now() })
	return now
}

// diskStep is a point in the work of a disk at which a crash may come.
func (p *process) diskStep() {
	if p.countdown.Add(-1) == 0 {
		p.crash()
	}
}

// commit lets a batch take its time, and checks its size.
func (p *process) commit(b *storage.Batch, apply func() error) error {
	p.observe(func() {
		p.totals.largestBatch = max(p.totals.largestBatch, b.Size())
		if b.Size() > maxBatchBytes {
			p.failf("%s commits a batch of %d bytes, and the bound is %d", p.name, b.Size(), maxBatchBytes)
		}
	})
	p.diskStep()
	p.awaitDisk()
	err := apply()
	p.diskStep()
	return err
}

func (p *process) awaitDisk() {
	if p.diskTime > 0 {
		time.Sleep(p.random.upTo(p.diskTime))
	}
}

var hooks = bridge.Get[mq.Broker, mq.Options]()

// configure returns the configuration of an engine on a machine.
func (p *process) configure(wall *wallClock) (engine.Config, error) {
	config, err := hooks.Configure(&p.options)
	config.Clock, config.Random = wall, p.random.Uint64
	return config, err
}

func (p *process) assemble(b backend.Backend, config engine.Config) {
	broker := hooks.Assemble(bridge.Parts{Backend: batchCounter{b, p}, Clock: config.Clock, Logger: config.Logger})
	p.with(func() { p.broker = broker })
}

// batchCounter counts the fetches in which a push worker gets more than one message.
type batchCounter struct {
	backend.Backend
	process *process
}

func (c batchCounter) Next(ctx context.Context, id backend.ConsumerID, done []backend.Outcome, room []backend.Lease) ([]backend.Lease, error) {
	leases, err := c.Backend.Next(ctx, id, done, room)
	if len(leases) > 1 {
		c.process.observe(func() { c.process.totals.add(pushBatches) })
	}
	return leases, err
}

// stop ends the callers and closes the broker. Only in a process that is alive do they get to finish first.
func (p *process) stop() error {
	p.cancel()
	if p.broker == nil {
		return nil
	}
	if p.observe(func() {}) {
		p.callers.Wait()
	}
	defer p.callers.Wait()
	return p.broker.Close()
}
