package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestLoneSuspectIsNotBlamedForANewcomer(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1})
		r.send("innocent")
		r.simple()
		r.crash()
		r.push(mq.PushOptions{}, working(time.Minute))
		r.send("poison")
		r.crash()
		require.Empty(t, r.deadLetters())
	})
}

func TestSlowSuspectsDoNotStallOtherGroups(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.send(series("m%d", 20)...)
		r.simpleIn("other", everything)
		for range 2 {
			r.push(mq.PushOptions{}, working(time.Hour))
			r.crash()
		}
		slow, other := r.push(mq.PushOptions{}, working(time.Hour)), r.pushIn("other", everything, mq.PushOptions{}, nil)
		pass(5 * time.Minute)
		require.Len(t, slow.calls(), 20)
		require.Len(t, other.calls(), 20)
	})
}

func TestHandlerThatTakesLongToKillTheProcessIsStillFound(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 2})
		r.send("a", "b")
		for run := 0; len(r.deadLetters()) == 0; run++ {
			require.Less(t, run, 10)
			r.push(mq.PushOptions{}, working(time.Hour))
			pass(30 * time.Second)
			r.crash()
		}
		require.Len(t, r.deadLetters(), 1)
	})
}
