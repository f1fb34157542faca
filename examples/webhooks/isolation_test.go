package main

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/pocketmq/mq/mqtest"
)

func TestFleetOfWhichATenthIsDownForDays(t *testing.T) {
	const endpoints, days = fleet, 3
	w := newWorld(t, &mqtest.Options{Timeout: time.Minute}, endpoints, 8<<20, outage(days*day))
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
	w := newWorld(t, nil, hanging+1, 8<<20, func(n int, at time.Duration) (int, string) {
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

// Those that are down are offered twice the whole budget. Halfway, the process starts anew.
func TestBacklogOfFailingEndpointsLeavesRoomForTheHealthy(t *testing.T) {
	const endpoints, hours, body, budget = 200, 50, 1000, 512 << 10
	w := newWorld(t, nil, endpoints, budget, outage(hours*time.Hour))
	admitted, held := map[int][]int{}, 0
	for hour := range hours {
		if hour == hours/2 {
			w.stop()
			w.Restart()
			w.startDispatcher()
		}
		for n := range endpoints {
			switch err := w.publish(n, hour, body); {
			case err == nil:
				if admitted[n] = append(admitted[n], hour); n%10 == 0 {
					held += body
				}
			case n%10 != 0 || !errors.Is(err, ErrBacklog):
				t.Fatalf("hour %d, endpoint %d: %v", hour, n, err)
			}
		}
		w.Advance(time.Hour)
	}
	if held < budget*4/10 || held > budget/2 {
		t.Errorf("the failing endpoints hold %d bytes, which should be nearly half of %d", held, budget)
	}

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

func TestOneEndpointCannotTakeTheShareOfAllThatFail(t *testing.T) {
	w := newWorld(t, nil, 2, 160_000, always(http.StatusServiceUnavailable))
	w.mustPublish(0, 0)
	w.mustPublish(1, 0)
	w.WaitIdle()
	if err := errors.Join(w.publish(0, 1, 9000), w.publish(1, 1, 9000)); err != nil {
		t.Fatal(err)
	}
	if err := w.publish(0, 2, 1000); !errors.Is(err, ErrBacklog) {
		t.Fatalf("beyond a sixteenth of the budget: %v", err)
	}
}
