package suite_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

func (r *rig) bodiesIn(seq iter.Seq2[*mq.Record, error]) []string {
	r.t.Helper()
	return each(yielded(r.t, seq), func(rec *mq.Record) string { return string(rec.Body) })
}

func (r *rig) browse(opts mq.BrowseOptions) []string {
	r.t.Helper()
	return r.bodiesIn(r.Browse(r.t.Context(), topic, &opts))
}

func (r *rig) findByKey(key string) []string {
	r.t.Helper()
	return r.bodiesIn(r.FindByKey(r.t.Context(), topic, key))
}

// firstError returns the error of a sequence's first item.
func firstError[Item any](seq iter.Seq2[Item, error]) error {
	for _, err := range seq {
		return err
	}
	return nil
}

func TestBrowseSelectsMessagesAndAffectsNoConsumer(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Queues: 2})
		at := func(second int) mq.Position { return mq.AtTime(time.Unix(946684800+int64(second), 0)) } // a bubble's start
		p := r.NewProducer(&mq.ProducerOptions{SelectQueue: func(m *mq.Message, _ int) int { return int(m.Body[0] % 2) }})
		for i, body := range series("%d", 6) {
			require.NoError(t, errorOf(p.Send(t.Context(), mq.Message{Topic: topic, Body: []byte(body), Tag: fmt.Sprint("t", i%3)})))
			pass(time.Second)
		}
		r.sendMessages(delayed("late", time.Hour), delayed("soon", time.Minute))
		r.undecided(msg("half"))
		c := r.simple()
		c.ack(c.next())
		interrupt()
		for _, tc := range []struct {
			opts mq.BrowseOptions
			want string
		}{
			{mq.BrowseOptions{}, "0 1 2 3 4 5"},
			{mq.BrowseOptions{Newest: true}, "5 4 3 2 1 0"},
			{mq.BrowseOptions{From: at(2), Before: at(5)}, "2 3 4"},
			{mq.BrowseOptions{From: at(2), Before: at(5), Newest: true}, "4 3 2"},
			{mq.BrowseOptions{From: at(5), Before: at(2)}, ""},
			{mq.BrowseOptions{From: mq.Latest()}, ""},
			{mq.BrowseOptions{From: mq.AtOffset(1, 1)}, "3 5"},
			{mq.BrowseOptions{Before: mq.AtOffset(0, 2)}, "0 2"},
			{mq.BrowseOptions{Queues: []int{1, 1}}, "1 3 5"},
			{mq.BrowseOptions{Filter: mq.Tags("t1")}, "1 4"},
			{mq.BrowseOptions{Filter: mq.SQL("TAGS <> 't1'"), Queues: []int{0}}, "0 2"},
			{mq.BrowseOptions{Delayed: true}, "soon late"},
			{mq.BrowseOptions{Delayed: true, From: at(67)}, "late"},
			{mq.BrowseOptions{Delayed: true, Before: at(3606)}, "soon"},
			{mq.BrowseOptions{Delayed: true, Filter: mq.Tags("t1")}, ""},
		} {
			require.Equal(t, tc.want, strings.Join(r.browse(tc.opts), " "), "%+v", tc.opts)
		}
		require.Equal(t, mq.Backlog{Ready: 5}, r.backlog())
	})
}

func TestLongBrowseEndsWhereTheTopicDid(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		want := series("%d", 2500)
		r.sendMessages(each(want, func(body string) mq.Message { return delayed(body, time.Second) })...)
		requireSameSequence(t, want, r.browse(mq.BrowseOptions{Delayed: true}))
		r.sendMessages(each(want, duplicate)...)
		requireSameSequence(t, want, r.findByKey("order 17"))
		newest := r.browse(mq.BrowseOptions{Newest: true})
		slices.Reverse(newest)
		requireSameSequence(t, want, newest)
		var got []string
		for rec, err := range r.Browse(t.Context(), topic, nil) {
			require.NoError(t, err)
			got = append(got, string(rec.Body))
			if len(got) == 1 {
				r.send("meanwhile")
			}
		}
		requireSameSequence(t, want, got)
	})
}

func TestBadLookUpsAreRefused(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		r.send("a")
		for _, o := range []mq.BrowseOptions{
			{Delayed: true, Newest: true}, {Delayed: true, From: mq.AtOffset(0, 0)}, {From: mq.AtOffset(0, 99)},
			{Queues: []int{-1}}, {Queues: []int{4}}, {Filter: mq.SQL("a =")},
		} {
			require.ErrorIs(t, firstError(r.Browse(ctx, topic, &o)), mq.ErrInvalid, "%+v", o)
		}
		require.ErrorIs(t, firstError(r.FindByKey(ctx, topic, "")), mq.ErrInvalid)
		require.ErrorIs(t, firstError(r.Browse(ctx, "missing", nil)), mq.ErrNotFound)
		require.ErrorIs(t, firstError(r.FindByKey(ctx, "missing", "k")), mq.ErrNotFound)
		recalled := r.sendMessages(delayed("recalled", time.Hour))[0].ID
		require.NoError(t, r.recall(recalled))
		for _, id := range []mq.MessageID{"nonsense", recalled, r.undecided(msg("half")).MessageIDs()[0], r.sendMessages(invoice("a"))[0].ID} {
			require.ErrorIs(t, errorOf(r.FindByID(ctx, topic, id)), mq.ErrNotFound)
			require.ErrorIs(t, errorOf(r.Status(ctx, topic, id)), mq.ErrNotFound)
			require.ErrorIs(t, errorOf(r.Trace(ctx, topic, id)), mq.ErrNotFound)
		}
	})
}

func TestMessageIsFoundForAsLongAsItIsStored(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.declareTopic(mq.TopicConfig{Retention: time.Hour})
		ctx, ms := t.Context(), each([]string{"delayed", "plain", "other", "committed"}, duplicate)
		ms[0].Delay, ms[1].Keys, ms[2].Keys = time.Minute, []string{"ann", "order 17", "order 17"}, []string{"order 170", "order 1"}
		sent := r.sendMessages(ms[:3]...)
		tx := r.undecided(ms[3])
		require.Equal(t, []string{"plain", "delayed"}, r.findByKey("order 17"))
		require.NoError(t, tx.Commit(ctx))
		interrupt()
		waiting, err := r.FindByID(ctx, topic, sent[0].ID)
		require.NoError(t, err)
		require.EqualValues(t, -1, waiting.Offset)
		require.WithinDuration(t, time.Now(), waiting.StoredAt, 0)
		pass(time.Minute)
		require.Equal(t, []string{"plain", "committed", "delayed"}, r.findByKey("order 17"))
		require.Equal(t, []string{"plain"}, r.findByKey("ann"))

		c := r.simple()
		ds := c.ready()
		require.Len(t, ds, 4)
		c.nack(ds[0], mq.DeadLetter(errBoom))
		c.ack(ds[1:]...)
		for _, d := range ds {
			found, err := r.FindByID(ctx, topic, d.ID)
			require.NoError(t, err)
			require.Equal(t, d.Record, *found)
		}
		pass(2 * time.Hour)
		require.Empty(t, r.findByKey("order 17"))
		for _, d := range ds {
			require.ErrorIs(t, errorOf(r.FindByID(ctx, topic, d.ID)), mq.ErrNotFound)
		}
		dead, err := r.FindByID(ctx, mq.DeadLetterTopic(group), ds[0].ID)
		require.NoError(t, err)
		require.Equal(t, bodies(ds[:1]), r.bodiesIn(r.FindByKey(ctx, dead.Topic, dead.Keys[0])))
	})
}

func TestLookUpsShowNothingThatIsNotOnTheDisk(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, gate, done := newSimRig(t, mq.Options{}), make(chan struct{}), make(chan error, 3)
		tx := r.undecided(duplicate("committed"))
		r.disk().Intercept(func(op simdisk.Op) error {
			if op.Syncs() {
				<-gate
			}
			return nil
		})
		go func() { done <- tx.Commit(t.Context()) }()
		go func() { done <- errorOf(r.NewProducer(nil).Send(t.Context(), duplicate("sent"))) }()
		go func() { done <- errorOf(r.NewProducer(nil).Send(t.Context(), delayed("delayed", time.Hour))) }()
		synctest.Wait()
		seen := make(chan error, 4) // a look-up may wait for the disk, or find nothing
		sight := func(seq iter.Seq2[*mq.Record, error]) {
			for _, err := range seq {
				seen <- err
				return
			}
		}
		go sight(r.Browse(t.Context(), topic, nil))
		go sight(r.Browse(t.Context(), topic, &mq.BrowseOptions{Delayed: true}))
		go sight(r.FindByKey(t.Context(), topic, "order 17"))
		go func() {
			if _, err := r.FindByID(t.Context(), topic, tx.MessageIDs()[0]); !errors.Is(err, mq.ErrNotFound) {
				seen <- err
			}
		}()
		pass(time.Second)
		early := len(seen) + len(done)
		close(gate)
		require.Zero(t, early)
		require.NoError(t, errors.Join(<-done, <-done, <-done))
		r.cutPower()
		require.ElementsMatch(t, []string{"committed", "sent"}, r.findByKey("order 17"))
	})
}
