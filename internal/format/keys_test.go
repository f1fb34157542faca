package format

import (
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// The broker of this fixture has the dedup keys of messages that wait for longer than the window.

const keyWindow = 2 * time.Hour

func keyed(key string, delay time.Duration) mq.Message {
	return mq.Message{Topic: "keyed", DedupKey: key, Delay: delay}
}

func writeKeys(t *testing.T) (files fs.FS) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		r := openRig(t, dir, newKept())
		r.topic("keyed", mq.TopicConfig{Queues: 1, DedupWindow: keyWindow})
		r.group("billing", patient)
		for _, m := range []mq.Message{
			keyed("acked", 0), keyed("retried", 0), keyed("unread", 0), keyed("released", time.Minute), keyed("delayed", long), keyed("recalled", long),
		} {
			r.send(m, m.DedupKey)
		}
		r.handle("billing", "keyed", "acked", ack)
		r.handle("billing", "keyed", "retried", fail)
		sleepUntil(secondRun)
		files = capture(t, dir)
	})
	return files
}

func TestKeys(t *testing.T) { eachVersion(t, "keys", writeKeys(t), checkKeys) }

func checkKeys(t *testing.T, files fs.FS) {
	dir := unpack(t, files)
	synctest.Test(t, func(t *testing.T) {
		sleepUntil(reopened)
		r := openRig(t, dir, newKept())
		requireHeld := func(keys ...string) {
			for _, key := range keys {
				require.True(t, r.send(keyed(key, 0), key).Duplicate, key)
			}
		}
		requireHeld("acked", "retried", "unread", "released", "delayed", "recalled")
		require.NoError(t, r.NewProducer(nil).Recall(r.ctx, "keyed", r.IDs["recalled"]))
		require.False(t, r.send(keyed("recalled", 0), "after the recall").Duplicate)

		sleepUntil(long - time.Minute)
		requireHeld("retried", "unread", "delayed")
		require.False(t, r.send(keyed("acked", 0), "after the window").Duplicate)
		require.Equal(t, []string{"unread", "released", "after the recall", "after the window"}, r.drain("billing", from("keyed")))

		sleepUntil(drained)
		requireHeld("retried", "delayed")
		require.ElementsMatch(t, []string{"retried #2", "delayed"}, r.drain("billing", from("keyed")))
		r.requireNothingLeft()
	})
}
