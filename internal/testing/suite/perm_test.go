package suite_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestReadOnlyRefusesSendsButNotWhatWasAdmitted(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send("stored")
		r.sendMessages(dueInAMinute(msg("delayed")))
		tx, err := r.offerHalf(msg("half"))
		require.NoError(t, err)
		r.declareTopic(mq.TopicConfig{Perm: mq.ReadOnly})
		interrupt()
		require.ErrorIs(t, r.offer(msg("x")), mq.ErrDenied)
		require.ErrorIs(t, r.offer(dueInAMinute(msg("x"))), mq.ErrDenied)
		require.ErrorIs(t, errorOf(r.offerHalf(msg("x"))), mq.ErrDenied)
		require.ErrorIs(t, errorOf(r.NewProducer(nil).SendBatch(t.Context(), []mq.Message{{Topic: "refunds"}, msg("x")})), mq.ErrDenied)
		require.Empty(t, r.stored("refunds"))

		require.NoError(t, r.ResolveTx(t.Context(), tx.ID(), mq.TxCommit))
		pass(time.Minute)
		require.Equal(t, []string{"stored", "half", "delayed"}, bodies(r.simple().drain()))
		r.declareTopic(mq.TopicConfig{Perm: mq.ReadWrite})
		r.send("again")
	})
}

func TestWriteOnlyRefusesReceivesAndPollsAndMakesPushWait(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("held")
		c, pulling := r.simpleIn("shipping", everything), r.puller(everything)
		held := c.next()
		pulling.rest()
		receive, poll := c.longPoll(mq.ReceiveOptions{}), pulling.longPoll()
		r.declareTopic(mq.TopicConfig{Perm: mq.WriteOnly})
		require.ErrorIs(t, errorOf(receive.result()), mq.ErrDenied)
		require.ErrorIs(t, errorOf(poll.result()), mq.ErrDenied)

		p := r.pushIn("mailing", everything, mq.PushOptions{Concurrency: 1}, nil)
		r.send("later")
		require.ErrorIs(t, errorOf(c.Receive(t.Context(), nil)), mq.ErrDenied)
		require.ErrorIs(t, errorOf(pulling.Poll(t.Context(), nil)), mq.ErrDenied)
		c.ack(held)
		pulling.commitPolled()
		require.Empty(t, p.calls())

		r.declareTopic(mq.TopicConfig{Perm: mq.ReadWrite})
		require.Equal(t, []string{"held#1", "later#1"}, p.calls())
		require.Equal(t, []string{"later#1"}, tries(c.ready()))
		require.Equal(t, []string{"later"}, pulling.rest())
	})
}

func TestTopicTypeAcceptsOnlyItsKindOfMessage(t *testing.T) {
	type typeCase struct {
		kind    mq.TopicType
		accepts []string
	}
	suiteEach(t, map[string]typeCase{
		"mixed":       {mq.Mixed, []string{"plain", "grouped", "delayed", "half", "grouped delayed", "grouped half", "delayed half"}},
		"normal":      {mq.Normal, []string{"plain"}},
		"FIFO":        {mq.FIFO, []string{"grouped"}},
		"delay":       {mq.Delay, []string{"delayed"}},
		"transaction": {mq.Transaction, []string{"half"}},
	}, func(t *testing.T, r *rig, tc typeCase) {
		r.declareTopic(mq.TopicConfig{Type: tc.kind})
		for _, kind := range []string{"plain", "grouped", "delayed", "half", "grouped delayed", "grouped half", "delayed half"} {
			m := msg(kind)
			if strings.Contains(kind, "grouped") {
				m.Group = "A"
			}
			if strings.Contains(kind, "delayed") {
				m = dueInAMinute(m)
			}
			var tx *mq.Tx
			var err error
			if !strings.Contains(kind, "half") {
				err = r.offer(m)
			} else {
				tx, err = r.offerHalf(m)
				if err == nil {
					require.NoError(t, tx.Commit(t.Context()))
				}
			}
			if err != nil {
				require.ErrorIs(t, err, mq.ErrInvalid, kind)
			}
		}
		pass(time.Minute)
		c := r.simple()
		ds := c.drain()
		require.ElementsMatch(t, tc.accepts, bodies(ds))

		r.resetTo(mq.Earliest())
		c.giveUp(c.next())
		require.Equal(t, 1, r.redriven(), "the type does not refuse a redrive")
		require.Len(t, c.drain(), len(ds))
	})
}
