package show

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Unknown is the total of work that cannot be measured beforehand.
const Unknown = -1

// redraw is the time between two pictures. Work that takes less shows none.
const redraw = 250 * time.Millisecond

// Progress shows how far long work has come, and leaves no trace.
type Progress struct {
	done atomic.Int64
	stop func()
}

// StartProgress draws on a terminal until Stop. With a nil terminal it draws nothing.
func StartProgress(terminal io.Writer, what string, total int64) *Progress {
	p := &Progress{stop: func() {}}
	if terminal == nil || total == 0 {
		return p
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	p.stop = sync.OnceFunc(func() { close(stopping); <-stopped })
	go func() {
		defer close(stopped)
		bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription(what),
			progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
		ticker := time.NewTicker(redraw)
		defer ticker.Stop()
		for {
			select {
			case <-stopping:
				_ = bar.Clear()
				return
			case <-ticker.C:
				done := p.done.Load()
				if total != Unknown {
					done = min(done, total-1) // the total may be an estimate
				}
				if done > 0 {
					bar.Describe(what + " " + Number(p.done.Load()))
				}
				_ = bar.Set64(done)
			}
		}
	}()
	return p
}

// Add counts finished work.
func (p *Progress) Add(n int) { p.done.Add(int64(n)) }

// Stop clears the line. Repeating it is harmless.
func (p *Progress) Stop() { p.stop() }
