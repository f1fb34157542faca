package suite_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
)

func tagged(expr string) mq.Subscription { return mq.Subscription{Topic: topic, Filter: mq.Tags(expr)} }

// sendTagged stores one message for each tag, with the tag as its body.
func (r *rig) sendTagged(tags ...string) {
	r.t.Helper()
	r.sendMessages(each(tags, func(tag string) mq.Message { return mq.Message{Topic: topic, Tag: tag, Body: []byte(tag)} })...)
}

func TestTagFilters(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		all := []string{"paid", "Paid", "paid late", "shipped", ""}
		r.sendTagged(all...)
		for expr, want := range map[string][]string{
			"":                          all,
			" * ":                       all,
			"paid":                      {"paid"},
			"shipped||paid":             {"paid", "shipped"},
			" paid late || || Paid":     {"Paid", "paid late"},
			"pa*":                       nil,
			strings.Repeat("x", 16<<10): nil,
		} {
			require.Equal(t, want, bodies(r.simpleIn(group, tagged(expr)).drain()), "%.40q", expr)
			require.NoError(t, r.DeleteConsumerGroup(t.Context(), group))
		}
	})
}

func TestBadTagFilterChangesNothing(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simpleIn(group, tagged("paid"))
		for expr, want := range map[string]error{
			"||":                          mq.ErrInvalid,
			"paid | shipped":              mq.ErrInvalid,
			strings.Repeat("x", 16<<10+1): mq.ErrTooLarge,
		} {
			require.ErrorIs(t, errorOf(r.NewSimpleConsumer(t.Context(), "new", tagged(expr), nil)), want, "%.40q", expr)
			require.ErrorIs(t, c.Subscribe(t.Context(), tagged(expr)), want, "%.40q", expr)
		}
		require.Equal(t, []string{group}, r.groupNames())
		require.Equal(t, "paid", r.groupSnapshot().Subscriptions[0].Filter.String())
	})
}

func TestUnrelatedFiltersInOneGroupConflict(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		c := r.simpleIn(group, tagged("a || c"))
		sameFilter := r.simpleIn(group, tagged("c||a||a"))
		for _, err := range []error{
			errorOf(r.NewSimpleConsumer(t.Context(), group, tagged("b"), nil)),
			errorOf(r.NewPushConsumer(t.Context(), group, tagged("b"), nil)),
			sameFilter.Subscribe(t.Context(), tagged("b")),
		} {
			require.ErrorIs(t, err, mq.ErrConflict)
			require.ErrorContains(t, err, "a || c")
			require.ErrorContains(t, err, "a group of its own")
		}

		r.sendTagged("a")
		r.sendTagged(slices.Repeat([]string{"b"}, 1000)...)
		require.Equal(t, mq.Backlog{Ready: 1}, r.backlog())
		require.Equal(t, []string{"a"}, bodies(c.drain()))
		require.Zero(t, r.backlog())
	})
}

func TestNewFilterAppliesFromTheCursorOn(t *testing.T) {
	suiteEach(t, map[string]func(old simple) simple{
		"on the only consumer": func(c simple) simple {
			require.NoError(c.rig.t, c.Subscribe(c.rig.t.Context(), tagged("b1 || b2")))
			return c
		},
		"after the others closed": func(c simple) simple {
			require.NoError(c.rig.t, c.Close())
			return c.rig.simpleIn(group, tagged("b1 || b2"))
		},
		"after a restart": func(c simple) simple {
			c.rig.restart()
			return c.rig.simpleIn(group, tagged("b1 || b2"))
		},
	}, func(t *testing.T, r *rig, replace func(simple) simple) {
		r.sendTagged("b1", "a")
		c := r.simpleIn(group, tagged("a"))
		held := c.next()
		r.sendTagged("a", "b2")

		c = replace(c)
		require.Equal(t, mq.Backlog{Ready: 1, InFlight: 1}, r.backlog())
		c.nack(held, mq.RetryAfter(0, errBoom))
		require.Equal(t, []string{"b2#1"}, tries(c.drain()))
		require.Equal(t, []string{"a"}, bodies(r.deadLetters()), "what was under way is not dropped")
		r.redriven()
		require.Equal(t, []string{"a#1"}, tries(c.drain()))
		require.Equal(t, "b1 || b2", r.groupSnapshot().Subscriptions[0].Filter.String())
	})
}

func TestFilteredMessageNeitherBlocksItsGroupNorEndsAWait(t *testing.T) {
	suite(t, func(t *testing.T, r *rig) {
		poll := r.simpleIn(group, tagged("paid")).longPoll(mq.ReceiveOptions{})
		r.send("A:1")
		require.True(t, poll.waiting())
		paid := msg("A:2")
		paid.Tag = "paid"
		r.sendMessages(paid)
		require.Equal(t, []string{"A:2#1"}, poll.tries())
	})
}
