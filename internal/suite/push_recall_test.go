package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func TestClosingTheBrokerKeepsTheAcksOfAQuickHandler(t *testing.T) {
	for range 10 {
		r := newRig(t, newMemorySite(t), mq.Options{})
		before, _ := interruptQuickHandler(t, r, func(*mq.PushConsumer, func()) error { return r.Close() })
		r.open()
		require.Equal(t, mq.Backlog{Ready: int64(before) + 1}, r.backlog())
	}
}

func TestQuickHandlerIsNotCalledAfterAPauseOrASkip(t *testing.T) {
	for name, halt := range map[string]func(*rig) error{
		"pause": func(r *rig) error { return r.Pause(r.t.Context(), group, everything.Topic) },
		"skip":  func(r *rig) error { return r.ResetOffset(r.t.Context(), group, everything.Topic, mq.Latest()) },
	} {
		t.Run(name, func(t *testing.T) {
			for range 10 {
				r := newRig(t, newMemorySite(t), mq.Options{})
				before, all := interruptQuickHandler(t, r, func(_ *mq.PushConsumer, stop func()) error {
					defer time.AfterFunc(5*time.Millisecond, stop)
					return halt(r)
				})
				require.Equal(t, before, all)
			}
		})
	}
}
