package node_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

// transcript is what a machine has logged.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) linesWith(part string) (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range strings.Lines(s.text.String()) {
		if strings.Contains(line, part) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestNodeThatStartsAloneSaysWhomItWaitsFor(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a := l.machines["a"]
		l.start(a)
		_, err := a.DeclareTopic(t.Context(), "orders", nil)
		require.ErrorIs(t, err, mq.ErrUnavailable)
		require.ErrorContains(t, err, "does not answer: the cluster has no leader")
		warnings := a.said.linesWith("WARN")
		require.Len(t, warnings, 1)
		require.Contains(t, warnings[0], `silent="[b c]"`)
	})
}

func TestQuickRestartOfTheLeaderWarnsOfNothing(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, _, _ := l.found()
		require.NoError(t, leader.Close())
		l.start(leader)
		pass(time.Minute)
		for _, m := range l.machines {
			require.Empty(t, m.said.linesWith("WARN"))
		}
	})
}

func TestLeaderSaysThatAMemberIsLostAndBack(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		leader, follower, other := l.found()
		l.kill(follower)
		pass(time.Minute)
		warnings := leader.said.linesWith("WARN")
		require.Len(t, warnings, 1)
		require.Contains(t, warnings[0], "member="+follower.id)
		require.Empty(t, other.said.linesWith("WARN"))

		l.start(follower)
		pass(time.Minute)
		require.Len(t, leader.said.linesWith("answers again"), 1)
	})
}
