//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pocketmq/mq"
)

// compareBacklogs measures the small backlog before and after the large one, since it is over so quickly.
func compareBacklogs(ctx context.Context) error {
	var send, drained, open [2][]float64
	var peak float64
	for _, large := range []int{0, 0, 1, 0} {
		r, err := inTempDir(ctx, *small*(1+9*large), "fill", "drain")
		if err != nil {
			return err
		}
		send[large] = append(send[large], r[0].Rate)
		drained[large] = append(drained[large], r[1].Rate)
		open[large] = append(open[large], r[1].Open.Seconds()*1000)
		peak = max(peak, r[0].PeakMiB, r[1].PeakMiB)
	}
	compare := func(what, unit string, figures [2][]float64, within func(ratio float64) bool) {
		before, after := slices.Sorted(slices.Values(figures[0]))[1], figures[1][0]
		printFigure(what, within(after/before), "%.2f× (%.0f against %.0f %s)", after/before, after, before, unit)
	}
	compare("ten times the backlog: send rate, within 20%", "msg/s", send, func(r float64) bool { return r >= 0.8 })
	compare("ten times the backlog: drain rate, within 20%", "msg/s", drained, func(r float64) bool { return r >= 0.8 })
	compare("ten times the backlog: reopening, within 2×", "ms", open, func(r float64) bool { return r <= 2 })
	printFigure("ten times the backlog: under 256 MiB", peak < 256, "%.0f MiB", peak)
	return nil
}

// sendAll sends n messages in batches of 100, as shape leaves them.
func sendAll(ctx context.Context, b *mq.Broker, n int, shape func(i int, m *mq.Message)) error {
	p, bodies, batch := b.NewProducer(nil), make([]byte, 100*bodyBytes), make([]mq.Message, 100)
	_, _ = rand.Read(bodies) // never fails
	for sent := 0; sent < n; sent += len(batch) {
		batch = batch[:min(len(batch), n-sent)]
		for i := range batch {
			batch[i] = mq.Message{Topic: topic, Body: bodies[i*bodyBytes:][:bodyBytes]}
			shape(sent+i, &batch[i])
		}
		if _, err := p.SendBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func fill(ctx context.Context, b *mq.Broker, t task) (result, error) {
	if err := b.Subscribe(ctx, group, mq.Subscription{Topic: topic}); err != nil {
		return result{}, err
	}
	began := time.Now()
	err := sendAll(ctx, b, t.Count, func(int, *mq.Message) {})
	return result{Rate: float64(t.Count) / time.Since(began).Seconds()}, err
}

func drain(ctx context.Context, b *mq.Broker, t task) (result, error) {
	c, err := b.NewPushConsumer(ctx, group, mq.Subscription{Topic: topic}, nil)
	if err != nil {
		return result{}, err
	}
	running, stop := context.WithTimeout(ctx, time.Minute+time.Duration(t.Count)*50*time.Microsecond)
	defer stop()
	var handled atomic.Int64
	began := time.Now()
	err = c.Run(running, func(context.Context, *mq.Delivery) error {
		if handled.Add(1) == int64(t.Count) {
			stop()
		}
		return nil
	})
	left, backlogErr := b.Backlog(ctx, group, topic)
	err = errors.Join(err, backlogErr)
	if err == nil && (left != mq.Backlog{} || handled.Load() != int64(t.Count)) {
		err = fmt.Errorf("%d of %d messages arrived, and the backlog is %+v", handled.Load(), t.Count, left)
	}
	return result{Rate: float64(t.Count) / time.Since(began).Seconds()}, err
}
