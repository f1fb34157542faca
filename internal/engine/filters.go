package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/filter"
	"github.com/pocketmq/mq/internal/topiclog"
)

// In a rolling deploy a group's consumers have several filters. The subscription then wants what any of them matches,
// and gives each message to a consumer whose own filter does.

const (
	maxFilters = 8
	// filterGrace is how long a filter stays in force without a consumer, beside one that has some. That lets a new
	// version crash and start again.
	filterGrace = int64(10 * time.Minute)
)

// memberFilter is a filter as it was given, and compiled.
type memberFilter struct {
	source backend.Filter
	filter.Filter
}

// filterSet is the filters that are in force in a subscription.
type filterSet struct {
	list     []filterInForce // oldest first
	compiled filter.Set      // the same
	alarm    alarm           // ends a grace
}

type filterInForce struct {
	memberFilter
	until int64 // when its grace ends, or zero if that has not begun
}

func loadFilters(def *subscriptionDef) (list []filterInForce, err error) {
	for _, source := range append(slices.Clone(def.OlderFilters), def.Filter) {
		f, err := compile(source)
		if err != nil {
			return nil, err
		}
		list = append(list, filterInForce{memberFilter: memberFilter{source, f}})
	}
	return list, nil
}

func (fs *filterSet) set(list []filterInForce) {
	fs.list, fs.compiled = list, nil
	for _, f := range list {
		fs.compiled = append(fs.compiled, f.Filter)
	}
}

func (fs *filterSet) sources() (sources []backend.Filter) {
	for _, f := range fs.list {
		sources = append(sources, f.source)
	}
	return sources
}

// checkFilter returns why a consumer cannot read with a filter beside the subscription's others, or nil.
func (s *subscription) checkFilter(c *consumer, f filter.Filter) error {
	if s.filters.compiled.Index(f) >= 0 {
		return nil
	}
	inUse := map[string]bool{}
	for _, m := range s.members {
		if m.consumer == c {
			continue
		}
		inUse[m.filter.Canonical] = true
		if !filter.Related(f, m.filter.Filter) {
			return fmt.Errorf("%w: another consumer of group %q reads topic %q with the unrelated filter %.80q; "+
				"give this consumer a group of its own, or close the others first, or first deploy a filter that has both",
				errs.ErrConflict, c.Group, s.topic.Name, m.filter.source.Expr)
		}
	}
	if len(inUse) >= maxFilters {
		return fmt.Errorf("%w: the consumers of group %q read topic %q with %d different filters, which is the limit; close some first, or use another group",
			errs.ErrConflict, c.Group, s.topic.Name, maxFilters)
	}
	return nil
}

func (s *subscription) inUse(f filter.Filter) bool {
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.filter.Canonical == f.Canonical })
}

// addFilter follows the arrival of a member. A new filter takes the place of those that no member has.
func (s *subscription) addFilter(f memberFilter) {
	if s.filters.compiled.Index(f.Filter) >= 0 {
		s.reviewFilters()
		return
	}
	list := slices.DeleteFunc(slices.Clone(s.filters.list), func(old filterInForce) bool { return !s.inUse(old.Filter) })
	s.setFilters(append(list, filterInForce{memberFilter: f}))
}

// retireFilter follows a member's orderly departure. The last of an older version ends its filter at once, since that is
// how a deploy ends.
func (s *subscription) retireFilter(f filter.Filter) {
	i := s.filters.compiled.Index(f)
	if i >= 0 && !s.inUse(f) && slices.ContainsFunc(s.filters.compiled[i+1:], s.inUse) {
		s.setFilters(slices.Delete(slices.Clone(s.filters.list), i, i+1))
	}
}

// reviewFilters begins and ends the graces of the filters that no member has. None runs while there is no member at all.
func (s *subscription) reviewFilters() {
	if len(s.filters.list) == 1 {
		return
	}
	e := s.engine
	var list []filterInForce
	for _, f := range s.filters.list {
		if len(s.members) == 0 || s.inUse(f.Filter) {
			f.until = 0
		} else if f.until = cmp.Or(f.until, s.Now()+filterGrace); f.until <= s.Now() {
			e.log(slog.LevelWarn, "a filter has had no consumer for 10 minutes, and no longer holds",
				"group", s.group.Name, "topic", s.topic.Name, "filter", fmt.Sprintf("%.80s", cmp.Or(f.source.Expr, "*")))
			continue
		} else {
			e.alarms.set(&s.filters.alarm, f.until)
		}
		list = append(list, f)
	}
	s.setFilters(list)
}

func (s *subscription) setFilters(list []filterInForce) {
	before, sources := s.filters.compiled, s.filters.sources()
	s.filters.set(list)
	if s.filters.compiled.Equal(before) {
		return
	}
	s.endSegment(segment{Filters: sources})
	sources = s.filters.sources()
	s.def.OlderFilters, s.def.Filter = sources[:len(list)-1], sources[len(list)-1]
	s.saveDef()
	s.reconfigure()
}

// widest returns the members that are known to want all that their subscription does, or else all. Another would have to
// stop at the first message in its queues that it does not want.
func widest(members []*member) []*member {
	wide := slices.DeleteFunc(slices.Clone(members), func(m *member) bool {
		return slices.ContainsFunc(m.subscription.filters.compiled, func(f filter.Filter) bool { return !m.filter.Covers(f) })
	})
	if len(wide) == 0 {
		return members
	}
	return wide
}

// filterIndex returns the place of the member's filter among those in force.
func (m *member) filterIndex() int {
	if fs := m.subscription.filters.compiled; len(fs) > 1 {
		return fs.Index(m.filter.Filter)
	}
	return 0
}

// mayHaveWork reports whether the member could be given a message.
func (m *member) mayHaveWork() bool {
	return m.subscription.MayHaveWork() || m.subscription.MayClaim(m.filterIndex())
}

// leavesToOthers reports whether a message that the subscription wants is for consumers with another filter. One that
// reads by offset has to stop there.
func (m *member) leavesToOthers(message topiclog.Message) bool {
	return len(m.subscription.filters.list) > 1 && !m.subscription.Suits(m.filterIndex(), message.Payload)
}
