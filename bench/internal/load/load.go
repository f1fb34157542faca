// Package load drives one system through one measurement, and checks what comes out of it.
//
// Every message has a sequence number and a body that follows from it, so a run fails on any
// message that is lost or altered. The loads know nothing of the systems behind [queue.Queue].
package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pocketmq/mq/bench/internal/queue"
)

// Func is one way to load a system. It opens and closes the system itself.
type Func func(ctx context.Context, p Params) (Sample, error)

// Params describes a run. Each [Func] reads the fields that concern it.
type Params struct {
	Open      queue.Opener
	Dir       string
	Config    queue.Config
	Producers int
	BodyBytes int           // at least 8, for the sequence number
	Duration  time.Duration // how long to send for; for Drain, when to give up
	Window    int64         // most messages sent but not yet handled
	Backlog   int64         // messages that Fill stores and Drain expects
	PerSecond int           // the pace of Latency
}

// withSink opens the system, runs fn and closes the system.
func (p Params) withSink(ctx context.Context, fn func(queue.Sink) error) error {
	s, err := p.Open(ctx, p.Dir, p.Config)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	err = fn(s)
	if closeErr := s.Close(); closeErr != nil {
		return errors.Join(err, fmt.Errorf("close: %w", closeErr))
	}
	return err
}

// withQueue is withSink for a load that needs delivery.
func (p Params) withQueue(ctx context.Context, fn func(queue.Queue) error) error {
	return p.withSink(ctx, func(s queue.Sink) error {
		q, ok := s.(queue.Queue)
		if !ok {
			return fmt.Errorf("%T cannot deliver messages", s)
		}
		return fn(q)
	})
}
