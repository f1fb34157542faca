package main

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqtest"
)

func TestTooManyRequestsPausesTheEndpointForAsLongAsItAsks(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for retryAfter, want := range map[string]time.Duration{
		"120":                           2 * time.Minute,
		"Tue, 01 Jan 2030 03:00:00 GMT": 3 * time.Hour,
		"Mon, 31 Dec 2029 00:00:00 GMT": minPause,
		"0":                             minPause,
		"99999999999999999999":          maxPause,
		"":                              defaultPause,
		"-5":                            defaultPause,
	} {
		t.Run(retryAfter, func(t *testing.T) {
			w := newWorld(t, &mqtest.Options{Start: start}, 1, 10, func(_ int, at time.Duration) (int, string) {
				if at == 0 {
					return http.StatusTooManyRequests, retryAfter
				}
				return http.StatusOK, ""
			})
			w.mustPublish(0, 1, 2)
			w.Advance(2 * day)
			equal(t, 0, w.requestsTo(0), []request{{1, 429, 0}, {1, 200, want}, {2, 200, want}})
		})
	}
}

func TestGoneEndpointGetsADeadLetterAndNoMoreEvents(t *testing.T) {
	w := newWorld(t, nil, 1, 10, always(http.StatusGone))
	w.mustPublish(0, 1)
	w.Advance(day)
	equal(t, 0, w.requestsTo(0), []request{{1, 410, 0}})
	w.RequireDeadLetter(group, mq.Message{Properties: map[string]string{idHeader: "1"}})
	if err := w.publish(0, 2, 0); !errors.Is(err, ErrGone) {
		t.Fatalf("an event for an endpoint that is gone: %v", err)
	}
}

func TestEventIsGivenUpAfterAWeek(t *testing.T) {
	for status, attempts := range map[int]int{http.StatusTooManyRequests: 1, http.StatusInternalServerError: 33, http.StatusTemporaryRedirect: 33} {
		w := newWorld(t, nil, 1, 10, func(int, time.Duration) (int, string) { return status, "3600" })
		w.mustPublish(0, 1)
		w.Advance(giveUpAfter - 1)
		if len(w.DeadLetters(group)) > 0 {
			t.Fatalf("%d: given up early\n%s", status, w.Dump())
		}
		w.Advance(6 * time.Hour)
		if got := w.RequireDeadLetter(group, mq.Message{Topic: topic}).Dead.Attempts; got != attempts {
			t.Errorf("%d: given up at attempt %d, want %d", status, got, attempts)
		}
		equal(t, 999, w.requestsTo(999), nil) // where the redirect points
	}
}

func TestPublishCanBeRepeatedAfterAnyFailure(t *testing.T) {
	w := newWorld(t, nil, 1, 10, always(http.StatusOK))
	w.FailSend(topic, nil)
	if err := w.publish(0, 9, 1000); !errors.Is(err, mq.ErrUnavailable) {
		t.Fatal(err)
	}
	for id, fault := range []func(){func() { w.FailSend(topic, mq.ErrOutcomeUnknown) }, func() { w.LoseSendReply(topic) }} {
		fault()
		if err := w.publish(0, id, 1000); !errors.Is(err, mq.ErrOutcomeUnknown) {
			t.Fatal(err)
		}
		for range 2 {
			if err := w.publish(0, id, 1000); err != nil {
				t.Fatal(err)
			}
			w.WaitIdle()
		}
	}
	equal(t, 0, w.taken(0), []int{0, 1})
}

func TestEventWithoutAnIDOrAnHTTPURLIsRefused(t *testing.T) {
	w := newWorld(t, nil, 1, 10, always(http.StatusOK))
	for _, e := range []Event{{ID: "1"}, {ID: "1", Endpoint: "ftp://hooks.invalid"}, {ID: "1", Endpoint: "https://%"}, {Endpoint: "https://hooks.invalid"}} {
		if err := w.dispatcher.Publish(t.Context(), e); !errors.Is(err, mq.ErrInvalid) {
			t.Errorf("%v: %v", e, err)
		}
	}
}

func TestLimitsThatCannotBeKeptAreRefused(t *testing.T) {
	w := newWorld(t, nil, 1, 10, always(http.StatusOK))
	if err := w.publish(0, 1, eventBytes); !errors.Is(err, mq.ErrTooLarge) {
		t.Errorf("a large event: %v", err)
	}
	for _, cfg := range []Config{{}, {Endpoints: 2, MaxBytes: 199, MaxEventBytes: 100}} {
		if _, err := NewDispatcher(t.Context(), w.Broker.Broker, cfg); !errors.Is(err, mq.ErrInvalid) {
			t.Errorf("%v: %v", cfg, err)
		}
	}
}

func TestRemoveDropsTheEventsOfOneEndpoint(t *testing.T) {
	w := newWorld(t, nil, 2, 10, outage(time.Hour))
	w.mustPublish(0, 1, 2)
	w.mustPublish(10, 1, 2)
	w.WaitIdle()
	if err := w.dispatcher.Remove(t.Context(), ""); !errors.Is(err, mq.ErrInvalid) {
		t.Fatalf("without an endpoint: %v", err)
	}
	if err := w.dispatcher.Remove(t.Context(), endpoint(0)); err != nil {
		t.Fatal(err)
	}
	w.mustPublish(0, 3)
	w.Advance(day)
	equal(t, 0, w.taken(0), []int{3})
	equal(t, 10, w.taken(10), []int{1, 2})
}

func TestLostAckRepeatsAnEventInItsPlace(t *testing.T) {
	w := newWorld(t, nil, 1, 10, always(http.StatusOK))
	w.LoseAck(group)
	w.mustPublish(0, 1, 2)
	w.RequireConsumed(group, topic)
	equal(t, 0, w.taken(0), []int{1, 1, 2})
}

func TestChaosAndRestartsLoseNothingAndKeepTheOrder(t *testing.T) {
	const endpoints = 100
	w := newWorld(t, &mqtest.Options{Chaos: 0.3}, endpoints, 10, outage(3*time.Hour))
	for id := range 5 {
		for n := range endpoints {
			w.mustPublish(n, id)
		}
		w.Advance(time.Hour)
		w.Restart()
	}
	w.Advance(day)
	w.RequireConsumed(group, topic)
	repeats := 0
	for n := range endpoints {
		repeats += len(w.taken(n)) - 5
		equal(t, n, slices.Compact(w.taken(n)), []int{0, 1, 2, 3, 4})
	}
	if repeats == 0 {
		t.Error("chaos has repeated nothing")
	}
}

func TestDemonstration(t *testing.T) {
	var out strings.Builder
	if err := demonstrate(&out); err != nil || !strings.HasSuffix(out.String(), "9 delivered, 3 dead letters\n") {
		t.Fatalf("%v\n%s", err, &out)
	}
}
