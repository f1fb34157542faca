package journal

import (
	"bytes"
	"context"
	"runtime"
	"slices"
)

// The owner's lock must not be held while the disk is read. So before a step changes anything, it makes its reads in a
// probe, which sees only memory and notes what is missing. The owner then lets go of the lock while that is fetched
// into windows, and repeats the step. A read outside a probe goes to the store if it has to, so a probe that leaves
// something out costs time, but never gives a wrong result.

// A Load gives up after this many rounds or bytes. Its probes then read the store under the lock.
const maxLoadRounds, maxLoadBytes = 64, 64 << 20

// A step that makes several probes may go round in circles, if what each one loads pushes another's data out of its owner's
// cache. So when it has to load the same thing again, its next few probes read the store under the lock.
const circleLoads, circleReads = 16, 16

// circles adds a Load to those that its caller has made in a row, and reports whether they go round in circles. Each is known by
// the first key that it asks for.
func circles(loads []string, wanted []request) (_ []string, circling bool) {
	if len(wanted) == 0 {
		return loads, false
	}
	key := string(wanted[0].Start)
	return append(loads[max(len(loads)-circleLoads, 0):], key), slices.Contains(loads, key)
}

// probes is the state of the present critical section.
type probes struct {
	active  bool     // One is running.
	lenient bool     // It may be out of date, so what it finds wrong is no corruption.
	direct  int      // how many may read the store, since a Load has given up
	misses  int      // of the running one
	rounds  int      // that a Load has taken so far
	loads   []string // see circles

	failed []func()
	wanted []request
	waits  []<-chan struct{}
}

// InMemory runs read as a probe, and reports whether it found all that it reads. If not, its results are worthless,
// and it is kept for Load. Read must change nothing, and must be safe to run again after any other work.
func (j *Journal) InMemory(read func()) bool { return j.probe(read, false) }

// Probe is InMemory for a read whose results are not used.
func (j *Journal) Probe(read func()) bool { return j.probe(read, true) }

func (j *Journal) probe(read func(), lenient bool) bool {
	p := &j.probes
	if p.active || !j.started && !j.cfg.Unstored { // Nobody waits for the lock while the store is being opened.
		read()
		return p.misses == 0
	}
	p.active, p.lenient = true, lenient
	read()
	missed := p.misses > 0
	p.active, p.lenient, p.misses = false, false, 0
	switch {
	case !missed:
		return true
	case p.direct > 0:
		p.direct--
		if !lenient {
			read()
		}
		return true
	}
	p.failed = append(p.failed, read)
	return false
}

// Misses counts the reads that the running probe has not found in memory. Whoever remembers what it has read, even in a
// probe, must first see that this has not risen.
func (j *Journal) Misses() int { return j.probes.misses }

// Loading reports whether a probe is running, or this critical section follows a Load. A cache must then keep all that
// it has, so that a step finds what its probe has found.
func (j *Journal) Loading() bool { return j.probes.active || len(j.held) > 0 }

// Repeating reports whether a Load has taken several rounds. Its probes must then read through the journal alone, since
// only that keeps what they find from one round to the next.
func (j *Journal) Repeating() bool { return j.probes.rounds > 1 }

// Missed reports whether a probe has failed in this critical section.
func (j *Journal) Missed() bool { return len(j.probes.failed) > 0 }

// Await waits for a read that ScanStored has begun, and reports whether it is over. In a probe it does not wait.
func (j *Journal) Await(done <-chan struct{}) bool {
	p := &j.probes
	if p.active && !isClosed(done) {
		p.misses++
		p.waits = append(p.waits, done)
		return false
	}
	<-done
	return true
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// EndSection must be called before the owner lets go of the lock, unless it never probes.
func (j *Journal) EndSection() {
	if len(j.probes.failed)+len(j.held)+j.probes.rounds+j.probes.direct+len(j.probes.loads) > 0 {
		j.windows.release(j.held)
		j.probes, j.held = probes{}, nil
	}
}

// Load lets go of the lock until the failed probes of this critical section would succeed, or ctx ends. What it has
// fetched stays in memory until the lock is next let go. Without a failed probe, it only waits for the commit.
func (j *Journal) Load(ctx context.Context, first *Commit, lock, unlock func()) {
	reads, missing, loads := j.probes.failed, j.probes, j.probes.loads
	held := j.takeUsed()
	limit := sizeOf(held) + maxLoadBytes
	if first != nil {
		unlock()
		_ = first.Wait(ctx) // The caller looks for both failures.
		lock()
		missing = j.repeat(reads, 0)
	}
	direct, round := 0, 0
	loads, circling := circles(loads, missing.wanted)
	if circling {
		direct = circleReads
	}
	for len(missing.failed) > 0 && ctx.Err() == nil && j.err == nil && !j.closing {
		room := limit - sizeOf(held)
		if round == maxLoadRounds || room <= 0 {
			direct = max(direct, len(reads))
			break
		}
		opened, waits := j.fetch(missing.wanted, round, room)
		held = append(held, opened...)
		waits = append(waits, missing.waits...)
		unlock()
		awaitAll(ctx, waits)
		runtime.Gosched() // A caller and its fetches would otherwise hand one time slice back and forth, while others wait.
		lock()
		round++
		missing = j.repeat(reads, round)
	}
	for _, w := range held {
		w.used = false
	}
	j.probes, j.held = probes{direct: direct, rounds: round, loads: loads}, held
}

// repeat runs probes again, and returns what they still miss.
func (j *Journal) repeat(reads []func(), round int) probes {
	j.probes = probes{rounds: round}
	for _, read := range reads {
		j.Probe(read)
	}
	return j.probes
}

// takeUsed takes over the windows that this critical section has read, since a step that is repeated needs them again.
func (j *Journal) takeUsed() (used []*window) {
	j.held = slices.DeleteFunc(j.held, func(w *window) bool {
		if w.used {
			used = append(used, w)
		}
		return w.used
	})
	j.EndSection()
	return used
}

func awaitAll(ctx context.Context, waits []<-chan struct{}) {
	for _, done := range waits {
		select {
		case <-done:
		case <-ctx.Done():
			return
		}
	}
}

// fetch starts filling a window for each request, unless another caller has. It stops after about room bytes.
func (j *Journal) fetch(requests []request, round, room int) (held []*window, waits []<-chan struct{}) {
	var opened []*window
	done := make(chan struct{})
	for _, r := range requests {
		w := j.windows.filling(r)
		if w == nil {
			if r.keep { // A probe that comes back for more values is reading a long run of them.
				r.bytes = max(r.bytes, min(r.bytes<<min(round, 8), 1<<20))
			}
			w = j.windows.open(r, done)
			opened = append(opened, w)
		}
		w.holders++
		held = append(held, w)
		waits = append(waits, w.done)
	}
	if len(opened) > 0 {
		j.inBackground(func() {
			defer close(done)
			for _, w := range opened {
				room -= w.fill(j.store, room)
			}
		})
	}
	return held, waits
}

// readStored visits what has been committed in a range.
func (j *Journal) readStored(r request, visit func(key, value []byte) bool) (complete bool) {
	for w := j.covering(r); w != nil; w = j.covering(r) {
		rest, more := w.scan(r, visit)
		if !more {
			return true
		}
		r = rest
	}
	if p := &j.probes; p.active {
		p.misses++
		r.Start, r.End = bytes.Clone(r.Start), bytes.Clone(r.End)
		p.wanted = append(p.wanted, r)
		return false
	}
	j.Fail(r.read(j.store, visit))
	return true
}
