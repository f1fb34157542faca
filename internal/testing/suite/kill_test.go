package suite_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/testing/sample"
)

var flushModesByName = map[string]mq.FlushMode{"sync": mq.FlushSync, "async": mq.FlushAsync}

// watch runs the child and passes on all that it prints. It kills the process once hear returns
// true, and reports whether it was killed, by anybody, rather than having finished.
func (v *child) watch(t *testing.T, hear func(verb, body string) (kill bool)) (killed bool) {
	t.Helper()
	plan, err := json.Marshal(v)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), childEnv+"="+string(plan))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	_, err = cmd.StdinPipe() // its end tells an orphan to exit
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer func() {
		if cmd.ProcessState == nil { // hear has failed the test
			cancel()
			_ = cmd.Wait()
		}
	}()

	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if verb, body, _ := strings.Cut(lines.Text(), " "); hear(verb, body) {
			cancel() // sends SIGKILL
		}
	}
	err = cmd.Wait()
	require.Empty(t, stderr.String())
	require.NotErrorIs(t, ctx.Err(), context.DeadlineExceeded, "the process is stuck")
	return err != nil
}

// killLedger checks what consumers see over the lives of several processes.
type killLedger struct {
	t           *testing.T
	sent, acked map[string]bool
	seen        map[string][]string // by message group, without repeats
	next        map[string]int      // by message group, the index in seen after the latest delivery
	mayRewind   map[string]bool     // the message groups that may go back further than one message
}

func (l *killLedger) note(verb, body string) {
	switch verb {
	case "sent":
		l.sent[body] = true
	case "acked":
		l.acked[body] = true
	case "handled":
		require.False(l.t, l.acked[body], "%s came back after its ack", body)
		name, _, _ := strings.Cut(body, ":")
		i, repeat := slices.BinarySearch(l.seen[name], body)
		if !repeat {
			require.Equal(l.t, len(l.seen[name]), i, "%s was overtaken", body)
			l.seen[name] = append(l.seen[name], body)
		}
		require.LessOrEqual(l.t, i, l.next[name], "%s came ahead of an unfinished message", body)
		require.True(l.t, i >= l.next[name]-1 || l.mayRewind[name], "%s came again after a later message", body)
		l.next[name] = i + 1
		l.mayRewind[name] = false
	default:
		l.t.Fatalf("the process said %q %q", verb, body)
	}
}

func TestKillLosesNothingConfirmedAndKeepsOrder(t *testing.T) {
	t.Parallel()
	for mode, flush := range flushModesByName {
		for _, role := range []childRole{simpleChild, pushChild} {
			t.Run(fmt.Sprint(mode, "/", role), func(t *testing.T) {
				t.Parallel()
				v := child{Dir: t.TempDir(), Flush: flush, Role: role}
				r := newRig(t, dirSite(v.Dir), mq.Options{})
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 1000})
				require.NoError(t, r.Close())

				l := killLedger{t, map[string]bool{}, map[string]bool{}, map[string][]string{}, map[string]int{}, map[string]bool{}}
				for v.Round = range sample.Size(2, 5) {
					heard, enough := map[string]int{}, 20+31*v.Round
					require.True(t, v.watch(t, func(verb, body string) bool {
						l.note(verb, body)
						heard[verb]++
						return min(heard["sent"], heard["handled"]) >= enough
					}))
					for name := range l.seen {
						l.mayRewind[name] = role == pushChild
					}
				}

				r.open()
				for c := r.simple(); r.backlog() != (mq.Backlog{}); {
					ds := c.receive(mq.ReceiveOptions{Max: 4096, PerGroup: 4096, Invisible: time.Hour, Wait: time.Minute})
					require.NotEmpty(t, ds, "the backlog is stuck")
					for _, body := range bodies(ds) {
						l.note("handled", body)
					}
					c.ack(ds...)
				}
				for _, seen := range l.seen {
					for _, body := range seen {
						delete(l.sent, body)
					}
				}
				require.Empty(t, l.sent, "confirmed sends are missing")
				require.Equal(t, role == simpleChild, len(l.acked) > 0)
			})
		}
	}
}

func TestMessageThatKillsItsProcessEndsAsADeadLetter(t *testing.T) {
	t.Parallel()
	neighbours := []string{"before", "A:1", "B:1", "after"}
	for mode, flush := range flushModesByName {
		// In a crowded round, all neighbours are in their handlers when the process dies.
		for _, crowdedRounds := range []int{0, 2} {
			t.Run(fmt.Sprintf("%s/%d crowded rounds", mode, crowdedRounds), func(t *testing.T) {
				t.Parallel()
				v := child{Dir: t.TempDir(), Flush: flush, Role: poisonedChild}
				r := newRig(t, dirSite(v.Dir), mq.Options{})
				r.declareGroup(mq.ConsumerGroupConfig{MaxAttempts: 3})
				r.send(slices.Insert(slices.Clone(neighbours), 2, "P:poison", "P:last")...)
				require.NoError(t, r.Close())

				starts, handled := 0, []string{}
				for killed := true; killed; v.Round++ {
					require.LessOrEqual(t, v.Round, 4, "the process is still dying")
					v.Crowd = 0
					if v.Round < crowdedRounds {
						v.Crowd = int32(len(neighbours) + 1)
					}
					killed = v.watch(t, func(verb, body string) bool {
						if verb == "handled" {
							handled = append(handled, body)
						} else if body == "P:poison" {
							starts++
						}
						return false
					})
				}
				require.Contains(t, []int{3, 4}, starts)

				r.open()
				dead := r.deadLetters()
				require.Equal(t, []string{"P:poison"}, bodies(dead))
				require.Contains(t, dead[0].Dead.Reason, "process died")
				require.Equal(t, 3, dead[0].Dead.Attempts)
				require.Contains(t, handled, "P:last")
				require.Subset(t, append(handled, bodies(r.simple().drain())...), neighbours)
				require.Zero(t, r.backlog())
			})
		}
	}
}
