package system

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/pocketmq/mq/bench/internal/queue"
)

// ringBytes is the size of the log, which is overwritten in a circle.
const ringBytes = 32 << 20

// appendFile is about the most that the disk allows a durable queue: concurrent senders share one
// write and one fdatasync, over blocks that already exist, so that no metadata changes.
func appendFile() System {
	return System{Name: "fdatasync", Role: Limit, Open: openLog, Plan: func(cfg queue.Config) (Plan, bool) {
		return Plan{Durability: fsynced}, cfg.Durable
	}}
}

// logFile commits in rounds. A sender adds its bytes to the next round, and runs that round itself
// unless another sender gets there first.
type logFile struct {
	file *os.File

	mu        sync.Mutex
	finished  sync.Cond // signals the end of a round
	pending   []byte    // the bytes of round number next
	next      int
	committed int // rounds below this are on disk
	busy      bool
	err       error

	// Only the sender that set busy uses these.
	writing []byte
	offset  int64
}

func openLog(_ context.Context, dir string, _ queue.Config) (queue.Sink, error) {
	file, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	// A page at a time: large writes get large cache pages, and each sync would write a whole one.
	zeros := make([]byte, os.Getpagesize())
	for written := 0; written < ringBytes && err == nil; written += len(zeros) {
		_, err = file.Write(zeros)
	}
	if err := errors.Join(err, file.Sync()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	l := &logFile{file: file}
	l.finished.L = &l.mu
	return l, nil
}

func (l *logFile) Send(_ context.Context, bodies [][]byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, body := range bodies {
		l.pending = append(l.pending, body...)
	}
	for round := l.next; l.committed <= round && l.err == nil; {
		if l.busy {
			l.finished.Wait()
		} else {
			l.commit()
		}
	}
	return l.err
}

// commit runs the next round. It is called with mu held, and releases it meanwhile.
func (l *logFile) commit() {
	l.busy = true
	l.mu.Unlock()
	runtime.Gosched() // the senders that the last round woke can still join this one
	l.mu.Lock()
	l.writing, l.pending = l.pending, l.writing[:0]
	l.next++
	l.mu.Unlock()

	if l.offset+int64(len(l.writing)) > ringBytes {
		l.offset = 0
	}
	n, err := l.file.WriteAt(l.writing, l.offset)
	l.offset += int64(n)
	if err == nil {
		err = syncData(l.file)
	}

	l.mu.Lock()
	l.committed, l.err = l.next, err
	l.busy = false
	l.finished.Broadcast()
}

func (l *logFile) Close() error { return l.file.Close() }
