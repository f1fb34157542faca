//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

const soakProducers, soakWindow = 8, 20_000

// tenth is the figures of one tenth of the soak.
type tenth struct {
	Rate, ResidentMiB, HeldMiB float64
	P99                        time.Duration
	Messages, Written          int64
}

func soak(ctx context.Context) error {
	r, err := inTempDir(ctx, 0, "soak")
	if err != nil {
		return err
	}
	second, last := r[0].Tenths[1], r[0].Tenths[9]
	var messages, written int64
	for _, t := range r[0].Tenths {
		messages += t.Messages
		written += t.Written
	}
	amplification := float64(written) / float64(messages*bodyBytes)
	if second.P99 == 0 || last.P99 == 0 {
		return errors.New("too few messages arrived in the second or the last tenth to compare them")
	}
	printFigure("soak, last tenth against second: rate, within 20%", last.Rate >= 0.8*second.Rate, "%.0f against %.0f msg/s", last.Rate, second.Rate)
	printFigure("soak, last tenth against second: p99, within 2×", last.P99 <= 2*second.P99, "%v against %v", last.P99, second.P99)
	printFigure("soak, last tenth against second: memory, within 20%", last.ResidentMiB <= 1.2*second.ResidentMiB, "%.0f against %.0f MiB", last.ResidentMiB, second.ResidentMiB)
	sentMiB := float64(messages*bodyBytes) / (1 << 20)
	printFigure("soak: retention passes the stuck message", last.HeldMiB < sentMiB/2, "%.0f of %.0f MiB held", last.HeldMiB, sentMiB)
	if amplification < 1 {
		return fmt.Errorf("the kernel counted fewer bytes written than were sent: is %s on a disk? Set TMPDIR", os.TempDir())
	}
	printFigure("soak: write amplification, at most 2.5", amplification <= 2.5, "%.2f over %d messages", amplification, messages)
	return nil
}

// meter counts messages, and samples their time from send to handler.
type meter struct {
	epoch         time.Time
	sent, handled atomic.Int64
	mu            sync.Mutex
	latencies     []time.Duration
}

// handle never returns from the message without a body.
func (m *meter) handle(ctx context.Context, d *mq.Delivery) error {
	if len(d.Body) == 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	if m.handled.Add(1)%256 == 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.latencies = append(m.latencies, time.Since(m.epoch)-time.Duration(binary.LittleEndian.Uint64(d.Body)))
	}
	return nil
}

func (m *meter) p99() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	slices.Sort(m.latencies)
	if len(m.latencies) == 0 {
		return 0
	}
	p99 := m.latencies[len(m.latencies)*99/100]
	m.latencies = m.latencies[:0]
	return p99
}

func (m *meter) produce(ctx context.Context, p *mq.Producer, stop *atomic.Bool) error {
	body := make([]byte, bodyBytes)
	_, _ = rand.Read(body) // never fails
	for !stop.Load() {
		if m.sent.Load()-m.handled.Load() > soakWindow {
			time.Sleep(time.Millisecond)
			continue
		}
		binary.LittleEndian.PutUint64(body, uint64(time.Since(m.epoch)))
		if _, err := p.Send(ctx, mq.Message{Topic: topic, Body: body}); err != nil {
			return err
		}
		m.sent.Add(1)
	}
	return nil
}

// steadyLoad sends as fast as it can, with a retention of a twentieth of its time and its first message stuck.
func steadyLoad(ctx context.Context, b *mq.Broker, _ task) (r result, err error) {
	p := b.NewProducer(nil)
	_, declareErr := b.DeclareTopic(ctx, topic, &mq.TopicConfig{Retention: *soakTime / 20})
	stuck, sendErr := p.Send(ctx, mq.Message{Topic: topic})
	c, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, &mq.PushOptions{HandlerTimeout: -1})
	err = errors.Join(declareErr, sendErr, err)
	if err != nil {
		return r, err
	}
	m := &meter{epoch: time.Now()}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() { fail(c.Run(ctx, m.handle)) }()
	var stop atomic.Bool
	var producers sync.WaitGroup
	for range soakProducers {
		producers.Go(func() {
			if err := m.produce(ctx, p, &stop); err != nil {
				fail(err)
			}
		})
	}
	for i := 0; i < 10 && err == nil; i++ {
		var t tenth
		t, err = m.measure(ctx, b)
		r.Tenths = append(r.Tenths, t)
		log.Printf("soak %2d/10: %7.0f msg/s, p99 %8v, %3.0f MiB resident, %5.0f MiB of messages held", i+1, t.Rate, t.P99.Round(time.Microsecond), t.ResidentMiB, t.HeldMiB)
	}
	stop.Store(true)
	producers.Wait()
	for i := 0; i < 1000 && m.handled.Load() < m.sent.Load(); i++ {
		time.Sleep(10 * time.Millisecond)
	}
	if err == nil {
		err = m.checkEnd(ctx, b, stuck.ID)
	}
	return r, err
}

// checkEnd fails unless all messages have arrived, and the stuck one is still stored and unacked.
func (m *meter) checkEnd(ctx context.Context, b *mq.Broker, stuck mq.MessageID) error {
	if m.handled.Load() != m.sent.Load() {
		return fmt.Errorf("%d of %d messages arrived", m.handled.Load(), m.sent.Load())
	}
	if _, err := b.FindByID(ctx, topic, stuck); err != nil {
		return fmt.Errorf("the stuck message: %w", err)
	}
	left, err := b.Backlog(ctx, group, topic)
	if err == nil && (left.InFlight == 0 || left.Ready+left.Retrying > 0) {
		err = fmt.Errorf("the backlog should be the stuck message, but is %+v", left)
	}
	return err
}

func (m *meter) measure(ctx context.Context, b *mq.Broker) (t tenth, err error) {
	began, handled, written := time.Now(), m.handled.Load(), writtenBytes()
	const samples = 20 // of the memory, which swings with each garbage collection
	for range samples {
		select {
		case <-time.After(*soakTime / 10 / samples):
		case <-ctx.Done():
			return t, context.Cause(ctx)
		}
		resident, err := residentMiB()
		t.ResidentMiB += resident / samples
		if err != nil {
			return t, err
		}
	}
	t.Messages, t.Written, t.P99 = m.handled.Load()-handled, writtenBytes()-written, m.p99()
	t.Rate = float64(t.Messages) / time.Since(began).Seconds()
	stats, err := b.Stats(ctx)
	if err == nil {
		t.HeldMiB = float64(stats.Topics[0].Bytes) / (1 << 20)
	}
	return t, err
}
