package concurrent

import (
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/engine/relay"
)

const (
	livesPerRun = 64
	// recoveryTime is how long a broker may take to work again once its disk does.
	recoveryTime = 10 * time.Second
	// emptyDiskBytes bounds what a broker without messages takes of its disk.
	emptyDiskBytes = 2 << 20
)

// machine runs one broker after another on a disk.
type machine struct {
	*run
	disk  disk // under the ledger's lock while a process runs
	clock *wallClock
	// killedOpen says that the last process was killed after it had opened its broker.
	killedOpen bool
}

func newMachine(r *run, capacity int64) *machine {
	r.async = r.seed%5 < 2 // so that the first few seeds on each store have both modes
	if r.async {
		r.options.Flush = mq.FlushAsync
	}
	return &machine{run: r, disk: newDisk(r.store, capacity, r.options.MemoryBytes*7/8), clock: newWallClock()}
}

// simulateCrashes has a broker live many short lives.
func simulateCrashes(r *run) {
	m := newMachine(r, 0)
	stepsClock := r.plan.oneIn(3)
	m.install()
	for i := 0; i < livesPerRun && r.ok(); i++ {
		if stepsClock && r.plan.oneIn(16) {
			r.stepClock("between two processes", m.clock)
		}
		m.live(stepsClock)
		time.Sleep(r.plan.upTo(pick(r.plan, 0, time.Millisecond, 2*time.Second)))
	}
	m.clock.wrongBy.Store(0)
	m.finish(emptyDiskBytes)
}

// newProcess returns a process that has yet to open its broker. Its context ends when it crashes.
func (m *machine) newProcess() *process {
	p := m.run.newProcess("the broker")
	kind := pick(m.plan, kill, powerCut, tornTail)
	p.crash = func() {
		p.observe(func() {
			m.disk = m.disk.image(kind, m.plan)
			p.dead = true
			m.killedOpen = kind == kill && p.broker != nil && m.faultSince.IsZero()
			m.logFault(p.name, string(kind))
			m.totals.crashes[crashClass{m.store, m.options.Flush, kind}]++
			m.crashed(kind)
		})
		p.cancel()
	}
	return p
}

// open starts a process's broker on a disk.
func (m *machine) open(p *process, d disk) error {
	config, err := p.configure(m.clock)
	if err != nil {
		return err
	}
	store, err := d.open(p)
	if err != nil {
		return err
	}
	b, err := relay.Open(store, config)
	if err != nil {
		return errors.Join(err, store.Close())
	}
	p.assemble(b, config)
	return nil
}

// start opens the broker, and reports whether the process lives.
func (m *machine) start(p *process) bool {
	m.killedOpen = false
	err := m.open(p, m.disk)
	return p.observe(func() {
		if err != nil {
			m.failf("the broker does not open: %v", err)
		}
	}) && err == nil
}

// stop ends a process, and checks that one which is alive closes well.
func (m *machine) stop(p *process) {
	err := p.stop()
	p.observe(func() {
		if err != nil {
			m.failf("Close: %v", err)
		}
		p.dead = true
		m.unsynced, m.unstored = nil, nil
		m.logFault(p.name, "closed")
		m.recovered()
	})
}

func (m *machine) install() {
	p := m.newProcess()
	defer m.stop(p)
	if m.start(p) {
		m.check("declare", p.declare())
	}
}

// live runs one process, which as a rule crashes: at some step of its disk, or else when its time is up.
func (m *machine) live(stepsClock bool) {
	if m.store == onPebble && m.killedOpen && !m.async && m.plan.oneIn(4) {
		m.loseLogs()
	}
	p := m.newProcess()
	defer m.stop(p)
	if m.plan.oneIn(16) {
		p.countdown.Store(1 + m.plan.Int64N(map[storeKind]int64{inMemory: 4, onPebble: 60}[m.store]))
	}
	d := m.disk
	if !m.start(p) {
		return
	}
	p.countdown.Store(0)
	if m.plan.oneIn(16) {
		p.verify()
	}
	s := p.newSender()
	p.startConsumers(pick(m.plan, 1, 1, 1, 2))
	switch m.plan.IntN(24) {
	case 0: // It closes in the middle of its work, and may crash while it does.
		s.start(3, 4)
		p.sleep(m.plan.upTo(4 * m.pace))
		p.countdown.Store(m.plan.Int64N(16))
		return
	case 1: // It lives for so long that its first acks have to last.
		s.start(3, 4)
		p.sleep(flushInterval + 2*storeTime)
	case 2:
		m.failDisk(s, d)
	}
	s.start(3, 2)
	if stepsClock && m.plan.oneIn(8) && p.sleep(m.plan.upTo(m.pace)) {
		m.stepClock(p.name, m.clock)
	}
	p.countdown.Store(1 + m.plan.Int64N(map[storeKind]int64{inMemory: 30, onPebble: 50}[m.store]))
	p.sleep(m.plan.upTo(10 * m.pace))
	p.crash()
}

// failDisk gives a broker at work a passing error. Unless it crashes meanwhile, it has to recover with the same handles.
func (m *machine) failDisk(s sender, d disk) {
	fault := pick(m.plan, filledByOther, noDescriptors, failedSync)
	if m.store == onPebble && m.plan.oneIn(4) {
		fault = failedUnlink
	}
	s.start(3, 4)
	s.sleep(m.plan.upTo(2 * m.pace))
	s.observe(func() {
		m.logFault(s.name, string(fault))
		m.noteFault()
	})
	d.setFault(fault)
	if m.store == onPebble { // It opens and removes files only when it flushes.
		for range 4 {
			_, _ = s.send(s.ctx, "send a large body", 1, func(entry *message, out *mq.Message) { // The ledger has the outcome.
				entry.size = 48 << 10
				out.Body = entry.body()
			})
		}
	}
	s.sleep(m.plan.upTo(pick(m.plan, m.pace, 10*m.pace, time.Second)))
	if d.failures() > 0 {
		s.observe(func() { m.totals.add(counter(fault)) })
	}
	if m.plan.oneIn(4) {
		s.crash()
		return
	}
	d.setFault(noFault)
	s.observe(func() { m.logFault(s.name, "the disk works again") })
	m.await("recovering from a passing error", recoveryTime, func() error {
		if err := s.broker.Err(); err != nil {
			return fmt.Errorf("the broker has failed for good: %w", err)
		}
		_, err := s.send(s.ctx, "send after a fault", 1, nil)
		return err
	})
	s.sleep(flushInterval + storeTime)
	s.observe(m.recovered)
}

// loseLogs removes or empties Pebble's logs after a kill, as a clean-up script would. If the broker then opens, the
// run goes on from there, so the ledger notices what is gone.
func (m *machine) loseLogs() {
	damaged := m.disk.image(kill, m.plan).(*pebbleDisk)
	remove := m.plan.oneIn(2)
	for _, name := range damaged.Files(".log") {
		if remove {
			m.check("remove a log", damaged.Remove(name))
		} else {
			m.check("empty a log", damaged.Edit(name, func([]byte) []byte { return nil }))
		}
	}
	p := m.newProcess()
	defer m.stop(p)
	err := m.open(p, damaged)
	m.with(func() {
		m.totals.add(lostLogs)
		switch {
		case err == nil:
			m.logFault(p.name, "opens although its logs are gone")
			m.disk = damaged
		case !errors.Is(err, mq.ErrCorrupt):
			m.failf("without its logs the broker does not open, but the error is not ErrCorrupt: %v", err)
		}
	})
}

// finish drains the broker, and checks that nothing is lost and that the space comes back, also across a crash.
func (m *machine) finish(diskBound int64) {
	if !m.ok() {
		return
	}
	m.draining.Store(true)
	p := m.newProcess()
	defer func() { m.stop(p) }()
	if !m.start(p) {
		return
	}
	p.newSender() // for its checker
	p.startConsumers(1)
	if !p.checkDrained() {
		return
	}
	if m.plan.oneIn(4) {
		p.sleep(flushInterval + storeTime)
		p.crash()
		m.stop(p)
		p = m.newProcess()
		if !m.start(p) {
			return
		}
	}
	p.checkSpace(m.disk, diskBound)
}
