package main

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/mqtest"
)

func TestFleetOfWhichATenthIsDownForDays(t *testing.T) {
	const days = 3
	endpoints := sample.Size(1000, 10_000)
	w := newWorld(t, &mqtest.Options{Timeout: time.Minute}, endpoints, 10, outage(days*day))
	for id := range days {
		for n := range endpoints {
			w.mustPublish(n, id)
		}
		w.Advance(day)
	}
	w.Advance(6 * time.Hour)
	w.RequireConsumed(group, topic)
	for n := range endpoints {
		equal(t, n, w.taken(n), []int{0, 1, 2})
		if n%10 != 0 {
			equal(t, n, w.requestsTo(n), []request{{0, 200, 0}, {1, 200, day}, {2, 200, 2 * day}})
		}
	}
}

func TestEndpointsThatHangTakeNobodysTurn(t *testing.T) {
	const hanging = 1000
	w := newWorld(t, nil, hanging+1, 10, func(n int, at time.Duration) (int, string) {
		if n < hanging && at < requestTimeout {
			return 0, ""
		}
		return http.StatusOK, ""
	})
	w.seen = make(chan struct{}, 3*hanging)
	for n := range hanging + 1 {
		w.mustPublish(n, 0)
		select {
		case <-w.seen:
		case <-time.After(time.Minute):
			t.Fatalf("endpoint %d waits for a handler\n%s", n, w.Dump())
		}
	}
	equal(t, hanging, w.requestsTo(hanging), []request{{0, 200, 0}})

	w.Elapse(requestTimeout)
	w.Advance(time.Second)
	for n := range hanging {
		equal(t, n, w.requestsTo(n), []request{{0, 0, 0}, {0, 200, requestTimeout + time.Second}})
	}
}

// Those that are down are offered more than twice the whole budget. Halfway, the process starts anew.
func TestBacklogOfFailingEndpointsLeavesRoomForTheHealthy(t *testing.T) {
	const endpoints, hours, body, share = 200, 50, 1000, 2
	w := newWorld(t, nil, endpoints, share, outage(hours*time.Hour))
	admitted := map[int][]int{}
	for hour := range hours {
		if hour == hours/2 {
			w.stop()
			w.Restart()
			w.startDispatcher()
		}
		for n := range endpoints {
			switch err := w.publish(n, hour, body); {
			case err == nil:
				admitted[n] = append(admitted[n], hour)
			case n%10 != 0 || !errors.Is(err, ErrBacklog):
				t.Fatalf("hour %d, endpoint %d: %v", hour, n, err)
			}
		}
		w.Advance(time.Hour)
	}
	equal(t, 0, admitted[0], []int{0, 1})

	w.Advance(6 * time.Hour)
	for n := range endpoints {
		w.mustPublish(n, hours) // those that are back are welcome again
	}
	w.RequireConsumed(group, topic)
	for n := range endpoints {
		equal(t, n, w.taken(n), append(admitted[n], hours))
		for _, r := range w.requestsTo(n) {
			if n%10 != 0 && r.id < hours && r.at != time.Duration(r.id)*time.Hour {
				t.Fatalf("healthy endpoint %d got event %d at %v", n, r.id, r.at)
			}
		}
	}
}

func TestEndpointThatHangsKeepsToItsShare(t *testing.T) {
	w := newWorld(t, nil, 1, 3, func(_ int, at time.Duration) (int, string) {
		if at == 0 {
			return 0, ""
		}
		return http.StatusOK, ""
	})
	for id := range 3 {
		w.mustPublish(0, id)
		w.Elapse(0)
	}
	if err := w.publish(0, 3, 0); !errors.Is(err, ErrBacklog) {
		t.Errorf("beyond its share: %v", err)
	}
	w.Elapse(requestTimeout)
	w.Advance(time.Second)
	equal(t, 0, w.taken(0), []int{0, 1, 2})
}
