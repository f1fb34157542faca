package suite_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func delayedDuplicate(body string, delay time.Duration) mq.Message {
	m := duplicate(body)
	m.Delay = delay
	return m
}

func TestFindByKeyYieldsEachDelayedMessageOnceThoughItFallsDueMeanwhile(t *testing.T) {
	for _, dueAfter := range []string{"queued", "0", "299", "599"} {
		t.Run(dueAfter, func(t *testing.T) {
			suite(t, func(t *testing.T, r *rig) {
				later := series("%d", 600)
				r.sendMessages(duplicate("queued"), delayed("without the key", time.Minute))
				r.sendMessages(each(later, func(body string) mq.Message { return delayedDuplicate(body, time.Minute) })...)
				var got []string
				for rec, err := range r.FindByKey(t.Context(), topic, "order 17") {
					require.NoError(t, err)
					got = append(got, string(rec.Body))
					if string(rec.Body) == dueAfter {
						pass(2 * time.Minute)
					}
				}
				requireSameSequence(t, append([]string{"queued"}, later...), got)
			})
		})
	}
}

func TestFindByKeyLeavesOutWhatItsLoopSends(t *testing.T) {
	suiteAcrossRestarts(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendMessages(duplicate("queued"), delayedDuplicate("delayed", time.Hour))
		interrupt()
		var got []string
		for rec, err := range r.FindByKey(t.Context(), topic, "order 17") {
			require.NoError(t, err)
			got = append(got, string(rec.Body))
			r.sendMessages(duplicate("copy"), delayedDuplicate("delayed copy", 2*time.Hour))
		}
		require.Equal(t, []string{"queued", "delayed"}, got)
	})
}
