package suite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestDelaysTransactionsMarksAndTracesLeaveNothingBehind(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := memstore.New()
		r := newRig(t, memorySite{store}, mq.Options{})
		r.declareTopic(mq.TopicConfig{Retention: time.Hour, Trace: true})
		r.declareGroup(mq.ConsumerGroupConfig{DedupWindow: time.Hour})
		p, c := r.txProducer(answering(mq.TxRollback)), r.simple()
		keysAfter := func(cycles int) (n int) {
			for _, body := range series(fmt.Sprint(cycles, " %d"), cycles) {
				m := duplicate(body)
				m.Delay, m.DedupKey = time.Second, body
				require.NoError(t, r.recall(r.sendMessages(m)[0].ID))
				require.NoError(t, r.prepareOn(p, m).Commit(t.Context()))
				r.prepareOn(p, m)
				pass(time.Second)
				c.nack(c.next(), mq.RetryAfter(time.Second, errBoom))
				pass(time.Second)
				c.ack(c.next())
			}
			pass(7 * 24 * time.Hour)
			require.NoError(t, store.Scan(storage.Range{}, func(_, _ []byte) bool { n++; return true }))
			return n
		}
		few := keysAfter(5)
		require.Positive(t, few)
		require.Equal(t, few, keysAfter(300))
	})
}
