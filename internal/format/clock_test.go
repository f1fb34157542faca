package format

import (
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// The broker of this fixture was killed two seconds after a start in the wrong year.

const wrongYear = 5 * 365 * 24 * time.Hour

func writeClock(t *testing.T) (files fs.FS) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		sleepUntil(time.Minute)
		r := openRig(t, dir, newKept())
		r.topic("keyed", mq.TopicConfig{Queues: 1, MaxAge: 2 * drained, DedupWindow: keyWindow})
		r.group("billing", patient)
		r.send(keyed("acked", 0), "acked")
		r.send(mq.Message{Topic: "keyed"}, "retried", "unread")
		r.send(mq.Message{Topic: "keyed", Delay: long}, "waits for a duration")
		r.send(mq.Message{Topic: "keyed", DeliverAt: at(long)}, "waits for a time")
		r.handle("billing", "keyed", "acked", ack)
		r.handle("billing", "keyed", "retried", fail)
	})
	synctest.Test(t, func(t *testing.T) {
		sleepUntil(wrongYear)
		openRig(t, dir, newKept())
		sleepUntil(wrongYear + 2*time.Second)
		files = capture(t, dir)
	})
	return files
}

func TestClock(t *testing.T) {
	eachVersionFrom(t, 2, "clock", writeClock(t), func(t *testing.T, files fs.FS) {
		dir := unpack(t, files)
		synctest.Test(t, func(t *testing.T) {
			sleepUntil(reopened)
			r := openRig(t, dir, newKept())
			require.True(t, r.send(keyed("acked", 0), "repeat").Duplicate)
			sleepUntil(long - time.Second)
			require.Equal(t, []string{"unread"}, r.drain("billing", from("keyed")))
			sleepUntil(long + 2*time.Minute)
			require.ElementsMatch(t, []string{"retried #2", "waits for a duration", "waits for a time"}, r.drain("billing", from("keyed")))
			r.requireNothingLeft()
		})
	})
}
