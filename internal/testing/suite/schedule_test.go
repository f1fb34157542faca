package suite_test

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

func every(period string) mq.ScheduleConfig {
	return mq.ScheduleConfig{Cron: "@every " + period, Message: msg("tick")}
}

func (r *rig) declareSchedule(cfg mq.ScheduleConfig) mq.Schedule {
	r.t.Helper()
	s, err := r.DeclareSchedule(r.t.Context(), "report", cfg)
	require.NoError(r.t, err)
	return s
}

// schedule returns the only one.
func (r *rig) schedule() mq.Schedule {
	r.t.Helper()
	all, err := r.Schedules(r.t.Context())
	require.NoError(r.t, err)
	require.Len(r.t, all, 1)
	return all[0]
}

// ticksSince returns the DeliverAt of each of the topic's messages, in the order in which they were stored.
func (r *rig) ticksSince(began time.Time) []time.Duration {
	r.t.Helper()
	return each(yielded(r.t, r.Browse(r.t.Context(), topic, nil)), func(m *mq.Record) time.Duration { return m.DeliverAt.Sub(began) })
}

func hours(ns ...int) []time.Duration {
	return each(ns, func(n int) time.Duration { return time.Duration(n) * time.Hour })
}

func TestScheduleStoresEachTickOnce(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		cfg, began := every("1m"), r.Now()
		cfg.Message = mq.Message{Topic: topic, Body: []byte("tick"), Tag: "T", Keys: []string{"k"}, Priority: 3, Tenant: "acme"}
		first := r.declareSchedule(cfg)
		require.Equal(t, cfg, first.Config)
		require.Equal(t, time.Minute, first.Next.Sub(began))
		require.Zero(t, first.Last)
		for range 4 {
			pass(30 * time.Second)
			before := r.schedule()
			interrupt()
			require.Equal(t, before, r.declareSchedule(cfg))
		}
		require.Equal(t, []time.Duration{time.Minute, 2 * time.Minute}, r.ticksSince(began))
		s, last := r.schedule(), must(r.FindByID(t.Context(), topic, r.schedule().LastID))
		require.EqualValues(t, 2, s.Sent)
		cfg.Message.DeliverAt = s.Last
		require.Equal(t, cfg.Message, last.Message)

		require.NoError(t, r.DeleteSchedule(t.Context(), "report"))
		require.ErrorIs(t, r.DeleteSchedule(t.Context(), "report"), mq.ErrNotFound)
		pass(time.Minute)
		interrupt()
		pass(time.Minute)
		require.Empty(t, must(r.Schedules(t.Context())))
		require.Len(t, r.ticksSince(began), 2)
	})
}

func TestMissedTicksMakeOneMessage(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		began := r.Now()
		r.declareSchedule(every("1m"))
		require.NoError(t, r.Close())
		pass(5*time.Minute + time.Second)
		r.open()
		r.declareSchedule(every("1m"))
		pass(time.Minute)
		require.Equal(t, []time.Duration{5 * time.Minute, 6 * time.Minute}, r.ticksSince(began))
	})
}

func TestPowerCutKeepsATickAndItsMessageTogether(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		began := r.Now()
		r.declareSchedule(every("1h"))
		disks := r.aftermaths(func() { pass(time.Hour + time.Second) })
		require.NotEmpty(t, disks)
		for _, disk := range disks {
			after := newRig(t, simSite{disk}, mq.Options{})
			synctest.Wait()
			require.Equal(t, hours(1), after.ticksSince(began))
		}
	})
}

func TestChangedScheduleKeepsItsRhythm(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		began := r.Now()
		for i := range 8 { // Two versions of a program start in turn.
			cfg := every([]string{"1m", "60s"}[i%2])
			cfg.Message.Body = fmt.Append(nil, i)
			r.declareSchedule(cfg)
			pass(16 * time.Second)
		}
		require.Equal(t, []time.Duration{time.Minute, 2 * time.Minute}, r.ticksSince(began))
		require.Equal(t, []string{"3", "7"}, r.browse(mq.BrowseOptions{}))
		require.Equal(t, 130*time.Second, r.declareSchedule(every("10s")).Next.Sub(began))
	})
}

func TestScheduleSkipsTicksWhileItsMessageIsUnfinished(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		cfg, began := every("1m"), r.Now()
		cfg.Message.DedupMode = mq.DedupUntilDone
		r.declareSchedule(cfg)
		pass(3 * time.Minute)
		interrupt()
		s := r.schedule()
		require.Equal(t, [2]int64{1, 2}, [2]int64{s.Sent, s.Skipped})
		ran := must(r.RunSchedule(t.Context(), "report"))
		require.True(t, ran.Duplicate)
		require.Equal(t, s.LastID, ran.ID)
		r.simple().drain()
		pass(time.Minute)
		require.Equal(t, []time.Duration{time.Minute, 4 * time.Minute}, r.ticksSince(began))
	})
}

func TestRunScheduleMovesNoTick(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		require.ErrorIs(t, errorOf(r.RunSchedule(t.Context(), "report")), mq.ErrNotFound)
		before := r.declareSchedule(every("1h"))
		sent := must(r.RunSchedule(t.Context(), "report"))
		require.Equal(t, sent.ID, r.simple().next().ID)
		require.Equal(t, before, r.schedule())
	})
}

func TestBadScheduleChangesNothing(t *testing.T) {
	suiteWith(t, mq.Options{RequireTopics: true}, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{Type: mq.Normal})
		before := r.declareSchedule(every("1h"))
		for cause, spoil := range map[string]func(*mq.ScheduleConfig){
			"0 25 * * *":       func(c *mq.ScheduleConfig) { c.Cron = "0 25 * * *" },
			"Mars/Olympus":     func(c *mq.ScheduleConfig) { c.Zone = "Mars/Olympus" },
			"Delay":            func(c *mq.ScheduleConfig) { c.Message.Delay = time.Second },
			"DeliverAt":        func(c *mq.ScheduleConfig) { c.Message.DeliverAt = r.Now() },
			"DedupUntilDone":   func(c *mq.ScheduleConfig) { c.Message.DedupKey = "k" },
			"needs a DedupKey": func(c *mq.ScheduleConfig) { c.Message.DedupMode = mq.DedupReplace },
			"priority 10":      func(c *mq.ScheduleConfig) { c.Message.Priority = 10 },
			"topic name":       func(c *mq.ScheduleConfig) { c.Message.Topic = "" },
			"RequireTopics":    func(c *mq.ScheduleConfig) { c.Message.Topic = "missing" },
			"type Normal":      func(c *mq.ScheduleConfig) { c.Message.Group = "A" },
			"limit is 262144":  func(c *mq.ScheduleConfig) { c.Message.Body = make([]byte, 256<<10+1) },
		} {
			cfg := every("1m")
			spoil(&cfg)
			require.ErrorContains(t, errorOf(r.DeclareSchedule(t.Context(), "report", cfg)), cause)
		}
		require.ErrorIs(t, errorOf(r.DeclareSchedule(t.Context(), "no name", every("1m"))), mq.ErrInvalid)
		require.Equal(t, before, r.schedule())
	})
}

func TestSchedulesAreBoundedInBytes(t *testing.T) {
	largeSuite(t, mq.Options{}, func(t *testing.T, r *rig) {
		cfg := every("1h")
		cfg.Message.Body = make([]byte, 256<<10-2)
		for _, name := range append(series("s%d", 64), "s0") {
			cfg.Message.Body[0]++
			require.NoError(t, errorOf(r.DeclareSchedule(t.Context(), name, cfg)))
		}
		require.ErrorIs(t, errorOf(r.DeclareSchedule(t.Context(), "more", cfg)), mq.ErrTooLarge)
		require.NoError(t, r.DeleteSchedule(t.Context(), "s0"))
		require.NoError(t, errorOf(r.DeclareSchedule(t.Context(), "more", cfg)))
	})
}

func TestScheduleFitsTheTypeOfItsTopic(t *testing.T) {
	suiteEach(t, map[string]mq.TopicType{"normal": mq.Normal, "fifo": mq.FIFO, "delay": mq.Delay}, func(t *testing.T, r *rig, kind mq.TopicType) {
		r.declareTopic(mq.TopicConfig{Type: kind})
		cfg, began := every("1m"), r.Now()
		if kind == mq.FIFO {
			cfg.Message.Group = "A"
		}
		r.declareSchedule(cfg)
		pass(time.Minute)
		require.Equal(t, []time.Duration{time.Minute}, r.ticksSince(began))
	})
}

func TestTickWaitsUntilItsTopicTakesIt(t *testing.T) {
	suiteEach(t, map[string]mq.TopicConfig{
		"read-only":   {Perm: mq.ReadOnly},
		"MaxBytes is": {MaxBytes: 1020},
		"full":        {MaxBytes: 1020, WhenFull: mq.BlockWhenFull},
	}, func(t *testing.T, r *rig, refusing mq.TopicConfig) {
		began := r.Now()
		r.sendMessages(mq.Message{Topic: topic, Body: make([]byte, 1010), DeliverAt: began}, mq.Message{Topic: "other", Delay: 90 * time.Second})
		r.declareTopic(refusing)
		r.declareSchedule(every("1m"))
		pass(3*time.Minute + 30*time.Second)
		require.Regexp(t, "read-only|full", r.schedule().Problem)
		require.Error(t, errorOf(r.RunSchedule(t.Context(), "report")))
		require.Len(t, r.stored("other"), 1, "other alarms go on")

		r.declareTopic(mq.TopicConfig{Perm: mq.ReadWrite, MaxBytes: 1 << 20})
		pass(time.Minute)
		require.Equal(t, []time.Duration{0, 4 * time.Minute}, r.ticksSince(began))
		require.Empty(t, r.schedule().Problem)
	})
}

func TestTickWaitsForRoomOnTheDisk(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, _ := newSmallDiskRig(t, 100_000)
		cfg := every("1h")
		cfg.Message = bulky("tick")
		r.declareSchedule(cfg)
		r.fillDisk()
		pass(time.Hour)
		require.Contains(t, r.schedule().Problem, "the disk is full")
		r.simple().drain()
		pass(2 * time.Minute)
		require.EqualValues(t, 1, r.schedule().Sent, "consumed messages make room for it")
	})
}

func TestScheduleOutlastsItsTopic(t *testing.T) {
	suiteWith(t, mq.Options{RequireTopics: true}, func(t *testing.T, r *rig) {
		r.declareTopic(mq.TopicConfig{})
		r.declareSchedule(every("1m"))
		require.NoError(t, r.DeleteTopic(t.Context(), topic))
		pass(time.Minute)
		require.Contains(t, r.declareSchedule(every("1m")).Problem, "not found")
		r.declareTopic(mq.TopicConfig{})
		pass(time.Second)
		require.Len(t, r.stored(topic), 1)
	})
}

func TestWrongClockNeitherRepeatsATickNorSilencesASchedule(t *testing.T) {
	t.Parallel()
	const years = 20 * 365 * 24
	for name, c := range map[string]struct {
		steps []int // in hours, each followed by two hours of running
		want  []int
	}{
		"back":               {[]int{-1, 0}, []int{1, 2, 3, 4, 5}},
		"ahead, then right":  {[]int{480, -480}, []int{1, 2, 482, 483, 484, 5, 6}},
		"behind, then right": {[]int{-years, years - 2}, []int{1, 2, 3 - years, 4 - years, 3, 4}},
		"wrong at the start": {[]int{-years}, []int{1, 2, 3 - years, 4 - years}},
	} {
		for stopName, stop := range map[string]func(*rig){"running": func(r *rig) { r.sendTo("busy", "x") }, "restart": (*rig).restart, "crash": (*rig).crash} {
			t.Run(name+"/"+stopName, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r, fake := newClockRig(t, 2030)
					began := fake.Now()
					r.declareSchedule(mq.ScheduleConfig{Cron: "@hourly", Message: msg("tick")})
					fake.Advance(2*time.Hour, synctest.Wait)
					for _, step := range hours(c.steps...) {
						fake.StepWall(step)
						stop(r)
						fake.Advance(2*time.Hour, synctest.Wait)
					}
					require.Equal(t, hours(c.want...), r.ticksSince(began))
				})
			})
		}
	}
}

func TestMomentInTheWrongYearMakesNoTick(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, fake := newClockRig(t, 2030)
		began := fake.Now()
		r.declareSchedule(mq.ScheduleConfig{Cron: "@hourly", Message: msg("tick")})
		for _, step := range []time.Duration{365 * day, -365 * day, -365 * day, 365 * day} {
			fake.StepWall(step)
			r.restart()
			fake.Advance(2*time.Minute, synctest.Wait)
		}
		fake.Advance(time.Hour, synctest.Wait)
		require.Equal(t, hours(1), r.ticksSince(began))
	})
}

func TestUnusableScheduleDoesNotKeepAStoreFromOpening(t *testing.T) {
	t.Parallel()
	for problem, edit := range map[string][2]string{"Mars/Olympus": {"Europe/Berlin", "Mars/Olympus"}, "damaged": {"{", "["}} {
		t.Run(problem, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				site := newMemorySite(t).(memorySite)
				r, cfg := newRig(t, site, mq.Options{}), mq.ScheduleConfig{Cron: "* * * * *", Zone: "Europe/Berlin", Message: msg("tick")}
				r.declareSchedule(cfg)
				require.NoError(t, r.Close())
				var batch storage.Batch
				require.NoError(t, site.store.Scan(storage.Range{Start: keys.Schedules, End: keys.Schedules.End()}, func(key, value []byte) bool {
					batch.Set(bytes.Clone(key), bytes.Replace(value, []byte(edit[0]), []byte(edit[1]), 1))
					return true
				}))
				require.NoError(t, site.store.Apply(&batch, storage.Synced))

				r.open()
				require.Contains(t, r.schedule().Problem, problem)
				require.Zero(t, r.schedule().Next)
				require.Equal(t, problem == "damaged", errorOf(r.Verify(t.Context())) != nil)
				r.declareSchedule(cfg)
				pass(time.Minute)
				require.Len(t, r.stored(topic), 1)
			})
		})
	}
}
