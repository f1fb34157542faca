package nodeclient

import (
	"encoding/json"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Config configures a client.
type Config struct {
	// Addr has to be a loopback IP address and a port.
	Addr              string
	TLS               bool
	AccessKey, Secret string
	Topics            []string
	// The rest is for consumers. Filter is a tag expression unless SQL is set.
	Group, Filter string
	SQL           bool
}

// Message is one to send, or one that a client has been given.
type Message struct {
	Topic, Body, Tag, Group string
	Keys                    []string
	Properties              map[string]string
	Delay                   time.Duration
	Priority                int

	// These are set by the client. Corrupted means that the body does not match its digest.
	ID, Handle string
	Attempt    int
	Corrupted  bool
}

// Receipt is the result of a send.
type Receipt struct{ ID, RecallHandle string }

// Verdict is a checker's answer.
type Verdict int

// The verdicts, numbered as in the protocol.
const (
	Unknown Verdict = iota
	Commit
	Rollback
)

// Client is a running client. It shuts down when its test ends. Its errors end with the protocol's code, if any.
type Client struct {
	// ID is what the client calls itself.
	ID      string
	process *Process
	serial  int64
}

func call[T any](c *Client, cmd command) (result T, err error) {
	cmd.Client = c.serial
	raw, err := c.process.call(cmd)
	if len(raw) > 0 {
		err = json.Unmarshal(raw, &result)
	}
	return result, err
}

func (c *Client) do(cmd command) error {
	_, err := call[json.RawMessage](c, cmd)
	return err
}

func (p *Process) client(tb testing.TB, kind string, cfg Config, answer func(Message) int) (c *Client, err error) {
	tb.Helper()
	addr, _ := netip.ParseAddrPort(cfg.Addr)
	require.True(tb, addr.Addr().IsLoopback(), "%q is not a loopback address", cfg.Addr)
	c = &Client{process: p, serial: p.serial.Add(1)}
	p.answerers.Store(c.serial, answer)
	c.ID, err = call[string](c, command{Op: "start", Kind: kind, Config: cfg})
	tb.Cleanup(func() {
		if err := c.Shutdown(); !p.killed.Load() || !errors.Is(err, errExited) {
			assert.NoError(tb, err)
		}
	})
	return c, err
}

// Shutdown stops the client gracefully. Repeating it is harmless.
func (c *Client) Shutdown() error { return c.do(command{Op: "shutdown"}) }

// Producer is the client's Producer.
type Producer struct{ *Client }

// Producer starts one. Without a checker, it answers every check with Unknown.
func (p *Process) Producer(tb testing.TB, cfg Config, checker func(Message) Verdict) Producer {
	tb.Helper()
	producer, err := p.TryProducer(tb, cfg, checker)
	require.NoError(tb, err)
	return producer
}

// TryProducer is Producer for a start that may fail.
func (p *Process) TryProducer(tb testing.TB, cfg Config, checker func(Message) Verdict) (Producer, error) {
	tb.Helper()
	c, err := p.client(tb, "producer", cfg, func(m Message) int {
		if checker == nil {
			return int(Unknown)
		}
		return int(checker(m))
	})
	return Producer{c}, err
}

// Send sends a message.
func (p Producer) Send(m Message) (Receipt, error) {
	return call[Receipt](p.Client, command{Op: "send", Message: m})
}

// Prepare begins a transaction, and sends a message in it.
func (p Producer) Prepare(m Message) (Receipt, error) {
	return call[Receipt](p.Client, command{Op: "prepare", Message: m})
}

// Commit commits what was prepared.
func (p Producer) Commit(r Receipt) error { return p.do(command{Op: "commit", Handle: r.ID}) }

// Rollback rolls back what was prepared.
func (p Producer) Rollback(r Receipt) error { return p.do(command{Op: "rollback", Handle: r.ID}) }

// Recall recalls a delayed message, and returns its ID.
func (p Producer) Recall(topic string, r Receipt) (string, error) {
	return call[string](p.Client, command{Op: "recall", Message: Message{Topic: topic}, Handle: r.RecallHandle})
}

// SimpleConsumer is the client's SimpleConsumer.
type SimpleConsumer struct{ *Client }

// SimpleConsumer starts one, whose polls last 50 ms.
func (p *Process) SimpleConsumer(tb testing.TB, cfg Config) SimpleConsumer {
	tb.Helper()
	c, err := p.client(tb, "simple", cfg, nil)
	require.NoError(tb, err)
	return SimpleConsumer{c}
}

// Receive polls once.
func (c SimpleConsumer) Receive(limit int, invisible time.Duration) ([]Message, error) {
	return call[[]Message](c.Client, command{Op: "receive", Max: limit, Invisible: invisible})
}

// Ack acks a message.
func (c SimpleConsumer) Ack(m Message) error { return c.do(command{Op: "ack", Handle: m.Handle}) }

// ChangeInvisible changes a message's lease.
func (c SimpleConsumer) ChangeInvisible(m Message, d time.Duration) error {
	return c.do(command{Op: "change", Handle: m.Handle, Invisible: d})
}

// PushConsumer starts one, which first polls a second later. The listener reports success, and runs concurrently.
func (p *Process) PushConsumer(tb testing.TB, cfg Config, listener func(Message) bool) *Client {
	tb.Helper()
	c, err := p.client(tb, "push", cfg, func(m Message) int {
		if listener(m) {
			return 1
		}
		return 0
	})
	require.NoError(tb, err)
	return c
}
