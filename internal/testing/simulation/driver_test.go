package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/pocketmq/mq"
)

const (
	stepsPerRun = 400
	// maxWorlds ends a run early that has left too much open.
	maxWorlds = 200
)

// operations is the steps that a run chooses from, with their usual weights.
var operations = []struct {
	weight int
	do     func(*sim)
}{
	{16, (*sim).send}, {2, (*sim).recall}, {2, (*sim).reschedule},
	{3, (*sim).prepare}, {3, (*sim).resolve}, {3, (*sim).answerCheck},
	{16, (*sim).receive}, {20, (*sim).settleLease}, {2, (*sim).changeInvisible},
	{4, (*sim).push}, {4, (*sim).poll}, {3, (*sim).commitOffsets},
	{3, (*sim).configureTopic}, {2, (*sim).configureGroup}, {3, (*sim).subscribe}, {1, (*sim).deleteSomething},
	{2, (*sim).reset}, {1, (*sim).pause}, {3, (*sim).redrive}, {2, (*sim).purge},
	{2, (*sim).changeSchedule}, {3, (*sim).cancel},
	{8, (*sim).passTime}, {1, (*sim).misreadClock}, {1, (*sim).idle},
	{2, (*sim).audit}, {1, (*sim).reopen}, {8, (*sim).crash}, {16, (*sim).armCrash},
}

// sim is one run. It lives in a synctest bubble, which tells when the broker is at rest, and keeps the timers
// that pace the disk from firing by themselves.
type sim struct {
	t      *testing.T
	ctx    context.Context
	seed   uint64
	rng    *rand.Rand
	totals *totals
	steps  []string
	// classed is set if the run uses priorities, tenants and their limits.
	classed bool

	process
	timeline
	history

	worlds  []*model
	serial  int
	sent    []*message
	ids     map[mq.MessageID]*message
	txs     []mq.TxID
	leases  []*delivery                 // the latest, whether or not they are in force
	shown   [len(topicNames)][]sighting // by the last survey
	letters [len(groupNames)]int        // likewise
}

// run fails the test if the broker breaks a promise, and otherwise returns the steps.
func run(t *testing.T, seed uint64, totals *totals) (steps []string) {
	synctest.Test(t, func(t *testing.T) {
		s := &sim{
			t: t, ctx: context.Background(), seed: seed, rng: rand.New(rand.NewPCG(seed, 0)), totals: totals,
			worlds: []*model{{}}, ids: map[mq.MessageID]*message{}, timeline: newTimeline(),
		}
		s.machine = newMachine(storeOf(seed))
		s.flush = pick(s, mq.FlushSync, mq.FlushAsync)
		s.classed = s.oneIn(2)
		defer s.stop()
		s.start()
		s.recover(false)
		for range 3 {
			s.step((*sim).configureTopic)
			s.step((*sim).configureGroup)
			s.step((*sim).subscribe)
		}
		mix := s.chooseMix()
		for i := 0; i < stepsPerRun && len(s.worlds) <= maxWorlds; i++ {
			s.step(pick(s, mix...))
		}
		s.drain()
		totals.runs++
		steps = s.steps
	})
	return steps
}

// chooseMix leaves some operations out and favours others, so that runs reach different corners.
func (s *sim) chooseMix() (mix []func(*sim)) {
	for _, op := range operations {
		factor := pick(s, 0, 1, 1, 1, 3)
		if op.weight >= 8 {
			factor = max(factor, 1)
		}
		for range op.weight * factor {
			mix = append(mix, op.do)
		}
	}
	return mix
}

func (s *sim) step(do func(*sim)) {
	s.totals.steps++
	do(s)
	s.conclude()
	if s.machine.crashed() {
		s.restart()
	}
}

// conclude lets the broker come to rest, and notes the state that it has reached.
func (s *sim) conclude() {
	s.rest()
	changed := s.survey(false)
	if changed {
		s.reached(confirmed) // durable before visible
	}
	s.collectChecks()
	s.record()
}

// expect applies a rule to each world, and drops those in which it is broken.
func (s *sim) expect(rule func(*model)) { s.expectOneOf(rule) }

// expectOneOf splits each world, for an outcome that cannot be seen yet.
func (s *sim) expectOneOf(rules ...func(*model)) {
	var left []*model
	var broken []error
	for _, world := range s.worlds {
		for i, rule := range rules {
			m := world
			if i < len(rules)-1 {
				m = world.clone()
			}
			if v := m.obeys(rule); v != nil {
				broken = append(broken, v)
			} else {
				left = append(left, m.splitOnKeys()...)
			}
		}
	}
	if len(left) == 0 {
		s.failf("%v\n\nThe last world:\n%v", errors.Join(broken[max(len(broken)-5, 0):]...), s.worlds[len(s.worlds)-1])
	}
	s.worlds = left
}

// world returns one of the worlds, to choose a step by. They agree on all that an audit shows.
func (s *sim) world() *model { return s.worlds[0] }

func (s *sim) logf(format string, args ...any) {
	s.steps = append(s.steps, s.now().String()+"  "+fmt.Sprintf(format, args...))
}

func (s *sim) failf(format string, args ...any) {
	s.t.Fatalf("seed %d (%s, %s) has failed; repeat it with -seed %[1]d\n%[4]s\n\n%s", s.seed, s.machine.store, flushNames[s.flush],
		strings.Join(s.steps[max(len(s.steps)-*shownFlag, 0):], "\n"), fmt.Sprintf(format, args...))
}

func (s *sim) check(err error) {
	if err != nil {
		s.failf("%v", err)
	}
}

// wantErr checks a call's error against the kind that the model expects, which may be nil.
func wantErr(err, kind error) {
	must(errors.Is(err, kind), "the call returned %v, and should have returned %v", err, kind)
}

func (s *sim) nextSerial() int {
	s.serial++
	return s.serial
}

func (s *sim) oneIn(n int) bool { return s.rng.IntN(n) == 0 }

func pick[T any](s *sim, choices ...T) T { return choices[s.rng.IntN(len(choices))] }

// pickRecent chooses among the last n items.
func pickRecent[T any](s *sim, items []T, n int) T { return pick(s, items[max(len(items)-n, 0):]...) }

// pickSubscription returns nil if none is suitable.
func (s *sim) pickSubscription(suitable func(*subscription) bool) *subscription {
	var subs []*subscription
	for _, sub := range s.world().subscriptions() {
		if suitable == nil || suitable(sub) {
			subs = append(subs, sub)
		}
	}
	if len(subs) == 0 {
		return nil
	}
	return pick(s, subs...)
}

func (sub *subscription) String() string { return groupNames[sub.group] + "/" + topicNames[sub.topic] }
