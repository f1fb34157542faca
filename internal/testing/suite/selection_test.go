package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestAnEmptySelectionChangesNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simple()
		r.send("dead")
		c.giveUp(c.next())
		r.send("waiting")
		for _, empty := range []mq.PurgeOptions{{}, {IDs: []mq.MessageID{}}, {Filter: mq.Tags("")}, {Filter: mq.Tags(" ")}} {
			require.Zero(t, must(r.Purge(t.Context(), topic, &empty)))
			require.Zero(t, must(r.Purge(t.Context(), mq.DeadLetterTopic(group), &empty)))
			require.Zero(t, must(r.Redrive(t.Context(), group, new(mq.RedriveOptions(empty)))))
		}
		require.Equal(t, []string{"waiting"}, bodies(c.drain()))
		require.Equal(t, 1, must(r.Redrive(t.Context(), group, nil)))
		require.Equal(t, 3, must(r.Purge(t.Context(), topic, nil)))
	})
}

func TestAResetNeedsAPositionThatHasCome(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send("done", "waiting")
		c := r.simple()
		c.ack(c.next())
		puller := must(r.NewPullConsumer(t.Context(), "export", everything, nil))
		for text, to := range map[string]mq.Position{
			"in the future":       mq.AtTime(time.Now().Add(time.Minute)),
			"time is missing":     mq.AtTime(time.Time{}),
			"position is missing": {},
		} {
			for _, err := range []error{r.ResetOffset(t.Context(), group, topic, to), puller.Seek(t.Context(), to)} {
				require.ErrorIs(t, err, mq.ErrInvalid)
				require.ErrorContains(t, err, text)
			}
		}
		require.Equal(t, []string{"waiting"}, bodies(c.drain()))
		require.Len(t, must(puller.Poll(t.Context(), nil)), 2)
	})
}
