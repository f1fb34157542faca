//go:build unix

package main

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestKilledShopChargesCommittedOrdersOnce(t *testing.T) {
	for step, committed := range map[string]bool{
		"before inserting into orders":  false,
		"before committing orders":      false, // just prepared
		"after committing orders":       true,  // before the queue's commit
		"before inserting into charges": true,
		"before committing charges":     true,
		"after committing charges":      true, // before the ack
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			child := exec.CommandContext(withTimeout(t), os.Args[0])
			child.Env = append(os.Environ(), stepEnv+"="+step, dirEnv+"="+dir)
			child.Stderr = os.Stderr
			reached, err := child.Output()
			require.EqualError(t, err, "signal: killed")
			require.Equal(t, step, string(reached))

			s := open(t, dir, time.Hour)
			require.NoError(t, s.settle(withTimeout(t)))
			want := []string{"1"}
			if committed {
				want = append(want, "2")
			}
			require.Equal(t, want, column(t, s, `SELECT id FROM orders ORDER BY 1`))
			require.Equal(t, want, column(t, s, `SELECT order_id FROM charges ORDER BY 1`))
			require.Equal(t, len(want), waitingExpiries(t, s))
		})
	}
}
