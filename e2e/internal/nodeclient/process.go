// Package nodeclient lets a Go test command RocketMQ's official client for Node, which runs in a child process.
//
// Tests skip unless Node is on the PATH and "npm ci" has been run in this directory. .ci/with-node does both.
package nodeclient

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// callTime is how long any command may take.
const callTime = 30 * time.Second

func dir() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(file)
}

// PackageDir returns where the npm package is installed, or skips the test.
func PackageDir(tb testing.TB) string {
	tb.Helper()
	path := filepath.Join(dir(), "node_modules", "rocketmq-client-nodejs")
	_, noNode := exec.LookPath("node")
	_, noPackage := os.Stat(path)
	if err := errors.Join(noNode, noPackage); os.Getenv("POCKETMQ_TEST_REQUIRE_NODE") != "" {
		require.NoError(tb, err)
	} else if err != nil {
		tb.Skipf("run this under .ci/with-node: %v", err)
	}
	return path
}

// Process is a Node process, which can run many clients.
type Process struct {
	cmd       *exec.Cmd
	exited    chan struct{}
	serial    atomic.Int64
	killed    atomic.Bool
	calls     sync.Map // of chan reply, by call
	answerers sync.Map // of func(Message) int, by client

	mu    sync.Mutex
	stdin *json.Encoder
}

type command struct {
	Op                     string
	Call, Client, Question int64
	Kind, Handle           string
	Config                 Config
	Message                Message
	Answer, Max            int
	Invisible              time.Duration
}

// reply is the result of a call, or a question from a client.
type reply struct {
	Call, Client, Question int64
	Result                 json.RawMessage
	Error                  string
	Message                Message
}

var shared = sync.OnceValues(func() (*Process, error) { return start(nil) })

// Shared returns the one process for all tests that need none of their own. It ends with the test binary.
func Shared(tb testing.TB) *Process {
	tb.Helper()
	PackageDir(tb)
	p, err := shared()
	require.NoError(tb, err)
	return p
}

// Start starts a process for one test, with environment variables in the form NAME=value.
func Start(tb testing.TB, env ...string) *Process {
	tb.Helper()
	PackageDir(tb)
	p, err := start(env)
	require.NoError(tb, err)
	tb.Cleanup(p.Kill)
	return p
}

func start(env []string) (*Process, error) {
	p := &Process{cmd: exec.Command("node", "--no-deprecation", filepath.Join(dir(), "driver.js")), exited: make(chan struct{})}
	// It inherits no proxy. An ordered push consumer logs under the home directory, whatever its options say.
	p.cmd.Env = append([]string{"HOME=" + filepath.Join(dir(), "node_modules", ".cache")}, env...)
	p.cmd.Stderr = os.Stderr
	stdin, inErr := p.cmd.StdinPipe()
	stdout, outErr := p.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, p.cmd.Start()); err != nil {
		return nil, err
	}
	p.stdin = json.NewEncoder(stdin)
	go func() {
		defer close(p.exited)
		p.read(json.NewDecoder(bufio.NewReader(stdout)))
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	}()
	return p, nil
}

func (p *Process) read(stdout *json.Decoder) {
	for {
		var r reply
		if stdout.Decode(&r) != nil {
			return
		}
		if waiting, ok := p.calls.LoadAndDelete(r.Call); ok {
			waiting.(chan reply) <- r
		} else if answer, ok := p.answerers.Load(r.Client); ok {
			go func() {
				_, _ = p.call(command{Op: "answer", Question: r.Question, Answer: answer.(func(Message) int)(r.Message)})
			}()
		}
	}
}

// Kill ends the process as a crash would.
func (p *Process) Kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill()
	<-p.exited
}

var errExited = errors.New("the Node process has exited")

func (p *Process) call(c command) (json.RawMessage, error) {
	replied := make(chan reply, 1)
	c.Call = p.serial.Add(1)
	p.calls.Store(c.Call, replied)
	p.mu.Lock()
	err := p.stdin.Encode(c)
	p.mu.Unlock()
	if err != nil {
		return nil, errors.Join(errExited, err)
	}
	select {
	case r := <-replied:
		if r.Error != "" {
			return nil, fmt.Errorf("%s: %s", c.Op, r.Error)
		}
		return r.Result, nil
	case <-p.exited:
		return nil, errExited
	case <-time.After(callTime):
		return nil, fmt.Errorf("%s has not returned after %v", c.Op, callTime)
	}
}
