package concurrent

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

const (
	smallDiskBytes = 64 << 20
	minFreeBytes   = 20 << 20
	memoryBytes    = 8 << 20
)

// outage is what keeps the messages of a run under pressure from going.
type outage string

const (
	retrying    outage = "the push handler fails"
	deadLetter  outage = "the push handler gives up on the backlog"
	fallingDue  outage = "delayed messages fall due"
	someRetried outage = "the push handler fails for most messages"
)

var outages = []outage{fallingDue, retrying, deadLetter, someRetried}

// simulatePressure has two processes fill a small disk until sends are refused. The first is closed and the second
// crashes, and a third drains the broker. No write may ever fail for lack of room.
func simulatePressure(r *run) {
	cause := outages[r.seed%uint64(len(outages))]
	r.options.MemoryBytes, r.options.MinFreeDiskBytes = memoryBytes, minFreeBytes
	r.topicCount = 1
	r.groupedPercent = pick(r.plan, 0, 1)
	r.concurrency = 4
	r.fetchMax = 128
	r.backoff = time.Minute
	r.lease = 30 * time.Second
	r.retention = pick(r.plan, -1, time.Second, 10*time.Second)
	size := pick(r.plan, 3<<10, 4<<10)
	r.bodySize = func() int { return size }
	r.verdict = func(g group) error {
		switch {
		case r.draining.Load() || g != pushGroup || cause == someRetried && r.random.oneIn(8):
			return nil
		case cause == deadLetter:
			return mq.DeadLetter(errFailed)
		}
		return errFailed
	}
	m := newMachine(r, smallDiskBytes)
	r.with(func() { r.logFault("the run", string(cause)) })
	m.install()
	for life := 0; life < 2 && r.ok(); life++ {
		m.liveUnderPressure(cause, life == 0)
	}
	if r.ok() {
		m.finish(emptyDiskBytes + memoryBytes)
		m.checkRoom(m.disk)
	}
}

func (m *machine) liveUnderPressure(cause outage, first bool) {
	p, d := m.newProcess(), m.disk
	defer m.checkRoom(d)
	if !m.start(p) {
		m.stop(p)
		return
	}
	backlogFirst := first && cause == deadLetter
	if !backlogFirst {
		p.startConsumers(1)
	}
	p.newSender().fill(cause)
	if backlogFirst {
		p.startConsumers(1)
	}
	p.sleep(m.plan.upTo(pick(m.plan, time.Second, 20*time.Second)))
	if !first {
		p.crash()
		m.stop(p)
		return
	}
	// What the heap loses when the broker goes is what the broker held. The disk and the ledger stay.
	before := liveHeap()
	m.stop(p)
	p.broker = nil
	time.Sleep(time.Hour) // A timer that has been stopped keeps what it refers to until it would have fired.
	held := before - liveHeap()
	m.with(func() {
		m.totals.mostHeld = max(m.totals.mostHeld, held)
		if held > 2*memoryBytes {
			m.failf("the broker holds %d bytes of memory, and MemoryBytes is %d", held, memoryBytes)
		}
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // The first leaves what pools have.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// fill sends until the disk is too full for more.
func (s sender) fill(cause outage) {
	var delay func(*message, *mq.Message)
	if due := time.Now().Add(time.Second); cause == fallingDue {
		delay = func(m *message, out *mq.Message) {
			m.notBefore = due
			out.DeliverAt = due
		}
	}
	var full atomic.Bool
	for range 2 {
		s.senders.Go(func() {
			for s.ok() && !full.Load() && s.sleep(10*s.pace) {
				_, err := s.send(s.ctx, "send to fill the disk", 64, delay)
				if errors.Is(err, mq.ErrFull) {
					full.Store(true)
				}
			}
		})
	}
	s.senders.Wait()
	s.observe(func() { s.totals.add(fullDisks) })
}

// checkRoom puts a disk that has run out before whatever else has gone wrong, which it explains.
func (m *machine) checkRoom(d disk) {
	if d.failures() > 0 {
		m.with(func() {
			m.failure = "the broker's own work has taken the last of the disk\n" + m.failure
		})
	}
}
