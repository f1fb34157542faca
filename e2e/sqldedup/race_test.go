package sqldedup_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/dedup/sqldedup"
)

func together(n int, fn func()) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(fn)
	}
	wg.Wait()
}

func TestCreateTableMayRace(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		for range 3 {
			r.exec("DROP TABLE " + r.Table)
			together(4, func() { assert.NoError(t, r.CreateTable(t.Context())) })
		}
		require.True(t, r.do("k"))
	})
}

func TestOneWaiterTakesOverFromFailedCalls(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		for round := range 10 {
			var calls atomic.Int32
			together(6, func() {
				_, err := r.Do(t.Context(), fmt.Sprint(round), func(ctx context.Context, tx *sql.Tx) error {
					if err := r.effect(ctx, tx); err != nil || calls.Add(1) > 2 {
						return err
					}
					return errDeclined
				})
				if !errors.Is(err, errDeclined) {
					assert.NoError(t, err)
				}
			})
			require.EqualValues(t, 3, calls.Load())
			require.Equal(t, round+1, r.effects())
		}
	})
}

func TestDeleteExpiredSparesMarksBeingRenewed(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		for round := range 30 {
			key := fmt.Sprint(round)
			r.markExpired(key)
			var wg sync.WaitGroup
			wg.Go(func() {
				_, err := r.DeleteExpired(t.Context(), 10)
				assert.NoError(t, err)
			})
			assert.True(t, r.do(key))
			wg.Wait()
			require.True(t, r.seen(key))
		}
	})
}

const racerVariable = "POCKETMQ_TEST_RACER"

// racer is another process, which calls Do with each key that it is sent and answers whether it ran.
type racer struct {
	cmd     *exec.Cmd
	keys    io.Writer
	answers *bufio.Reader
}

func TestMain(m *testing.M) {
	if os.Getenv(racerVariable) == "" {
		os.Exit(m.Run())
	}
	if err := serveAsRacer(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func serveAsRacer() error {
	var r rig
	if err := json.Unmarshal([]byte(os.Getenv(racerVariable)), &r.target); err != nil {
		return err
	}
	db, err := sql.Open(r.Driver, r.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	guard, err := sqldedup.New(db, r.Dialect, &sqldedup.Options{Table: r.Table})
	if err != nil {
		return err
	}
	keys := bufio.NewScanner(os.Stdin)
	for keys.Scan() {
		ran, err := guard.Do(context.Background(), keys.Text(), func(ctx context.Context, tx *sql.Tx) error {
			err := r.effect(ctx, tx)
			if err == nil && keys.Text() == "stall" {
				fmt.Println("stalled")
				keys.Scan()
				return errDeclined
			}
			return err
		})
		if err != nil {
			return err
		}
		fmt.Println(ran)
	}
	return keys.Err()
}

func startRacer(t *testing.T, to target) racer {
	self, err := os.Executable()
	require.NoError(t, err)
	config, err := json.Marshal(to)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), racerVariable+"="+string(config))
	cmd.Stderr = os.Stderr
	keys, err := cmd.StdinPipe()
	require.NoError(t, err)
	answers, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return racer{cmd, keys, bufio.NewReader(answers)}
}

func (r racer) send(t *testing.T, key string) {
	_, err := fmt.Fprintln(r.keys, key)
	require.NoError(t, err)
}

func (r racer) answer(t *testing.T) string {
	line, err := r.answers.ReadString('\n')
	require.NoError(t, err)
	return line[:len(line)-1]
}

func TestOneOfTwoProcessesWinsEachNewOrExpiredKey(t *testing.T) {
	const keys = 100
	eachDatabase(t, func(t *testing.T, r *rig) {
		a, b := startRacer(t, r.target), startRacer(t, r.target)
		for i := range keys {
			key := fmt.Sprint(i)
			if i >= keys/2 {
				r.markExpired(key)
			}
			a, b = b, a
			a.send(t, key)
			b.send(t, key)
			require.ElementsMatch(t, []string{"true", "false"}, []string{a.answer(t), b.answer(t)}, "key %s", key)
		}
		require.Equal(t, keys, r.effects())
	})
}

func TestKilledProcessLeavesTheKeyToAnother(t *testing.T) {
	eachDatabase(t, func(t *testing.T, r *rig) {
		victim := startRacer(t, r.target)
		victim.send(t, "stall")
		require.Equal(t, "stalled", victim.answer(t))
		require.NoError(t, victim.cmd.Process.Kill())
		require.True(t, r.do("stall"))
		require.Equal(t, 1, r.effects())
	})
}
