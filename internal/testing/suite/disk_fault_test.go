package suite_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/internal/testing/simdisk"
)

// longestPause is the most time that a broker takes to notice that its disk works again.
const longestPause = 5 * time.Second

// kibibyte returns the body of message number i.
func kibibyte(i int) string { return strings.Repeat(fmt.Sprintf("%07d,", i), 128) }

func kibibytes(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = kibibyte(i)
	}
	return all
}

// refuseIn returns a test for the writes to files of a kind.
func refuseIn(kind string) func(simdisk.Op) bool {
	return func(op simdisk.Op) bool { return op.Changes() && strings.Contains(op.Path, kind) }
}

// inCompaction reports whether its caller works for one of Pebble's compactions, as opposed to a flush.
func inCompaction() bool { return strings.Contains(string(debug.Stack()), "pebble/v2.(*DB).compact(") }

func TestFullDiskPausesTheBrokerAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, refuses := range map[string]func(simdisk.Op) bool{
		"log write":  func(op simdisk.Op) bool { return refuseIn(".log")(op) && op.Kind == errorfs.OpFileWrite },
		"log sync":   func(op simdisk.Op) bool { return refuseIn(".log")(op) && op.Syncs() },
		"flush":      refuseIn(".blob"),
		"manifest":   refuseIn("MANIFEST"),
		"compaction": func(op simdisk.Op) bool { return refuseIn(".sst")(op) && inCompaction() },
	} {
		for mode, flush := range flushModesByName {
			t.Run(name+"/"+mode, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r := newSimRig(t, mq.Options{Flush: flush})
					confirmed := len(r.send(kibibytes(10)...))
					c := r.simple()
					held := c.next()
					idle := r.pushIn("idle", mq.Subscription{Topic: "quiet"}, mq.PushOptions{}, nil)
					var full atomic.Bool
					r.disk().Intercept(func(op simdisk.Op) error {
						if op.Changes() && (full.Load() || refuses(op)) {
							full.Store(true)
							return syscall.ENOSPC
						}
						return nil
					})

					var err error
					for p := r.NewProducer(nil); err == nil; {
						require.Less(t, confirmed, 20_000, "the disk never refused")
						_, err = p.Send(t.Context(), msg(kibibyte(confirmed)))
						if err == nil {
							confirmed++
						}
						time.Sleep(time.Millisecond) // virtual, so that FlushInterval comes round
					}
					unknown := errors.Is(err, mq.ErrOutcomeUnknown)
					require.True(t, unknown != errors.Is(err, mq.ErrUnavailable), "%v should tell the outcome", err)
					require.ErrorIs(t, err, syscall.ENOSPC)
					pass(time.Second)
					require.NoError(t, r.Err())
					_, err = r.NewProducer(nil).Send(t.Context(), msg("refused"))
					require.ErrorIs(t, err, mq.ErrUnavailable)
					require.ErrorIs(t, c.Ack(t.Context(), held), mq.ErrUnavailable)

					r.disk().Intercept(nil)
					pass(longestPause)
					got := bodies(r.stored(topic))
					if unknown && len(got) > confirmed {
						confirmed++
					}
					requireSameSequence(t, kibibytes(confirmed), got)
					c.ack(held)
					r.sendTo("quiet", "accepted again")
					require.Equal(t, []string{"accepted again#1"}, idle.calls())
				})
			})
		}
	}
}

func TestReceiveThatFailsWhileItsLeaseIsWrittenSaysSo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newSimRig(t, mq.Options{})
		r.send("a")
		c := r.simple()
		r.disk().Intercept(func(op simdisk.Op) error {
			if refuseIn(".log")(op) {
				return op.Failure(syscall.EIO)
			}
			return nil
		})
		_, err := c.Receive(t.Context(), &mq.ReceiveOptions{Wait: time.Second})
		require.ErrorIs(t, err, mq.ErrOutcomeUnknown)
		require.ErrorIs(t, err, syscall.EIO)
		require.NotErrorIs(t, err, mq.ErrUnavailable)
		r.disk().Intercept(nil)
		pass(longestPause)
		require.Equal(t, []string{"a#1"}, tries(c.ready()))
	})
}

// readBack opens a broker on the disk and returns the bodies of the topic, up to the first error.
func readBack(t *testing.T, disk *simdisk.Disk) ([]string, error) {
	b, err := simSite{disk}.open(&mq.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	c, err := b.NewSimpleConsumer(t.Context(), group, everything, nil)
	var ds []*mq.Delivery
	if err == nil {
		ds, err = c.Receive(t.Context(), &mq.ReceiveOptions{Max: 1 << 20, Wait: -1})
	}
	return bodies(ds), errors.Join(err, b.Close())
}

func TestFlippedBitNeverShortensHistorySilently(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, want := newSimRig(t, mq.Options{}), kibibytes(1000)
		for _, body := range want {
			r.send(body)
		}
		// Damage to the very last synced write can pass for a torn one, so that is a spare.
		r.sendMessages(mq.Message{Topic: "spare"})
		synctest.Wait()
		crashed := r.disk().CutPower()

		for _, kind := range []string{".log", "MANIFEST", ".sst", ".blob"} {
			const places = 4
			refused, chosen := 0, sample.Every(places, t.Name())
			for _, name := range crashed.Files(kind) {
				for place := range places {
					if refused > 0 && !chosen(place) {
						continue
					}
					damaged := crashed.Kill()
					require.NoError(t, damaged.Edit(name, func(data []byte) []byte {
						if len(data) > 0 {
							data[len(data)*(10*place+1)/(10*places)] ^= 1 << place
						}
						return data
					}))
					if got, err := readBack(t, damaged); err == nil {
						require.True(t, slices.Equal(want, got), "after flip %d in %s, %d messages came back", place, name, len(got))
					} else {
						require.ErrorIs(t, err, mq.ErrCorrupt, "flip %d in %s", place, name)
						refused++
					}
				}
			}
			require.Positive(t, refused, "no flip hit data in use in %s", kind)
		}
	})
}

func TestTornTailOpensCleanly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const synced = 100
		r, want := newSimRig(t, mq.Options{Flush: mq.FlushAsync}), kibibytes(synced+60)
		for i, body := range want {
			if i == synced {
				pass(time.Second)
			}
			r.send(body)
		}
		synctest.Wait()

		shortest := len(want)
		for percent := 0; percent <= 100; percent += 10 {
			got, err := readBack(t, r.disk().Tear(percent, rand.New(rand.NewPCG(uint64(percent), 0))))
			require.NoError(t, err, "%d%% of the tail", percent)
			requireSameSequence(t, want[:max(len(got), synced)], got)
			shortest = min(shortest, len(got))
		}
		require.Less(t, shortest, len(want), "nothing was torn")
	})
}
