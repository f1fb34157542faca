package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

// keptSubmissions is how many submitted forms are remembered.
const keptSubmissions = 4096

var errFormExpired = fmt.Errorf("%w: this form is too old to tell whether it has been submitted already, so nothing was changed now; "+
	"check, and confirm again if need be", mq.ErrConflict)

// submissions makes a form take effect once, however often it is submitted. Each form has a nonce, which starts with the
// time of its issue. One that may have been forgotten, by a restart or for want of room, is refused.
type submissions struct {
	mu sync.Mutex
	// since is the Unix time in nanoseconds from which on every submitted form is known.
	since  int64
	known  map[submissionID]*submission
	oldest []submissionID // in order of arrival
}

// submissionID covers all of a form's values, so a form that is edited and submitted again is another one.
type submissionID [sha256.Size]byte

func idOf(route string, form url.Values) submissionID {
	return sha256.Sum256([]byte(route + "?" + form.Encode()))
}

type submission struct {
	issued int64
	// done is closed once the outcome and the error are set.
	done    chan struct{}
	outcome outcome
	err     error
}

// issue returns a new form's nonce, which is valid even if the clock has been set back.
func (s *submissions) issue(now time.Time) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strconv.FormatInt(max(now.UnixNano(), s.since), 10) + "-" + rand.Text()
}

// once calls do for a form's first submission. A later one waits for that, and gets the same result.
func (s *submissions) once(ctx context.Context, route string, form url.Values, do func() (outcome, error)) (outcome, error) {
	timeText, _, _ := strings.Cut(form.Get("nonce"), "-")
	issued, _ := strconv.ParseInt(timeText, 10, 64) // A malformed one counts as old.
	sub, first, err := s.claim(idOf(route, form), issued)
	if err != nil {
		return outcome{}, err
	}
	if first {
		defer close(sub.done)
		sub.outcome, sub.err = do()
		return sub.outcome, sub.err
	}
	select {
	case <-sub.done:
		return sub.outcome, sub.err
	case <-ctx.Done():
		return outcome{}, ctx.Err()
	}
}

func (s *submissions) claim(id submissionID, issued int64) (_ *submission, first bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub := s.known[id]; sub != nil {
		return sub, false, nil
	}
	if issued < s.since {
		return nil, false, errFormExpired
	}
	if len(s.oldest) == keptSubmissions {
		s.since = max(s.since, s.known[s.oldest[0]].issued+1)
		delete(s.known, s.oldest[0])
		s.oldest = s.oldest[1:]
	}
	sub := &submission{issued: issued, done: make(chan struct{}), err: mq.ErrOutcomeUnknown} // That stands if the action panics.
	s.known[id] = sub
	s.oldest = append(s.oldest, id)
	return sub, true, nil
}

// outlasting returns a context that ends only pageTimeout after ctx. A second click makes the browser abandon its first
// request, whose action has to go on.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(pageTimeout, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}
