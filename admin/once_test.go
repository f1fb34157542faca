package admin_test

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/internal/backend"
)

var nonceInput = regexp.MustCompile(`name="nonce" value="([^"]+)`)

// fill opens an action's form, and returns its nonce beside some other values.
func (r *fixture) fill(target, values string) string {
	r.t.Helper()
	return "nonce=" + url.QueryEscape(captures(nonceInput, r.get(target))[0]) + "&" + values
}

// submit returns where a form leads.
func (r *fixture) submit(target, form string) string {
	r.t.Helper()
	w := r.serve(request(http.MethodPost, target, form))
	require.Equal(r.t, http.StatusSeeOther, w.Code, textOf(w.Body.String()))
	return w.Header().Get("Location")
}

func TestAFormThatIsSubmittedAgainChangesNothing(t *testing.T) {
	const of = "?group=billing&topic=orders"
	for target, values := range map[string]string{
		"send" + of: "body=x", "run?schedule=nightly": "", "redrive?group=billing&all=true": "", "skip" + of: "", "reset" + of: "to=earliest",
		"pause" + of: "", "resize" + of: "queues=2",
	} {
		t.Run(target, func(t *testing.T) {
			r, ctx := newFixture(t, writes), t.Context()
			_, err := r.DeclareSchedule(ctx, "nightly", mq.ScheduleConfig{Cron: "@daily", Message: mq.Message{Topic: "orders"}})
			require.NoError(t, err)
			r.send(mq.Message{Topic: "orders"})
			r.giveUp("no")
			form := r.fill(target, values)
			first := r.submit(target, form)

			require.NoError(t, r.Resume(ctx, "billing", "orders"))
			_, err = r.DeclareTopic(ctx, "orders", &mq.TopicConfig{Queues: 8})
			require.NoError(t, err)
			r.send(mq.Message{Topic: "orders"})
			r.giveUp("again")
			r.send(mq.Message{Topic: "orders"})
			before := r.Dump()
			require.Equal(t, first, r.submit(target, form))
			require.Equal(t, before, r.Dump())
			require.Contains(t, r.read("topic?topic=orders"), "Queues 8")
		})
	}
}

func TestAnEditedOrAFreshFormIsANewAction(t *testing.T) {
	const target = "send?topic=orders"
	r := newFixture(t, writes)
	r.send(mq.Message{Topic: "orders"})
	form := r.fill(target, "body=x")
	r.submit(target, form)
	r.submit(target, form+"y")
	r.submit(target, r.fill(target, "body=x"))
	require.Len(t, r.Sent("orders"), 4)
}

func TestASendIsStoredOnceThroughTwoDashboards(t *testing.T) {
	const target = "send?topic=orders"
	r := newFixture(t, writes)
	r.send(mq.Message{Topic: "orders"})
	form := r.fill(target, "body=x")
	first := r.submit(target, form)
	r.restart()
	require.Equal(t, first, r.submit(target, form))
	require.Len(t, r.Sent("orders"), 2)
}

func (r *fixture) restart() {
	var err error
	r.handler, err = admin.NewHandler(r.Broker.Broker, writes)
	require.NoError(r.t, err)
}

func TestAFormThatMayHaveBeenForgottenIsRefused(t *testing.T) {
	const target = "skip?group=billing&topic=orders"
	for name, forget := range map[string]func(*fixture){
		"restart": (*fixture).restart,
		"many forms": func(r *fixture) {
			form := r.fill("resume?group=billing&topic=orders", "")
			for range 4096 {
				form += "x"
				r.submit("resume?group=billing&topic=orders", form)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, writes)
			r.Drain("billing", "orders", ack)
			form := r.fill(target, "")
			r.submit(target, form)
			r.Advance(time.Second)
			forget(r)
			r.send(mq.Message{Topic: "orders"})
			refused := r.serve(request(http.MethodPost, target, form))
			require.Equal(t, http.StatusConflict, refused.Code)
			require.Contains(t, r.read("group?group=billing"), "Backlog 1 ")
			r.submit(target, "nonce="+captures(nonceInput, refused.Body.String())[0])
			require.Contains(t, r.read("group?group=billing"), "Backlog 0 ")
		})
	}
}

// slowRuns is a backend that takes a second to run a schedule.
type slowRuns struct{ backend.Backend }

func (s slowRuns) RunSchedule(ctx context.Context, name string) (backend.Sent, error) {
	select {
	case <-time.After(time.Second):
		return s.Backend.RunSchedule(ctx, name)
	case <-ctx.Done():
		return backend.Sent{}, ctx.Err()
	}
}

func TestASecondClickGetsTheResultOfTheRequestThatItAbandons(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const target = "run?schedule=nightly"
		r := newWrappedFixture(t, func(b backend.Backend) backend.Backend { return slowRuns{b} })
		_, err := r.DeclareSchedule(t.Context(), "nightly", mq.ScheduleConfig{Cron: "@daily", Message: mq.Message{Topic: "reports"}})
		require.NoError(t, err)

		form := r.fill(target, "")
		first, abandon := context.WithCancel(t.Context())
		go r.serve(request(http.MethodPost, target, form).WithContext(first))
		synctest.Wait()
		abandon()
		r.submit(target, form)
		require.Len(t, r.Sent("reports"), 1)
	})
}
