package simulation

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing/synctest"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/engine"
)

const flushInterval = time.Second

var flushNames = map[mq.FlushMode]string{mq.FlushSync: "FlushSync", mq.FlushAsync: "FlushAsync"}

// process is a broker and its handles.
type process struct {
	machine *machine
	flush   mq.FlushMode

	broker   *mq.Broker
	producer *mq.Producer
	simple   map[string]*mq.SimpleConsumer // by subscription
	pull     map[string]*puller
	acked    map[mq.Receipt]bool
	checker  *checker
	ended    chan struct{} // releases the handlers and checkers that wait for a verdict
}

// durability is what a state is promised to survive.
type durability int

const (
	volatile  durability = iota
	written              // a kill
	confirmed            // what the flush mode says
	synced               // anything
)

// history is the states that a crash may go back to.
type history struct {
	states    []*model // since the last that survives a power cut
	killFloor int      // the first that a kill may leave
	owed      durability
	observed  []*mq.Record // was visible at the moment of the crash
}

// reached notes a promise that the broker has made in this step. Once it has crashed it makes none.
func (s *sim) reached(d durability) {
	if !s.machine.crashed() {
		s.owed = max(s.owed, d)
	}
}

// confirmIf notes that a call has confirmed a change.
func (s *sim) confirmIf(changed bool) {
	if changed {
		s.reached(confirmed)
	}
}

func (s *sim) record() {
	if s.owed == synced || s.owed == confirmed && s.flush == mq.FlushSync {
		s.states = nil
	}
	if s.owed != volatile {
		s.killFloor = len(s.states)
	}
	for _, m := range s.worlds {
		s.states = append(s.states, m.clone())
	}
	s.owed = volatile
}

func (s *sim) start() {
	hooks := bridge.Get[mq.Broker, mq.Options]()
	config, err := hooks.Configure(&mq.Options{
		Flush: s.flush, FlushInterval: flushInterval, MemoryBytes: 1 << 20, RequireTopics: true, Logger: slog.New(slog.DiscardHandler),
	})
	s.check(err)
	config.Clock, config.LongestSleep, config.Random = s.clock, longestSleep, s.rng.Uint64
	store, err := s.machine.open()
	s.check(err)
	e, err := engine.Open(store, config)
	if err != nil {
		_ = store.Close() // the run fails anyway
		s.check(err)
	}
	s.process = process{
		machine: s.machine, flush: s.flush, broker: hooks.Assemble(bridge.Parts{Backend: showingCopies{e}, Clock: s.clock, Logger: config.Logger}),
		simple: map[string]*mq.SimpleConsumer{}, pull: map[string]*puller{}, acked: map[mq.Receipt]bool{}, ended: make(chan struct{}),
	}
	s.rest()
}

func (s *sim) stop() {
	if b := s.broker; b != nil {
		s.broker = nil
		err := b.Close()
		close(s.ended)
		synctest.Wait()
		s.check(err)
	}
}

func (s *sim) planCrash(countdown int) *crashPlan {
	return &crashPlan{kind: pick(s, kill, powerCut, tornTail), rng: rand.New(rand.NewPCG(s.rng.Uint64(), 0)), countdown: countdown}
}

// crash stops a broker that is at rest.
func (s *sim) crash() {
	plan := s.planCrash(0)
	plan.atRest = true
	s.machine.arm(plan)
	s.machine.crash()
}

// armCrash makes a crash come in the middle of one of the next steps.
func (s *sim) armCrash() {
	plan, b := s.planCrash(1+s.rng.IntN(4)), s.broker
	plan.inFiles = s.machine.store == onPebble && s.oneIn(2)
	if s.flush == mq.FlushSync || plan.kind == kill {
		plan.observe = func() { s.observed = visible(b) }
	}
	s.machine.arm(plan)
}

// visible returns the messages that a broker shows without waiting for its store.
func visible(b *mq.Broker) (records []*mq.Record) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Microsecond)
	defer cancel()
	for _, name := range topicNames {
		for r, err := range b.Browse(ctx, name, nil) {
			if err == nil {
				records = append(records, r)
			}
		}
	}
	return records
}

// reopen closes the broker and opens it again, unless a crash comes while it closes.
func (s *sim) reopen() {
	s.stop()
	if s.machine.crashed() {
		s.restart()
		return
	}
	s.machine.arm(nil)
	s.stayDown()
	s.logf("reopen")
	s.totals.reopens++
	s.start()
	s.recover(false)
}

// restart follows a crash. More may come while the broker opens.
func (s *sim) restart() {
	for first := true; s.machine.crashed(); first = false {
		s.stop()
		plan := s.machine.reboot()
		if first {
			s.worlds = s.states
			if plan.kind == kill {
				s.worlds = s.states[s.killFloor:]
			}
			s.stayDown()
		}
		s.logf("%s %s, with %d possible states", plan.kind, plan.moment(first), len(s.worlds))
		s.totals.crashes[crashClass{s.machine.store, s.flush, plan.kind, plan.moment(first)}]++
		if s.oneIn(8) {
			plan = s.planCrash(1 + s.rng.IntN(2))
			if s.machine.store == onPebble {
				plan.inFiles = true
				plan.countdown = 1 + s.rng.IntN(40)
			}
			s.machine.arm(plan)
		}
		s.start()
		s.machine.arm(nil)
	}
	_, err := s.broker.Verify(s.ctx)
	s.check(err)
	s.recover(true)
}

type moment string

const (
	atRest    moment = "at rest"
	midCall   moment = "in a call"
	inOpening moment = "while opening"
)

func (p *crashPlan) moment(first bool) moment {
	switch {
	case !first:
		return inOpening
	case p.atRest:
		return atRest
	}
	return midCall
}

// recover finds out which of the worlds the broker has opened in.
func (s *sim) recover(afterCrash bool) {
	s.expectBlame()
	s.recoverSchedule(afterCrash)
	s.expect(func(m *model) {
		for _, sub := range m.subscriptions() {
			sub.release()
		}
		m.opened = s.now()
		m.advance(s.now())
	})
	s.survey(afterCrash)
	s.recoverChecks(afterCrash)
	s.audit()
	for _, r := range s.observed {
		msg := s.sight(r).message
		s.expect(func(m *model) {
			t := m.topics[msg.topic]
			must(t != nil && slices.ContainsFunc(t.entries, func(e entry) bool { return e.message == msg }), "%v was visible, and the crash has erased it", msg)
		})
	}
	var distinct []*model
	for _, m := range s.worlds {
		m = m.clone()
		if !slices.ContainsFunc(distinct, m.equal) {
			distinct = append(distinct, m)
		}
	}
	s.worlds, s.history = distinct, history{}
	s.record()
	s.openProducer()
}

// expectBlame allows the message whose handler was running to have spent an attempt.
func (s *sim) expectBlame() {
	for _, m := range s.worlds {
		for _, sub := range m.subscriptions() {
			if i := sub.handled(); i >= 0 {
				blamed := m.clone()
				blamed.settle(blamed.own(sub), i, verdict{kind: retryAfter})
				s.worlds = append(s.worlds, blamed)
			}
		}
	}
}

// showingCopies makes a browse show the copies that a redrive or a cancellation has made, which the model follows.
type showingCopies struct{ backend.Backend }

func (b showingCopies) Browse(ctx context.Context, topic string, q backend.Query, from backend.Bookmark) ([]backend.Record, backend.Bookmark, error) {
	q.Copies = true
	records, next, err := b.Backend.Browse(ctx, topic, q, from)
	for i, r := range records {
		if r.Payload.Cancelled() {
			records[i].Payload = append(slices.Clip(r.Payload), tombstoneBody...)
		}
	}
	return records, next, err
}
