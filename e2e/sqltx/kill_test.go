package sqltx_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/e2e/internal/databases"
	"github.com/pocketmq/mq/sqltx"
)

const victimVariable = "POCKETMQ_TEST_VICTIM"

// victim is this program, run again to place two orders. It stops at a step of the second, and waits to be killed.
type victim struct {
	databases.Database
	Dir, URL string // One of them says where its broker is.
	At       step
}

func TestMain(m *testing.M) {
	if os.Getenv(victimVariable) == "" {
		os.Exit(m.Run())
	}
	var v victim
	if err := json.Unmarshal([]byte(os.Getenv(victimVariable)), &v); err != nil {
		log.Fatal(err)
	}
	log.Fatal("the victim has not stopped: ", v.run(context.Background()))
}

func (v victim) run(ctx context.Context) error {
	var armed atomic.Bool
	placed := make(chan struct{})
	reach := func(s step) error {
		if armed.Load() && s == v.At {
			if s == beforeDelete {
				<-placed // The first order's row may be deleted at any time.
			}
			fmt.Println(s)
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}
		return nil
	}
	db, err := watch(v.Database, reach)
	if err != nil {
		return err
	}
	var b *mq.Broker
	if v.URL != "" {
		b, err = dial(ctx, v.URL)
	} else {
		b, err = mq.Open(v.Dir, &mq.Options{MemoryBytes: 8 << 20})
	}
	if err != nil {
		return err
	}
	p, err := sqltx.NewProducer(ctx, b, db, v.Dialect, nil)
	if err != nil {
		return err
	}
	if _, err := p.Do(ctx, placeOrder(v.Dialect)); err != nil {
		return err
	}
	armed.Store(true)
	_, err = p.Do(ctx, func(ctx context.Context, tx *sql.Tx) ([]mq.Message, error) {
		messages, err := placeOrder(v.Dialect)(ctx, tx)
		return messages, errors.Join(err, reach(afterOrder))
	})
	close(placed)
	return errors.Join(err, p.Close())
}

func (v victim) kill(t *testing.T) {
	config, err := json.Marshal(v)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), victimVariable+"="+string(config)), os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	reached, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, string(v.At)+"\n", reached)
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
}

// killSteps says of each step whether the second order is committed by then.
var killSteps = map[step]bool{
	beforeRow: false, beforeOrder: false, afterOrder: false, afterPrepare: false, beforeCommit: false,
	afterCommit: true, beforeDelete: true,
}

func ordersAfter(s step) int {
	if killSteps[s] {
		return 2
	}
	return 1
}

func TestKillAtEachStep(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, r *rig) {
		t.Parallel()
		dir, orders := t.TempDir(), 0
		for at := range killSteps {
			victim{Database: r.Database, Dir: dir, At: at}.kill(t)
			orders += ordersAfter(at)
			b := openBroker(t, dir)
			p := r.producer(b)
			r.requireOrders(b, orders)
			require.NoError(t, errors.Join(p.Close(), b.Close()))
		}
		r.producer(openBroker(t, dir))
		r.awaitRows(0)
	})
}

func TestKillAtEachStepOfADialledProducer(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, r *rig) {
		t.Parallel()
		url, orders := serve(t, openBroker(t, t.TempDir())), 0
		for at := range killSteps {
			victim{Database: r.Database, URL: url, At: at}.kill(t)
			orders += ordersAfter(at)
		}
		b, err := dial(t.Context(), url)
		require.NoError(t, err)
		defer b.Close()
		r.producer(b)
		r.requireOrders(b, orders)
		r.awaitRows(0)
	})
}
