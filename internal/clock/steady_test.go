package clock_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// machine is a clock whose uptime goes on in a sleep.
type machine struct {
	*clock.Fake
	slept time.Duration
}

func (m *machine) Uptime() time.Duration { return time.Hour + m.Elapsed() + m.slept }

// rig has a steady time, and a moment from before all that a test does.
type rig struct {
	*clock.Steady
	t       *testing.T
	machine *machine
	first   clock.Instant
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, machine: &machine{Fake: clock.NewFake(start)}}
	r.Steady = clock.NewSteady(r.machine, clock.History{})
	r.first = r.Now()
	r.pass(time.Second)
	return r
}

func (r *rig) pass(d time.Duration) {
	r.machine.Advance(d, nothing)
	r.Now()
}

func (r *rig) step(d time.Duration) {
	r.machine.StepWall(d)
	r.Now()
}

// reboot starts another machine, whose wall clock is ahead of the last one's by d.
func (r *rig) reboot(d time.Duration) {
	stored, err := json.Marshal(r.History)
	require.NoError(r.t, err)
	var h clock.History
	require.NoError(r.t, json.Unmarshal(stored, &h))
	r.machine = &machine{Fake: clock.NewFake(r.machine.Now().Add(d)), slept: -time.Hour + time.Second}
	r.Steady = clock.NewSteady(r.machine, h)
	r.Now()
}

// passed returns how much time since the first moment counts toward a release, and toward a deletion.
func (r *rig) passed() [2]time.Duration {
	now, set := r.Now().Steady, r.first.Steady
	return [2]time.Duration{time.Duration(now - r.Due(set, set)), time.Duration(now - r.Expiry(set, set))}
}

func TestWhatAJumpCountsFor(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		do                func(*rig)
		released, expired time.Duration
	}{
		"a small step":              {func(r *rig) { r.step(time.Minute) }, 61 * s, 61 * s},
		"a step back":               {func(r *rig) { r.step(-year) }, s, s},
		"a step back, corrected":    {func(r *rig) { r.step(-year); r.pass(s); r.step(year) }, 2 * s, 2 * s},
		"a large step":              {func(r *rig) { r.step(day) }, day + s, s},
		"a large step, corrected":   {func(r *rig) { r.step(day); r.pass(s); r.step(-day); r.pass(time.Hour) }, time.Hour + 2*s, time.Hour + 2*s},
		"a large step that lasts":   {func(r *rig) { r.step(day); r.pass(300 * s) }, day + 301*s, day + 301*s},
		"a wild step":               {func(r *rig) { r.step(year); r.pass(299 * s) }, 300 * s, 300 * s},
		"a wild step that lasts":    {func(r *rig) { r.step(year); r.pass(300 * s) }, year + 301*s, year + 301*s},
		"a wild step, found late":   {func(r *rig) { r.step(year); r.pass(time.Hour); r.step(-year) }, time.Hour + s, time.Hour + s},
		"a long sleep":              {func(r *rig) { r.machine.slept = year; r.step(year) }, year + s, year + s},
		"downtime":                  {func(r *rig) { r.reboot(day) }, day + s, s},
		"short runs after downtime": {func(r *rig) { r.reboot(day); r.reboot(day) }, 2*day + s, day + s},
		"a wild boot, then a right": {func(r *rig) { r.reboot(year); r.reboot(-year + time.Minute) }, 61 * s, 61 * s},
		"an old boot, then a right": {func(r *rig) { r.reboot(-20 * year); r.reboot(20*year + time.Minute) }, 61 * s, 61 * s},
		"an old boot, found late":   {func(r *rig) { r.reboot(-20 * day); r.pass(2 * day); r.step(20 * day) }, 2*day + s, 2*day + s},
		"downtime, then a glitch":   {func(r *rig) { r.reboot(day); r.pass(300 * s); r.step(-day); r.step(day) }, day + 301*s, day + 301*s},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c.do(r)
			require.Equal(t, [2]time.Duration{c.released, c.expired}, r.passed())
			require.Equal(t, r.machine.Now().UnixNano(), r.Now().Wall())
		})
	}
}

func TestSmallGlitchAfterDowntimeAgesNothing(t *testing.T) {
	r := newRig(t)
	r.reboot(time.Hour)
	r.first = r.Now()
	r.pass(time.Second)
	r.step(-7 * time.Minute)
	r.step(7 * time.Minute)
	require.Equal(t, [2]time.Duration{time.Second, time.Second}, r.passed())
}

func TestMomentsOnAWrongClockAreCorrected(t *testing.T) {
	for _, wrong := range []time.Duration{year, day, -day, -year} {
		r := newRig(t)
		r.step(wrong)
		during := r.Now()
		r.pass(time.Second)
		r.step(-wrong)
		require.Equal(t, start.UnixNano(), r.WallAt(r.first), wrong)
		require.Equal(t, start.Add(time.Second).UnixNano(), r.WallAt(during), wrong)
		require.Equal(t, 2*time.Second, r.Age(r.first.Steady), wrong)
	}
}

func TestSteadyTimeNeverRunsBackwardAndItsHistoryStaysShort(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRig(t)
	for range 2000 {
		before := r.Now().Steady
		d := []time.Duration{time.Millisecond, time.Second, time.Minute, time.Hour, 40 * day}[random.IntN(5)]
		[]func(time.Duration){r.pass, r.step, r.reboot, func(d time.Duration) { r.step(-d) }, func(d time.Duration) { r.reboot(-d) }}[random.IntN(5)](d)
		require.GreaterOrEqual(t, r.Now().Steady, before)
		require.Less(t, len(r.Jumps), 64)
	}
}
