package fulldisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

const (
	topic     = "orders"
	diskBytes = 64 << 20
	bodyBytes = 16 << 10
	reserve   = 24 << 20
)

// rig is a broker on the small disk, and a count of the messages that it has confirmed.
type rig struct {
	*mq.Broker
	t         *testing.T
	dir       string
	opts      mq.Options
	confirmed int
}

// eachMode runs a test in both flush modes. They share the disk, so they take turns.
func eachMode(t *testing.T, minFree int64, test func(*testing.T, *rig)) {
	root := os.Getenv("POCKETMQ_TEST_SMALL_DISK")
	if root == "" {
		t.Skip("there is no small filesystem to fill; run this under .ci/with-small-disk, where unshare may mount one")
	}
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(root, &disk))
	require.EqualValues(t, diskBytes, disk.Blocks*uint64(disk.Bsize), "%s is not a filesystem that is meant to be filled", root)

	for mode, flush := range map[string]mq.FlushMode{"sync": mq.FlushSync, "async": mq.FlushAsync} {
		t.Run(mode, func(t *testing.T) {
			dir, err := os.MkdirTemp(root, "")
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
			r := &rig{t: t, dir: dir, opts: mq.Options{Flush: flush, MemoryBytes: 16 << 20, MinFreeDiskBytes: minFree, Logger: slog.New(slog.DiscardHandler)}}
			require.NoError(t, r.open())
			test(t, r)
		})
	}
}

func (r *rig) open() error {
	b, err := mq.Open(filepath.Join(r.dir, "broker"), &r.opts)
	if err == nil {
		r.Broker = b
		r.t.Cleanup(func() { require.NoError(r.t, b.Close()) })
	}
	return err
}

func body(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%07d,", n), bodyBytes/8) }

func (r *rig) send() error {
	_, err := r.NewProducer(nil).Send(r.t.Context(), mq.Message{Topic: topic, Body: body(r.confirmed)})
	if err == nil {
		r.confirmed++
	}
	return err
}

func (r *rig) sendUntilRefused() error {
	for range 2 * diskBytes / bodyBytes {
		if err := r.send(); err != nil {
			return err
		}
	}
	return errors.New("the broker took more than the disk holds")
}

// drain acks all that is ready, which must be the messages from a number on, and returns the number after them.
func (r *rig) drain(next int) int {
	r.t.Helper()
	c, err := r.NewSimpleConsumer(r.t.Context(), "billing", mq.Subscription{Topic: topic}, nil)
	require.NoError(r.t, err)
	defer c.Close()
	for {
		ds, err := c.Receive(r.t.Context(), &mq.ReceiveOptions{Max: 32, Wait: -1})
		require.NoError(r.t, err)
		if len(ds) == 0 {
			return next
		}
		for _, d := range ds {
			require.True(r.t, bytes.Equal(body(next), d.Body), "got %.8s instead of %d", d.Body, next)
			next++
		}
		require.NoError(r.t, c.Ack(r.t.Context(), ds...))
	}
}

// occupy has somebody else take up to so many bytes, and returns a way to free them.
func (r *rig) occupy(size int) (free func()) {
	r.t.Helper()
	path := filepath.Join(r.dir, "other")
	if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
		require.ErrorIs(r.t, err, syscall.ENOSPC)
	}
	return func() { require.NoError(r.t, os.Remove(path)) }
}

// recoverFrom checks that the broker has refused as it should, and goes on by itself with nothing lost once there is room.
func (r *rig) recoverFrom(rejection error, free func()) {
	t := r.t
	t.Helper()
	require.ErrorIs(t, rejection, syscall.ENOSPC)
	unknown := errors.Is(rejection, mq.ErrOutcomeUnknown)
	require.True(t, unknown != errors.Is(rejection, mq.ErrUnavailable), "%v should tell the outcome", rejection)
	require.NoError(t, r.Err())

	free()
	require.Eventually(t, func() bool {
		_, err := r.Topics(t.Context())
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	_, err := r.Verify(t.Context())
	require.NoError(t, err)
	stored := r.drain(0)
	if unknown && stored > r.confirmed {
		r.confirmed++
	}
	require.Equal(t, r.confirmed, stored)
	require.NoError(t, r.send())
}

func TestGuardRefusesSendsUntilConsumersHaveDrained(t *testing.T) {
	eachMode(t, reserve, func(t *testing.T, r *rig) {
		for range 4 { // more than the disk holds
			from := r.confirmed
			require.ErrorIs(t, r.sendUntilRefused(), mq.ErrFull)
			require.Greater(t, (r.confirmed-from)*bodyBytes, (diskBytes-reserve)/2)
			require.Equal(t, r.confirmed, r.drain(from))
			from = r.confirmed
			require.Eventually(t, func() bool { return r.send() == nil }, time.Minute, 10*time.Millisecond)
			require.Equal(t, r.confirmed, r.drain(from))
		}
		require.NoError(t, r.Err())
	})
}

func TestWithoutTheGuardAFullDiskPausesTheBrokerAndLosesNothing(t *testing.T) {
	eachMode(t, -1, func(_ *testing.T, r *rig) {
		free := r.occupy(reserve)
		r.recoverFrom(r.sendUntilRefused(), free)
	})
}

func TestDiskFilledBySomebodyElseLosesNothing(t *testing.T) {
	eachMode(t, -1, func(t *testing.T, r *rig) {
		for range 500 {
			require.NoError(t, r.send())
		}
		free := r.occupy(diskBytes)
		r.recoverFrom(r.sendUntilRefused(), free)
	})
}
