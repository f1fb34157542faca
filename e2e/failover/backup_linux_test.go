package failover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// backup is one that was taken under load.
type backup struct {
	dir   string
	began time.Duration
}

// backupPause lies between two backups.
const backupPause = 20 * time.Second

// keepBackingUp takes one early, and more until the producers stop. A backup fails if any shard gets a new leader meanwhile.
func (l *growingLoad) keepBackingUp() {
	root := l.t.TempDir()
	l.producing.Go(func() {
		for n, pause := 0, 2*time.Second; ; n++ {
			select {
			case <-time.After(pause):
			case <-l.producing.ctx.Done():
				return
			}
			b := backup{filepath.Join(root, strconv.Itoa(n)), l.now()}
			if l.broker.Backup(l.producing.ctx, b.dir) != nil {
				pause = 50 * time.Millisecond
				continue
			}
			pause = backupPause
			l.mu.Lock()
			l.backups = append(l.backups, b)
			l.mu.Unlock()
		}
	})
}

func (l *growingLoad) awaitBackup() {
	await(l.t, "there is a backup", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.backups) == 0 {
			return errors.New("none has succeeded")
		}
		return nil
	})
}

// restoreChecks need nothing but the sends and one copy.
var restoreChecks = map[string]check{
	"NothingLost": nothingLost, "StoredOnce": storedOnce, "RefusalsStoreNothing": rejectedSendsStoreNothing,
	"BatchesAreWhole": batchesAreWhole, "RollbacksStayUnseen": rollbacksStayUnseen, "GroupsStoredInOrder": groupsStoredInOrder,
	"RepliesGoWithAcks": repliesGoWithAcks, "RepliesStoredInOrder": repliesStoredInOrder, "CopiesAgree": copiesAgree,
}

// checkBackup opens one as a single broker, lets a checker and both consumer groups finish their work there, and checks the result.
// So an ack without its replies shows as a missing reply, and replies without their ack as a repeated one.
func (l *load) checkBackup(t *testing.T, taken backup) {
	b, err := mq.Open(taken.dir, &mq.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer func() { assert.NoError(t, b.Close()) }()
	stats, err := b.Stats(t.Context())
	require.NoError(t, err)
	b.NewProducer(l.checkerOptions())
	var consuming workers
	consuming.ctx, consuming.cancel = context.WithCancel(t.Context())
	defer consuming.stop()
	for _, s := range stats.Subscriptions {
		c, err := b.NewPushConsumer(t.Context(), s.ConsumerGroup, mq.Subscription{Topic: s.Topic}, &mq.PushOptions{Concurrency: 2})
		require.NoError(t, err)
		consuming.Go(func() {
			assert.NoError(t, c.Run(consuming.ctx, func(_ context.Context, d *mq.Delivery) error {
				l.reply(s.ConsumerGroup, d)
				return nil
			}))
		})
	}
	awaitDrained(t, b)
	consuming.stop()

	h := &history{Sends: slices.Clone(l.history.Sends), Answered: l.history.Answered, Copies: []replica{readVerifiedCopy(t, b)}}
	for i := range h.Sends {
		if s := &h.Sends[i]; s.promised() && s.Return > taken.began {
			s.Tx, s.Committed, s.Outcome = false, false, unknown
		}
	}
	assertSound(t, fmt.Sprintf("the backup at %v", taken.began), h, restoreChecks)
}
