package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// No event says that a pipe is empty, so it is asked at intervals that double between these bounds.
	shortestDrainPause = 10 * time.Microsecond
	longestDrainPause  = 50 * time.Millisecond
	// drainGrace is how long a reader has for a message after a signal.
	drainGrace = time.Second
)

// awaitDrain returns once the reader of a pipe has taken all that was written, or EPIPE if it leaves first. For any
// other writer, it returns at once.
func awaitDrain(ctx context.Context, w io.Writer) error {
	file, ok := w.(*os.File)
	if !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return err
	}
	pipe := int(file.Fd())
	began, abandoned := time.Now(), false
	for pause := shortestDrainPause; ; pause = min(2*pause, longestDrainPause) {
		unread, err := unix.IoctlGetUint32(pipe, unix.TIOCINQ)
		switch {
		case err != nil || unread == 0:
			return err
		case abandoned:
			return unix.EPIPE
		case ctx.Err() != nil && time.Since(began) > drainGrace:
			return ctx.Err()
		}
		abandoned, err = awaitHangUp(pipe, pause)
		if err != nil {
			return err
		}
	}
}

// awaitHangUp reports whether a pipe has lost its last reader before the timeout.
func awaitHangUp(pipe int, timeout time.Duration) (bool, error) {
	ready, err := unix.Ppoll([]unix.PollFd{{Fd: int32(pipe)}}, new(unix.NsecToTimespec(int64(timeout))), nil)
	if errors.Is(err, unix.EINTR) {
		return false, nil
	}
	return ready > 0, err
}
