package dedup

import (
	"context"
	"encoding/json"
	"time"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/dispatch/scope"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/format/codec"
)

// loadTime lets the guard's time go on from where it was, whatever has become of the clock.
func (g *Guard) loadTime() {
	var h clock.History
	if stored, ok := g.journal.Get(marks.GuardTime); ok {
		r := codec.Read(stored)
		h.Time = r.Int()
		if !r.OK() || len(r.Rest()) > 0 && json.Unmarshal(r.Rest(), &h) != nil {
			g.journal.Corrupt(marks.GuardTime)
		}
	}
	g.savedTime = h.Time
	g.steady = clock.NewSteady(g.clock, h)
}

// saveTime is called for each batch.
func (g *Guard) saveTime() {
	if g.now()-g.savedTime > int64(time.Second) {
		g.writeTime()
	}
}

func (g *Guard) writeTime() {
	history, err := json.Marshal(g.steady.History)
	g.journal.Fail(err)
	g.savedTime = g.steady.Time
	g.journal.Set(marks.GuardTime, append(codec.Writer(nil).Int(g.savedTime), history...))
}

// now also logs a jump of the clock, and stores it in the batch that first has a time after it.
func (g *Guard) now() int64 {
	now := g.steady.Now().Steady
	events := g.steady.Events()
	for _, event := range events {
		level, text := event.Describe()
		g.log.Log(context.Background(), level, "dedup: "+text, "by", event.By.Round(time.Second).String())
	}
	if len(events) > 0 {
		g.writeTime()
		g.wakeUpkeep()
	}
	return now
}

// followTestClock moves the guard to the test's clock, if ctx carries one.
func (g *Guard) followTestClock(ctx context.Context) {
	test := scope.TestClock(ctx)
	if test == nil || test == g.testClock {
		return
	}
	g.testClock = test
	g.clock = scope.Follow(test)
	// The change of clocks is no jump, whichever is ahead.
	wall, _ := g.clock.Read()
	now := max(g.now(), wall)
	*g.steady = *clock.NewSteady(g.clock, clock.History{Time: now, Skew: now - wall})
	g.wakeUpkeep()
}
