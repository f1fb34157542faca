package engine

import (
	"context"
	"time"

	"github.com/google/btree"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/topiclog"
)

const never = topiclog.Never

// alarm is work to be done at a steady time. Ring runs under the lock, does a bounded share of the
// work, and sets the alarm again for the rest. It stops early rather than read the store. If its name says so, it may let go
// of the lock for a moment, during which no other alarm rings.
type alarm struct {
	ring   func()
	at     int64
	serial uint64 // orders equal times; zero while the alarm is not set
}

// alarms runs all of the engine's timed work from one timer.
type alarms struct {
	core    *core
	pending *btree.BTreeG[*alarm]
	serial  uint64
	timer   clock.Timer
	wakeAt  int64 // when the timer fires; zero if it is not running
	ringing bool
}

// set makes an alarm ring no later than at.
func (as *alarms) set(a *alarm, at int64) {
	if at == never || a.serial != 0 && a.at <= at {
		return
	}
	if as.pending == nil {
		as.pending = btree.NewG(8, func(a, b *alarm) bool { return a.at < b.at || a.at == b.at && a.serial < b.serial })
	}
	as.cancel(a)
	as.serial++
	a.at, a.serial = at, as.serial
	as.pending.ReplaceOrInsert(a)
	as.arm()
}

func (as *alarms) cancel(a *alarm) {
	if a.serial != 0 {
		as.pending.Delete(a)
		a.serial = 0
	}
}

func (as *alarms) arm() {
	e := as.core
	now := e.now().Steady // It may set an alarm.
	first, ok := as.pending.Min()
	if !ok || as.ringing || e.stopped != nil {
		return
	}
	sleep := min(time.Duration(max(first.at-now, 0)), e.cfg.LongestSleep)
	if as.wakeAt > now && as.wakeAt <= now+int64(sleep) {
		return
	}
	as.wakeAt = now + int64(sleep)
	if as.timer == nil {
		as.timer = e.cfg.Clock.AfterFunc(sleep, as.tick)
	} else {
		as.timer.Reset(sleep)
	}
}

// due reports whether an alarm is ringing, or should be.
func (as *alarms) due(now int64) bool {
	if as.pending == nil {
		return false
	}
	first, ok := as.pending.Min()
	return as.ringing || ok && first.at <= now
}

func (as *alarms) stop() {
	if as.timer != nil {
		as.timer.Stop()
	}
}

// ringMayUnlock lets go of the lock afterward. If the alarm has lacked data, it rings again as soon as that is there, a few times.
func (as *alarms) ringMayUnlock(a *alarm) error {
	const maxRepeats = 4
	e := as.core
	for repeats := 0; ; repeats++ {
		as.cancel(a)
		a.ring()
		missed := e.journal.Missed()
		err := e.await(context.Background(), e.backpressure())
		if err != nil || !missed || a.serial == 0 || a.at > e.now().Steady || repeats == maxRepeats {
			return err
		}
	}
}

// tick rings what is due.
func (as *alarms) tick() {
	e := as.core
	e.lock()
	if as.ringing || e.closedOrErr() != nil {
		e.unlock()
		return
	}
	as.ringing = true
	as.wakeAt = 0
	for {
		now := e.now().Steady
		a, ok := as.pending.Min()
		if !ok || a.at > now {
			break
		}
		if as.ringMayUnlock(a) != nil {
			e.unlock()
			return
		}
	}
	as.ringing = false
	as.arm()
	if e.now().Steady-e.meta.Time > int64(24*time.Hour) { // After a crash, a long idle time would look like a jump.
		e.saveMeta()
	}
	if e.dirty() {
		e.journal.Confirm()
	}
	e.unlock()
}
